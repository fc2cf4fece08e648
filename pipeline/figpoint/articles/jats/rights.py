"""A figure's licence, credit line and copyright holder, from every `<permissions>` on it and its ancestors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from operator import attrgetter

from figpoint import licenses
from figpoint.articles.jats.markup import Element, extract_text, get_attribute, get_href, join_texts

_PERMISSIONS_XPATH = (
    "permissions | sec-meta/permissions | front-stub/permissions | front/article-meta/permissions"
    " | front/article-meta[license]"  # NLM 2 has no <permissions>
)
_COPYRIGHT_PREFIX = re.compile(r"^(?:copyright|\(c\)|[\s:,.©]|\d{4}|by\b|posted by\b)+", re.IGNORECASE)
_COPYRIGHT_SUFFIX = re.compile(r"[\s,.]*(?:\b\d{4}\b|all rights reserved|published by|this is an).*", re.IGNORECASE)
_TEXT_MINING = re.compile(r"\btdm\b|text.?mining", re.IGNORECASE)


@dataclass(frozen=True)
class Rights:
    """`license` is a licence's URL, else its Creative Commons name, else the statement that restricts reuse."""

    license: str | None = None
    credit: str | None = None
    copyright_holder: str | None = None


class RightsResolver:
    """Resolves the rights of the figures in one article."""

    def __init__(self, article: Element) -> None:
        self._article = article
        all_permissions = _find_permissions(article)
        self._article_holder = next(filter(None, map(_extract_copyright_holder, all_permissions)), None)
        self._article_notice = next(filter(None, map(_extract_copyright_notice, all_permissions)), None)
        self._rights_by_element: dict[Element, list[Rights]] = {}

    def resolve_rights(self, elements: list[Element], caption: str) -> Rights:
        """Return the most restrictive rights that a figure's `elements`, their ancestors and its `caption` state."""
        owners = dict.fromkeys([*elements, *(owner for element in elements for owner in element.iterancestors())])
        all_rights = [rights for owner in owners for rights in self._get_rights(owner)]
        if caption_terms := _read_credit_line(caption):
            all_rights.append(Rights(caption_terms, licenses.find_rights_notice(caption)))
        license = _select_most_restrictive([rights.license for rights in all_rights if rights.license])
        return Rights(
            license or self._article_notice,
            join_texts(*dict.fromkeys(rights.credit for rights in all_rights)) or None,
            next((rights.copyright_holder for rights in all_rights if rights.copyright_holder), None),
        )

    def _get_rights(self, owner: Element) -> list[Rights]:
        if owner not in self._rights_by_element:
            credit_lines = map(extract_text, owner.iterfind("attrib"))
            self._rights_by_element[owner] = [
                *(Rights(_read_credit_line(credit_line), credit_line) for credit_line in credit_lines),
                *(self._read_permissions(element, owner is self._article) for element in _find_permissions(owner)),
            ]
        return self._rights_by_element[owner]

    def _read_permissions(self, permissions: Element, is_article_level: bool) -> Rights:
        notice, holder = _extract_copyright_notice(permissions), _extract_copyright_holder(permissions)
        license = _select_most_restrictive(list(_read_licenses(permissions)))
        is_third_party = holder != self._article_holder and licenses.find_rights_notice(f"© {holder}")
        if is_article_level:  # publishers print "all rights reserved" beside an open licence
            is_restricted = holder and is_third_party
            return Rights(
                license or (notice if is_restricted else _read_credit_line(notice, strict=True)), None, holder
            )
        statement = join_texts(notice, *map(extract_text, permissions.iterfind("license")))
        if licenses.find_reservation(statement):
            return Rights(statement, statement, holder)
        if license:  # the credit line names the licence, or its "©" would be read as a third party's reservation
            return Rights(license, join_texts(notice, license) if notice else None, holder)
        if holder and is_third_party:
            return Rights(_read_credit_line(notice) or notice, notice, holder)
        return Rights(copyright_holder=holder)


def _find_permissions(owner: Element) -> list[Element]:
    elements: list[Element] = owner.xpath(_PERMISSIONS_XPATH)
    return elements


def _extract_copyright_notice(permissions: Element) -> str:
    if statement := join_texts(*map(extract_text, permissions.iterfind("copyright-statement"))):
        return statement
    year, holder = (extract_text(permissions.find(tag)) for tag in ("copyright-year", "copyright-holder"))
    return join_texts("©", year, holder) if holder else ""


