"""Licence statements to SPDX ids, and the notices that put a figure outside its article's licence.

The rules: a link is trusted before prose, several licences combine to the most restrictive, and a figure that may be a
third party's has no licence id.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from figpoint.results import Result

URL = re.compile(
    r"(?:https?://)?(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/(?P<code>[\w-]+)"
    r"(?:/(?P<version>\d\.\d)(?:/(?P<port>igo|[a-z]{2})\b(?![.-]\w))?)?/?",
    re.IGNORECASE,
)
# Filter values without an SPDX id. TDM is PMC's code for articles that may only be mined.
NON_SPDX_NAMES = ("TDM", "PUBLIC DOMAIN")
MAX_SPDX_CHARACTERS = 60
MAX_NOTICE_CHARACTERS = 300  # on each side of the words that make a sentence a notice

_PUBLIC_DOMAIN_IDS = {"CC0": "CC0-1.0", "CC PDM": "CC-PDM-1.0"}
_COMMERCIAL_ID = re.compile(r"CC0-.*|CC-PDM-.*|CC-BY(?!-NC).*|MIT(-0)?|Apache-2\.0|BSD-[23]-Clause|Unlicense|ODC-By-.*")

_ATTRIBUTION = re.compile(
    r"(?:\bcc\W{0,3}by|creative\s*commons\W+(?:(?:licen[cs]e|non\W?commercial)\W+){0,2}(?:attribution|by\b))"
    r"(?P<abbreviations>(?:\W{0,3}(?:nc|nd|sa)(?=nc|nd|sa|licen|\d|\b)){0,3})",
    re.IGNORECASE,
)
_VERSION = re.compile(r"(?:[\s(,‐-―-]|[a-z]){0,70}?(?<![\d.])([1-4]\.0|2\.5)(?!\d)", re.IGNORECASE)
_ZERO = re.compile(r"\bcc\W{0,3}(?:0|zero)\b|creative\s*commons\W+(?:zero|public domain dedication)", re.IGNORECASE)
_MARK = re.compile(r"\bcc\Wpdm\b|public domain mark", re.IGNORECASE)
_ANY_PURPOSE = re.compile(
    r"(?<![\w‐-―-])(?<!non )commercial(?:ly)?\W+(?:and|or|and/or|as well as)\s+(?:for\s+)?non\W?commercial"
    r"|non\W?commercial(?:ly)?\W+(?:and|or|and/or|as well as)\s+(?:for\s+)?commercial",
    re.IGNORECASE,
)
_CONDITION_WORDS = {
    "NC": re.compile(r"non\W{0,2}commercial|not (?:be )?used (?:for commercial|commercially)", re.IGNORECASE),
    "ND": re.compile(r"\bno\W{0,2}deriv|no modifications or adaptations", re.IGNORECASE),
    "SA": re.compile(r"share\W{0,2}alike", re.IGNORECASE),
}
# In a caption, "CC by" is the corpus callosum or a volume, so the case matters there.
_LICENSE_MENTION = re.compile(r"\bCC\W?(?:BY|0\b)|\bcc-by\b|(?i:creative\s*commons)")

_RESERVATION = re.compile(
    r"all rights (?:are )?reserved"
    r"|\b(?:with|by|under|after)\s+(?:[\w-]+\s+){0,3}?permission"
    r"|\bnot\s+(?:to\s+)?(?:be\s+)?(?:reproduc|reus|reprint|cop)[^.;]{0,60}?\bwithout\s+(?:[\w'’-]+\s+){0,4}?permission"
    r"|\bcopyright\s+(?:owner|holder)\S{0,3}\s+(?:\w+\s+){0,2}permission"
    r"|\bpermissions?\s+(?:[\w-]+\s+){0,8}?(?:obtained|granted|required|needed)"
    r"|\b(?:need|needs|require|requires)\s+(?:\w+\s+){0,2}?permission"
    r"|(?:\bnot\s+(?:be\s+)?(?:covered|included|licensed|available|published|distributed|released|subject|part"
    r"|governed|fall)|\bexcluded|\bexempt|\boutside)\b[^;]{0,80}?(?:licen[cs]e|\bCC\W?BY|creative commons)"
    r"|(?:licen[cs]e|\bCC\W?BY)[^;]{0,60}?\b(?:does|do) not (?:apply|cover|extend)",
    re.IGNORECASE,
)
_THIRD_PARTY_ORIGIN = re.compile(
    r"©|\bcopyright\b|\bcourtesy\b|\bcredits?\b[\w, ]{0,12}:"
    r"|\b(?:reproduced|reprinted|republished)\s+(?:(?:and|in)\s+\w+\s+)?from\b"
    r"|(?:^|[(\[]|[.;]\s|\b(?:figure|image|panel|photo)s?\s+(?:(?:is|was|are|were)\s+)?)"
    r"(?:adapted|modified|redrawn)\s+from\b",
    re.IGNORECASE,
)
# Every notice has one of these, and most captions have none. Searching for them first is several times faster.
_NOTICE_KEYWORD = re.compile(r"©|permission|licen|c(?:c.?by|reative|opyright|ourtesy|redit)|reserved|from")
# Publishers' boilerplate about material that might be excluded, and a patient's consent, reserve no rights.
_NOT_A_NOTICE = re.compile(
    r"^\W*(?:if|where|for)\b.{0,80}\b(?:material|content|permissions?|commercial)\b|\bunless\b"
    r"|\bwithout\s+(?:the\s+)?(?:need|requir).{0,20}permission|\bno\s+(?:(?!with)[a-z]+\s+){0,2}permission"
    r"|commercial.{0,40}\bwithout\b.{0,30}permission"
    r"|(?<!copyright )\b(?:patient|parent|guardian|participant|subject|family|owner)\S{0,3}\s+(?:\w+\s+){0,2}permission"
    r"|permission\s+(?:\w+\s+){0,4}?(?:of|from|by)\s+(?:\w+\s+)?(?:patient|parent|guardian|participant|subject|family)",
    re.IGNORECASE,
)
# The authors' own copyright, and a sign after a product's name, name no third party. A reservation beside them counts.
_NOT_A_THIRD_PARTY = re.compile(
    _NOT_A_NOTICE.pattern
    + r"|(?:©|copyright|courtesy|credit)\W*(?:\d{4}\W*)?(?:(?:of|by)\s+)?(?:the\s+)?authors?\b|\w©",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!\bal)(?<!\bDr)(?<!\bProf)(?<![Rr]ef)(?<!Fig)(?<!\b[A-Z])[.!?][)\]]?\s+(?=[A-Z(\[©])")


@dataclass(frozen=True)
class _Terms:
    """A Creative Commons licence. `base` is "CC BY", "CC0" or "CC PDM"; `conditions` is a subset of NC, ND and SA."""

    base: str
    conditions: frozenset[str] = frozenset()
    version: str | None = None

    @property
    def name(self) -> str:
        # No derivatives leaves nothing to share alike.
        conditions = self.conditions - {"SA"} if "ND" in self.conditions else self.conditions
        return "-".join([self.base, *sorted(conditions)])

    @property
    def spdx_id(self) -> str:
        return _PUBLIC_DOMAIN_IDS.get(self.base) or "-".join(filter(None, [self.name.replace(" ", "-"), self.version]))


@lru_cache(maxsize=256)
def identify_license(license: str | None, caption: str | None = None, credit: str | None = None) -> str | None:
    """Return a figure's `license_id`.

    Args:
        license: The figure's licence, as a URL, a code or a statement.
        caption: The figure's caption, which is searched for a rights notice or a licence of its own.
        credit: The figure's credit line, which is searched likewise.

    Returns:
        An SPDX id such as "CC-BY-4.0", or a family such as "CC-BY" if no version is stated. None if the licence is
        unknown or rights are reserved.
    """
    own_texts = [text for text in (caption, credit) if text]
    if not license or any(map(find_rights_notice, own_texts)):
        return None
    terms = _parse_terms(license)
    if terms is None:
        return _parse_spdx_id(license)
    own_terms = [_parse_terms(text) for text in own_texts if _LICENSE_MENTION.search(text)]
    return _combine_terms([terms, *filter(None, own_terms)]).spdx_id


def find_rights_notice(text: str) -> str | None:
    """Return the first sentence of a caption or credit line that puts a figure outside its article's licence.

    That is a reservation, such as "reproduced with permission", or a third party's name, as in "courtesy of" or "©",
    where the text grants no Creative Commons licence of its own.
    """
    if not _NOTICE_KEYWORD.search(text.lower()):
        return None
    if notice := find_reservation(text):
        return notice
    return None if find_license(text) else _find_sentence(_THIRD_PARTY_ORIGIN, _NOT_A_THIRD_PARTY, text)


def find_reservation(text: str) -> str | None:
    """Return the first sentence that reserves rights, cites a permission or excludes the material from a licence."""
    return _find_sentence(_RESERVATION, _NOT_A_NOTICE, text)


def find_license(text: str) -> str | None:
    """Return the Creative Commons licence that prose grants, with its version if stated: "CC BY-NC 4.0"."""
    terms = _parse_terms(text) if _LICENSE_MENTION.search(text) else None
    return " ".join(filter(None, (terms.name, terms.version))) if terms else None


def parse_creative_commons(text: str) -> str | None:
    """Return the licence that a URL, code or statement grants, without its version: "CC BY-NC" or "CC0"."""
    terms = _parse_terms(text)
    return terms.name if terms else None


@lru_cache(maxsize=1024)
def normalize_license(text: str) -> str:
    """Return the key that licence filters compare: the Creative Commons name, or else the id or text in upper case."""
    return parse_creative_commons(text) or " ".join((_parse_spdx_id(text) or text).upper().split())


def get_license_id(result: Result) -> str | None:
    """Return the result's `license_id`, computing it if the field is null, as it is in an earlier release's JSON."""
    return result.license_id or identify_license(result.license, result.caption, _get_credit(result))


def get_license_key(result: Result) -> str:
    """Return the `normalize_license` key of the filter values that `result` passes, or "" if it passes none."""
    if license_id := get_license_id(result):
        return normalize_license(license_id)
    key = normalize_license(result.license or "")
    own_texts = filter(None, (result.caption, _get_credit(result)))
    return key if key in NON_SPDX_NAMES and not any(map(find_rights_notice, own_texts)) else ""


def check_license_name(name: str) -> None:
    """Raise `ValueError` unless `name` is a licence that a filter can match."""
    if not identify_license(name) and normalize_license(name) not in NON_SPDX_NAMES:
        raise ValueError(
            f"{name[:80]!r} is not a known licence. Use a Creative Commons name or URL, such as 'CC BY' or 'CC0', "
            "an SPDX id, or 'TDM'."
        )


def allows_commercial_use(license_id: str | None) -> bool:
    """Return whether the licence is known to allow commercial use."""
    return bool(license_id and _COMMERCIAL_ID.fullmatch(license_id))


def build_license_url(license_id: str) -> str | None:
    """Return the address of a licence's text, or None for a family without a version."""
    if match := re.fullmatch(r"CC-(BY[A-Z-]*)-(\d\.\d)(?:-(\w+))?", license_id):
        return f"https://creativecommons.org/licenses/{'/'.join(filter(None, match.groups())).lower()}/"
    return f"https://spdx.org/licenses/{license_id}.html" if _parse_spdx_id(license_id) else None


