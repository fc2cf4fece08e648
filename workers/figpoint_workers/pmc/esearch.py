"""NCBI's ESearch: the articles that match a query and were released in PMC between two days."""

from datetime import date, timedelta
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from figpoint.errors import FigureError
from figpoint_workers.downloads.download import Downloader
from figpoint_workers.downloads.errors import FetchError

RATE, RATE_WITH_KEY = 2.5, 9.0  # requests a second; NCBI allows 3 and 10
MAX_IDS = 9_999  # of one query, however it is paged
PAGE_SIZE = 5_000
BUCKET_FILTER = "(open_access[Filter] OR author_manuscript[Filter])"
# A query with too many hits on one day is partitioned by whether articles contain these words. That needs only AND and
# NOT. Each is frequent in biomedical articles but far from universal, and is not a stopword.
PARTITION_TERMS = ("patients", "cells", "model", "treatment", "protein", "age", "cancer", "temperature", "gene", "risk")


class _ErrorList(Struct):
    fieldsnotfound: list[str] = []
    phrasesnotfound: list[str] = []


class _SearchResult(Struct):
    count: int | None = None
    idlist: list[int] = []
    errorlist: _ErrorList = field(default_factory=_ErrorList)
    error: str | None = field(name="ERROR", default=None)


class _Response(Struct):
    esearchresult: _SearchResult | None = None
    error: str | None = None


class ESearch:
    """A client of the `esearch.fcgi` at `url`. NCBI asks for the operator's `email`, to report misuse to."""

    def __init__(self, downloader: Downloader, url: str, api_key: str | None = None, email: str | None = None) -> None:
        self._downloader = downloader
        self._url = url
        parameters = {"db": "pmc", "retmode": "json", "tool": "figpoint", "api_key": api_key, "email": email}
        self._parameters = {name: value for name, value in parameters.items() if value}

    def find_pmcids(self, query: str, first_day: date, last_day: date, partition: tuple[str, ...] = ()) -> list[str]:
        """Return every matching PMCID. A result over `MAX_IDS` is split by day, and then by `PARTITION_TERMS`.

        Args:
            partition: The AND and NOT clauses that select one part of a day.

        Raises:
            FigureError: ESearch does not know a field or phrase of the query.
            FetchError: The response is an error, or incomplete.
        """
        clauses = [f"({query})"] if query.strip() else []
        clauses += [f"{first_day:%Y/%m/%d}:{last_day:%Y/%m/%d}[pmcrdat]", BUCKET_FILTER]
        term = " ".join([" AND ".join(clauses), *partition])  # Entrez evaluates operators from left to right
        count, uids = self._fetch_page(term, 0)
        if count <= MAX_IDS:
            while len(uids) < count and (page := self._fetch_page(term, len(uids))[1]):
                uids += page
            pmcids = [f"PMC{uid}" for uid in uids]
        elif first_day < last_day:
            middle_day = first_day + (last_day - first_day) // 2
            earlier_pmcids = self.find_pmcids(query, first_day, middle_day)
            return earlier_pmcids + self.find_pmcids(query, middle_day + timedelta(days=1), last_day)
        elif len(partition) < len(PARTITION_TERMS):
            parts = [(*partition, f"{operator} {PARTITION_TERMS[len(partition)]}") for operator in ("AND", "NOT")]
            pmcids = [pmcid for part in parts for pmcid in self.find_pmcids(query, first_day, last_day, part)]
        else:
            raise FetchError("bad_reply", f"ESearch has {count:,} articles for {first_day}. Narrow the query.")
        pmcids = list(dict.fromkeys(pmcids))
        if len(pmcids) < count:
            raise FetchError("bad_reply", f"ESearch counted {count:,} articles, but listed {len(pmcids):,}.")
        return pmcids

    def _fetch_page(self, term: str, offset: int) -> tuple[int, list[int]]:
        """Return the total count and one page of ids. Errors come with status 200, and must not read as no hits."""
        parameters = {"term": term, "retstart": offset, "retmax": min(PAGE_SIZE, MAX_IDS - offset)}
        body = self._downloader.download_bytes(f"{self._url}?{urlencode(self._parameters | parameters)}")
        try:
            response = msgspec.json.decode(body, type=_Response, strict=False)
        except ValueError as error:
            raise FetchError("bad_reply", f"ESearch's reply cannot be read: {error}.") from error
        result = response.esearchresult or _SearchResult()
        if result.error or result.count is None:
            raise FetchError("bad_reply", f"ESearch rejected the query: {result.error or response.error}")
        # A day without releases is reported as a phrase that was not found.
        unknown_phrases = [phrase for phrase in result.errorlist.phrasesnotfound if "pmcrdat" not in phrase.lower()]
        if unknown_terms := [*result.errorlist.fieldsnotfound, *unknown_phrases]:
            raise FigureError("bad_query", f"ESearch does not know {', '.join(map(repr, unknown_terms))} in the query.")
        return result.count, result.idlist
