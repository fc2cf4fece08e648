import sys

import pytest


@pytest.fixture(autouse=True)
def restore_denormals():
    """Training flushes denormal numbers to zero for the whole process, which later property tests would reject."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)