def _extract_copyright_holder(permissions: Element) -> str | None:
    if holder := extract_text(permissions.find("copyright-holder")):
        return holder
    statement = extract_text(permissions.find("copyright-statement"))[: licenses.MAX_NOTICE_CHARACTERS]
    return _COPYRIGHT_SUFFIX.sub("", _COPYRIGHT_PREFIX.sub("", statement)).rstrip(". ") or None


def _read_credit_line(text: str, *, strict: bool = False) -> str | None:
    """Return the terms that free text sets: its rights notice, else its licence. `strict` needs a reservation."""
    return (licenses.find_reservation if strict else licenses.find_rights_notice)(text) or licenses.find_license(text)


def _read_licenses(permissions: Element) -> Iterator[str]:
    """Yield the terms of each licence in effect or, if all start later, a statement of that."""
    today = date.today().isoformat()
    grants = [grant for license in permissions.iterfind("license") for grant in _read_grants(license)]
    grants += [_read_reference(reference) for reference in permissions.iterfind("license_ref")]
    has_open_grant = any(licenses.identify_license(grant.terms) for grant in grants)
    grants = [grant for grant in grants if not (has_open_grant and grant.is_supplementary)]
    current_grants = [grant for grant in grants if grant.start_date <= today]
    # A licence supersedes those that started earlier for the same version, as at the end of an embargo.
    latest_dates = {
        grant.applies_to: grant.start_date for grant in sorted(current_grants, key=attrgetter("start_date"))
    }
    yield from (grant.terms for grant in current_grants if grant.start_date in ("", latest_dates[grant.applies_to]))
    for grant in grants:
        if grant.applies_to not in latest_dates:
            yield f"Not covered by its licence until {grant.start_date}: {grant.terms}"


@dataclass(frozen=True)
class _Grant:
    """`start_date` is ISO 8601 or empty. A supplementary grant, such as for text mining, does not limit another."""

    terms: str
    start_date: str = ""
    applies_to: str = ""
    is_supplementary: bool = False


def _read_reference(reference: Element) -> _Grant:
    return _build_grant((reference.text or "").strip(), reference, reference.getparent())


def _build_grant(terms: str, *elements: Element | None) -> _Grant:
    def get_first(*names: str) -> str:
        values = (get_attribute(element, name) for element in elements if element is not None for name in names)
        return next(filter(None, values), "")

    applies_to = get_first("applies_to", "specific-use")
    is_text_mining = bool(_TEXT_MINING.search(applies_to))
    is_unlinked_translation = "creative commons" in terms.lower() and not licenses.find_reservation(terms)
    is_supplementary = (is_text_mining or is_unlinked_translation) and not licenses.identify_license(terms)
    return _Grant(terms, get_first("start_date")[:10], "" if is_text_mining else applies_to, is_supplementary)


def _read_grants(license: Element) -> list[_Grant]:
    """Trust `ali:license_ref` and the element's own link first, then links in its prose, then the prose."""
    grants = [grant for grant in map(_read_reference, license.iter("license_ref")) if grant.terms]
    href = get_href(license)
    if licenses.URL.match(href) and all(not grant.start_date and grant.terms != href for grant in grants):
        grants.append(_build_grant(href, license))
    if not all(grant.is_supplementary for grant in grants):
        return grants
    prose = extract_text(license)
    links = [*map(get_href, license.iter("ext-link", "uri")), *(match[0] for match in licenses.URL.finditer(prose))]
    links = [link for link in links if licenses.URL.match(link)]
    name = licenses.find_license(join_texts(prose, *links))
    if links and name is None:  # a reservation beside a link
        name = prose
    matching_links = (
        link for link in links if name and licenses.normalize_license(link) == licenses.normalize_license(name)
    )
    terms = next(matching_links, None) or name or href or prose
    return [*grants, _build_grant(terms, license)] if terms else grants


def _select_most_restrictive(all_terms: list[str]) -> str | None:
    """Return the first terms that are not open, else those with every condition, else all of them joined."""
    for terms in all_terms:
        if not licenses.parse_creative_commons(terms):
            return terms
    combined = "; ".join(dict.fromkeys(all_terms))
    name = licenses.parse_creative_commons(combined)
    matches = [terms for terms in all_terms if licenses.parse_creative_commons(terms) == name]
    return max(matches, key=lambda terms: bool(licenses.URL.match(terms)), default=combined or None)
