import pytest

from figpoint.articles import read_jats
from figpoint.filters import Filter
from tests.support.files import build_fig_xml, build_jats

BY = "https://creativecommons.org/licenses/by/4.0/"
BY_NC = "https://creativecommons.org/licenses/by-nc/4.0/"
BY_ND = "https://creativecommons.org/licenses/by-nd/4.0/"
ZERO = "https://creativecommons.org/publicdomain/zero/1.0/"
CLOSED = "https://publisher.example/terms"


def build_permissions(*contents):
    return f"<permissions>{''.join(contents)}</permissions>"


def build_link(url, attributes=""):
    return f'<license xlink:href="{url}" {attributes}/>'


def build_prose(text):
    return f"<license><license-p>{text}</license-p></license>"


def build_reference(url, attributes=""):
    return f"<license><license_ref {attributes}>{url}</license_ref></license>"


def build_copyright(text):
    return f"<copyright-statement>{text}</copyright-statement>"


OPEN = build_permissions(build_copyright("© 2020 Li et al."), build_link(BY))
RESERVED = build_permissions(build_copyright("© 2001 A Publisher. All rights reserved."))


def read_metadata(body=None, meta=OPEN):
    (figure,) = read_jats(build_jats(body, meta), {})
    return figure.build_metadata()


@pytest.mark.parametrize(
    ("content", "expected_license"),
    [
        (build_link(ZERO), ZERO),
        (build_reference(BY), BY),
        (build_prose(f"The waiver ({ZERO}) applies to data, and {BY} to the rest."), BY),
        (build_prose("Under the Creative Commons Attribution License."), "CC BY"),
        (build_prose("Frontiers Media SA. Creative Commons Attribution License (CC BY)."), "CC BY"),
        (build_prose("Creative Commons Attribution License, for commercial and non-commercial use."), "CC BY"),
        (f'<license xlink:href="{BY}"><license-p>For non-commercial use, CC BY-NC.</license-p></license>', BY),
        (build_copyright("© A Publisher. All rights reserved.") + build_link(BY_NC), BY_NC),
        (build_copyright("All rights reserved."), "All rights reserved."),
        (build_link(BY) + build_link(BY_NC), BY_NC),
        (build_link(BY) + build_link(CLOSED, 'specific-use="tdm"'), BY),
        (build_link(BY) + build_prose("Publicado sob uma licença Creative Commons."), BY),
        (build_reference(CLOSED, 'start_date="2019-01-01"') + build_reference(BY, 'start_date="2020-01-01"'), BY),
        (build_reference(CLOSED, 'start_date="2019-01-01"') + build_reference(BY, 'start_date="2999-01-01"'), CLOSED),
        (build_link(BY, 'specific-use="am"') + build_link(CLOSED, 'specific-use="vor"'), CLOSED),
        (build_reference(BY, 'applies_to="am" start_date="2020-01-01"') + build_reference(CLOSED), CLOSED),
    ],
)
def test_article_license_is_most_restrictive_in_effect(content, expected_license):
    assert read_metadata(meta=build_permissions(content)).license == expected_license


@pytest.mark.parametrize(
    ("body", "meta"),
    [
        (None, OPEN + RESERVED),
        (None, OPEN + build_permissions(build_copyright("© 2001 A Publisher"))),
        (None, build_permissions(build_reference(BY, 'start_date="2999-01-01"'))),
        (
            None,
            build_permissions(
                f'<license xlink:href="{BY}"><license_ref start_date="2999-01-01">{BY}</license_ref></license>'
            ),
        ),
        (build_fig_xml(content=OPEN + RESERVED), OPEN),
        (build_fig_xml(content=OPEN), RESERVED),
        (build_fig_xml(content=build_permissions(build_copyright("© A Publisher"))), OPEN),
        (
            build_fig_xml(content=build_permissions(build_prose(f"It is not covered by the CC BY licence ({BY})."))),
            OPEN,
        ),
        (f"<boxed-text>{build_fig_xml()}{RESERVED}</boxed-text>", OPEN),
        (f"<sec><sec-meta>{RESERVED}</sec-meta><sec>{build_fig_xml()}</sec></sec>", OPEN),
        (f"<sub-article><front-stub>{RESERVED}</front-stub><body>{build_fig_xml()}</body></sub-article>", OPEN),
        (f'<fig><graphic xlink:href="a">{RESERVED}</graphic></fig>', OPEN),
    ],
)
def test_restriction_on_figure_or_ancestor_passes_no_license_filter(body, meta):
    result = read_metadata(body, meta)
    assert result.license
    assert result.license_id is None
    assert not list(Filter(licenses=["CC BY"]).apply([result]))


@pytest.mark.parametrize("markup", ["<attrib>{}</attrib>", "<caption><p>A cyst. {}</p></caption>"])
@pytest.mark.parametrize("notice", ["Reproduced with permission from A Publisher.", "All rights reserved."])
def test_rights_notice_is_license_and_credit(markup, notice):
    result = read_metadata(build_fig_xml(content=markup.format(notice)))
    assert (result.license, result.license_id, result.source.credit) == (notice, None, notice)


@pytest.mark.parametrize(
    ("content", "expected_id"),
    [
        (build_permissions(build_copyright("© 2020 Li et al.")), "CC-BY-4.0"),
        ("<attrib>Photograph by the authors.</attrib>", "CC-BY-4.0"),
        (build_permissions(build_copyright("© 2001 B Ray"), build_link(BY_NC)), "CC-BY-NC-4.0"),
        (build_permissions(build_link(ZERO)), "CC-BY-4.0"),
        (build_permissions(build_link(BY_NC)) + build_permissions(build_link(BY_ND)), "CC-BY-NC-ND"),
        ("<attrib>Reproduced from B Ray under CC BY-SA 3.0.</attrib>", "CC-BY-SA-3.0"),
    ],
)
def test_open_terms_on_figure_combine_with_article_license(content, expected_id):
    assert read_metadata(build_fig_xml(content=content)).license_id == expected_id


def test_restriction_does_not_reach_sibling_figure():
    body = build_fig_xml(content=RESERVED) + build_fig_xml(id="f2")
    restricted, sibling = read_jats(build_jats(body, OPEN), {})
    assert (restricted.source.copyright_holder, sibling.source.copyright_holder) == ("A Publisher", "Li et al")
    assert (sibling.license, sibling.source.credit) == (BY, None)
