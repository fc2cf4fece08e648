"""Many figures on this machine's cores, with no service."""
