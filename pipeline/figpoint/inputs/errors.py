"""The error for wrong usage."""


class InputError(Exception):
    """An input does not exist or is malformed as a whole, so that its figures cannot be listed."""
