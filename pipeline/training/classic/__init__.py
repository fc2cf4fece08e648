"""Training and evaluation of the networks that `classic` uses."""
