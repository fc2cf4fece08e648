"""The two implementations of the stages, `default` and `classic`, which do not import each other."""
