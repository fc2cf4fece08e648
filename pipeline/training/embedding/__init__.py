"""Training of the region encoder."""
