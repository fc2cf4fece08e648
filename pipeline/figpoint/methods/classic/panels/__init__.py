"""Panel splitting as in the panel paper."""
