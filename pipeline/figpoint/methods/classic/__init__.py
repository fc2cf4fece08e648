"""The `classic` method: each step of the two papers under its own name."""
