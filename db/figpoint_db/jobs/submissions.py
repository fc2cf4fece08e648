"""A submission: an event's content, and the fingerprint that identifies a repeat of it."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from figpoint.results import Failure, Source
from figpoint_db.articles import identity

# Stored fingerprints cover exactly these fields. Changing the lists would make every repeated event a revision.
_HASHED_FIELDS = ("id", "sha256", "reference", "error", "page", "caption", "article", "license", "event_sha256")
_HASHED_SOURCE_FIELDS = ("doi", "pmcid", "version", "title", "label", "mentions", "credit")
_IDENTIFYING_SOURCE_FIELDS = ("doi", "pmcid", "version", "label", "mentions")  # the others are attribution


class Submission(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A figure to record: in the store (`sha256`), to be fetched (`reference`), or unavailable (`error`).

    `position` is text that sorts in the order of the stream's entries.
    """

    id: str
    sha256: str | None = None
    reference: dict[str, str] | None = None
    error: Failure | None = None
    page: int | None = None
    caption: str | None = None
    article: str | None = None
    license: str | None = None
    source: Source | None = None
    parent: str | None = None
    event_sha256: str | None = None
    position: str | None = None

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for repeats of an event, whichever route they take."""
        fields: dict[str, Any] = {name: value for name in _HASHED_FIELDS if (value := getattr(self, name)) is not None}
        if self.source:
            fields["source"] = {name: getattr(self.source, name) for name in _HASHED_SOURCE_FIELDS}
        return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:32]

    @property
    def article_key(self) -> str | None:
        """The key of its article."""
        return identity.compute_article_key(self.article, self.source)

    @property
    def pmcid(self) -> str | None:
        """The PMCID of its article."""
        return identity.find_pmcid(self.article, self.source, self.reference)

    def matches_except_attribution(self, fingerprint: str, license: str | None, source: Source | None) -> bool:
        """Return whether it differs only in licence and attribution from the submission that the arguments describe."""
        own_source, other_source = self.source or Source(), source or Source()
        return (
            all(getattr(own_source, name) == getattr(other_source, name) for name in _IDENTIFYING_SOURCE_FIELDS)
            and replace(self, license=license, source=source).fingerprint == fingerprint
        )


def is_article_reference(reference: dict[str, str] | None) -> bool:
    """Return whether `reference` names a whole article."""
    return reference is not None and "image_url" not in reference