def _get_credit(result: Result) -> str | None:
    return result.source.credit if result.source else None


def _find_sentence(pattern: re.Pattern[str], exemption: re.Pattern[str], text: str) -> str | None:
    for match in pattern.finditer(text):
        last = match.end() - 1
        before = _SENTENCE_END.split(text[max(0, match.start() - MAX_NOTICE_CHARACTERS) : match.end()])[-1][:-1]
        end = _SENTENCE_END.search(text, last, last + MAX_NOTICE_CHARACTERS)
        sentence = (before + text[last : end.end() if end else last + MAX_NOTICE_CHARACTERS]).strip()
        if "reserved" in match[0].lower() or not exemption.search(sentence):
            return sentence
    return None


@lru_cache(maxsize=1024)
def _parse_terms(text: str) -> _Terms | None:
    if find_reservation(text):
        return None
    prose = URL.sub(" ", text).replace("_", " ")
    linked_terms = [terms for match in URL.finditer(text) if (terms := _parse_url(match))]
    # A CC0 link beside an attribution licence in prose is a waiver for the article's data alone.
    if not any(terms.base == "CC BY" for terms in linked_terms):
        linked_terms += _parse_prose(prose)
    return _combine_terms(linked_terms) if linked_terms else None


def _parse_url(match: re.Match[str]) -> _Terms | None:
    code, *conditions = match["code"].upper().split("-")
    if code != "BY":
        return {"ZERO": _Terms("CC0"), "MARK": _Terms("CC PDM")}.get(code)
    terms = _Terms("CC BY", frozenset(conditions) & _CONDITION_WORDS.keys(), match["version"])
    if match["port"] and _parse_spdx_id(f"{terms.spdx_id}-{match['port']}"):
        return _Terms(terms.base, terms.conditions, f"{terms.version}-{match['port'].upper()}")
    return terms


