import os

import pytest

from figpoint_workers.downloads import articles
from figpoint_workers.downloads.errors import FetchError
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings


def exit_process(*_):
    os._exit(1)


def test_an_article_that_kills_its_reader_does_not_kill_the_fetcher(tmp_path, monkeypatch):
    monkeypatch.setattr(articles, "_read_articles", exit_process)
    with pytest.raises(FetchError) as caught:
        articles.unpack_articles(Connections(Settings(home=tmp_path)), tmp_path / "article.pdf")
    assert caught.value.reason == "article_crashed"
