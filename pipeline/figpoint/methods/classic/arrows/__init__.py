"""Arrow detection as in the thesis."""