def _parse_prose(prose: str) -> list[_Terms]:
    """Abbreviations count only next to the licence's name: "SA" is also a company's suffix, and "NC" a state."""
    statement = _ANY_PURPOSE.sub("", prose)
    conditions = frozenset(name for name, words in _CONDITION_WORDS.items() if words.search(statement))
    attribution_terms = [
        _Terms(
            "CC BY",
            conditions | set(re.findall("NC|ND|SA", match["abbreviations"].upper())),
            version[1] if (version := _VERSION.match(prose, match.end())) else None,
        )
        for match in _ATTRIBUTION.finditer(prose)
    ]
    waivers = (("CC0", _ZERO), ("CC PDM", _MARK))
    return attribution_terms or [_Terms(base) for base, pattern in waivers if pattern.search(prose)]


def _combine_terms(all_terms: Iterable[_Terms]) -> _Terms:
    """Return the licence with every condition of `all_terms`, in the version of the first that has them all."""
    candidates = list(all_terms)
    attribution_terms = [terms for terms in candidates if terms.base == "CC BY"]
    if not attribution_terms:
        return candidates[0]
    conditions = frozenset[str]().union(*(terms.conditions for terms in attribution_terms))
    versions = (terms.version for terms in attribution_terms if terms.conditions == conditions and terms.version)
    return _Terms("CC BY", conditions, next(versions, None))


@lru_cache(maxsize=1024)
def _parse_spdx_id(text: str) -> str | None:
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    candidate = "-".join(text.split())
    if len(candidate) > MAX_SPDX_CHARACTERS or candidate.lower().startswith("licenseref"):
        return None
    try:
        return canonicalize_license_expression(candidate)
    except InvalidLicenseExpression:
        return None
