"""Training for the `default` method's `split` stage: the letter reader and the panel detector."""
