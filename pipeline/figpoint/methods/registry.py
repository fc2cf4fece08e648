"""Lookup of a method's implementation."""

from functools import cache

from figpoint.methods.base import MethodImplementation
from figpoint.results import Method


@cache
def load_method(method: Method) -> MethodImplementation:
    """Import and return the implementation of `method`, so that neither method pays for the other's imports."""
    match method:
        case Method.DEFAULT:
            from figpoint.methods.default.stages import IMPLEMENTATION
        case Method.CLASSIC:
            from figpoint.methods.classic.stages import IMPLEMENTATION
    return IMPLEMENTATION
