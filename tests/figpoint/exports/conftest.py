from functools import partial

import pytest


@pytest.fixture
def load_dataset(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    return partial(datasets.load_dataset, cache_dir=str(tmp_path_factory.mktemp("cache")))
