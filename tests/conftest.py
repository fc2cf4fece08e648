from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("figpoint", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("figpoint")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("the labelled data (../shared/data) is not beside this checkout")
    return DATA
