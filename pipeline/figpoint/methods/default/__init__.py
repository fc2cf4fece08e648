"""The `default` method: neural networks at every stage."""
