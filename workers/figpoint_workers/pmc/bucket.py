"""PMC's `pmc-oa-opendata` bucket: one prefix for each version of an article, described by a JSON file."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import quote

import msgspec
from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from figpoint import licenses
from figpoint.errors import FigureError, describe_failure
from figpoint.results import Failure, Source
from figpoint_db.jobs.ingestion import Submission
from figpoint_workers.downloads.download import Downloader
from figpoint_workers.downloads.errors import FetchError

_S3_URL = re.compile(r"s3://[^/]+/(?P<key>.+?)(?:\?md5=(?P<md5>[0-9a-fA-F]{32}))?")
_NO_MEDIA = Failure(
    stage="fetch",
    reason="missing_image",
    message="PMC offers this author manuscript's text without its images.",
)


class Release(Struct, frozen=True, kw_only=True):
    """One version of an article. Each URL includes its file's MD5, so a changed file changes the release."""

    pmcid: str
    version: int
    doi: str | None = None
    title: str | None = None
    license_code: str | None = None
    is_manuscript: bool | None = None
    is_retracted: bool | None = None
    xml_url: str | None = None
    media_urls: list[str] | None = None

    @property
    def identifiers(self) -> list[str]:
        """The values that a figure's `article` may have, preferred first."""
        return [name for name in (self.doi, self.pmcid) if name]

    @property
    def digest(self) -> str:
        """A hash of all fields, which the follower stores to detect changes."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:32]

    @property
    def lacks_media(self) -> bool:
        """Whether this is an author manuscript that the bucket holds as text only."""
        return bool(self.is_manuscript and not self.media_urls)


@dataclass(frozen=True)
class _BucketObject:
    """A file in the bucket. Calling it downloads the file, as `read_jats` expects of a reader."""

    downloader: Downloader
    url: str
    md5: str | None

    def __call__(self) -> bytes:
        return self.downloader.download_bytes(self.url, md5=self.md5)


class Bucket:
    """The bucket, or a mirror of it, at `url`."""

    def __init__(self, downloader: Downloader, url: str) -> None:
        self._downloader = downloader
        self._url = url.rstrip("/")

    def list_versions(self, pmcid: str) -> list[int]:
        """Return the article's version numbers in order, or none if the bucket does not hold it."""
        body = self._downloader.download_bytes(f"{self._url}/?list-type=2&prefix={pmcid}.&delimiter=/")
        try:
            listing = etree.fromstring(body, etree.XMLParser(resolve_entities=False))
            if etree.QName(listing).localname != "ListBucketResult":  # it would otherwise read as a removed article
                raise ValueError("it is not an S3 listing")
        except (etree.XMLSyntaxError, ValueError) as error:
            raise FetchError("bad_reply", f"The bucket's listing for {pmcid} cannot be read: {error}") from error
        prefixes = (element.text or "" for element in listing.iterfind("{*}CommonPrefixes/{*}Prefix"))
        return sorted(int(match[1]) for prefix in prefixes if (match := re.fullmatch(rf"{pmcid}\.(\d+)/", prefix)))

    def fetch_current_release(self, pmcid: str) -> Release | None:
        """Return the highest version, preferring published ones to manuscripts. It is retracted if any version is."""
        releases = [self._fetch_release(pmcid, version) for version in self.list_versions(pmcid)]
        current = max(releases, key=lambda release: (not release.is_manuscript, release.version), default=None)
        return current and replace(current, is_retracted=any(release.is_retracted for release in releases))

    def list_figures(self, release: Release) -> list[Submission]:
        """Return every figure that the XML names: with its image's URL and MD5, or as a failure if it has no image."""
        from figpoint.articles import read_jats

        if not release.xml_url:
            raise FigureError("bad_article", f"PMC offers no XML for {release.pmcid}.")
        objects_by_key = dict(map(self._parse_s3_url, release.media_urls or ()))
        _, xml_object = self._parse_s3_url(release.xml_url)
        submissions = []
        for figure in read_jats(xml_object(), objects_by_key):
            source = figure.source or Source()
            article = source.doi or release.identifiers[0]
            submission = Submission(
                id=article + figure.id.removeprefix(figure.article or ""),
                caption=figure.caption,
                article=article,
                license=_select_license(figure.license, release.license_code),
                source=replace(
                    source,
                    doi=source.doi or release.doi,
                    pmcid=release.pmcid,
                    version=release.version,
                    title=source.title or release.title,
                ),
            )
            if isinstance(reader := figure.read, _BucketObject):
                reference = {"image_url": reader.url} | ({"md5": reader.md5} if reader.md5 else {})
                submission = replace(submission, reference=reference)
            else:
                try:
                    reader()
                except FigureError as error:
                    failure = _NO_MEDIA if release.lacks_media else describe_failure(error, "fetch")
                    submission = replace(submission, error=failure)
            submissions.append(submission)
        return submissions

    def _fetch_release(self, pmcid: str, version: int) -> Release:
        name = f"{pmcid}.{version}"
        try:
            return msgspec.json.decode(self._downloader.download_bytes(f"{self._url}/{name}/{name}.json"), type=Release)
        except (ValueError, FigureError) as error:  # a version's files do not all appear at once
            raise FetchError("bad_reply", f"The bucket's description of {name} cannot be read: {error}") from error

    def _parse_s3_url(self, s3_url: str) -> tuple[str, _BucketObject]:
        """Return the key and the reader of `s3://bucket/key?md5=...`."""
        if not (match := _S3_URL.fullmatch(s3_url)):
            raise FigureError("bad_article", f"PMC names a file by {s3_url[:200]!r}, which is not an s3:// URL.")
        return match["key"], _BucketObject(self._downloader, f"{self._url}/{quote(match['key'])}", match["md5"])


def _select_license(xml_license: str | None, license_code: str | None) -> str | None:
    """Prefer the XML's more exact licence, unless PMC's code grants no Creative Commons reuse."""
    is_restricted = license_code and not licenses.parse_creative_commons(license_code)
    return license_code if is_restricted else xml_license or license_code
