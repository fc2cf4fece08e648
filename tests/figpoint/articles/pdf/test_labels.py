import pytest

from figpoint.articles.pdf.labels import find_citations, may_contain_caption, parse_label


@pytest.mark.parametrize(
    ("line", "key", "text"),
    [
        ("Figure 1. Axial CT", "fig1", "Axial CT"),
        ("Fig. 2 | Axial CT", "fig2", "Axial CT"),
        ("Fig. 2 a Axial CT", "fig2", "a Axial CT"),
        ("Fig 3.Axial CT", "fig3", "Axial CT"),
        ("Figure 3.3D rendering", "fig3", "3D rendering"),
        ("FIGURE 6 pCT slice", "fig6", "pCT slice"),
        ("F I G U R E 1 0 Axial CT", "fig10", "Axial CT"),
        ("Figure 4 – Axial CT", "fig4", "Axial CT"),
        ("Figure-4: Axial CT", "fig4", "Axial CT"),
        ("Fig. (4). Axial CT", "fig4", "Axial CT"),
        ("Figure 2.1: Axial CT", "fig2.1", "Axial CT"),
        ("Figure. Axial CT", "fig", "Axial CT"),
        ("◂Fig. 5 Axial CT", "fig5", "Axial CT"),
        ("Scheme 1. Synthesis", "scheme1", "Synthesis"),
        ("Figure EV2. Blots", "figev2", "Blots"),
        ("Extended Data Fig. 3 | Blots", "extendeddatafig3", "Blots"),
        ("Figure 1—figure supplement 2. Blots", "fig1figuresupplement2", "Blots"),
    ],
)
def test_a_label_is_parsed(line, key, text):
    label = parse_label(line)
    assert (label.key, line[label.end :]) == (key, text)
    assert may_contain_caption(f"Other text\n{line}")


@pytest.mark.parametrize(
    "line",
    [
        "Figure 2 shows a cyst",
        "Fig. 2B), which",
        "Figure 2, the cyst",
        "Figure legends",
        "Figures 1 and 2",
        "Image analysis",
        "Figure 1—source data 1. Counts",
    ],
)
def test_a_citation_or_heading_is_not_a_label(line):
    assert parse_label(line) is None


def test_citations_expand_ranges_and_exclude_other_documents():
    body = "See Figs. 1–3. Unlike Supplementary Fig. 7 or Fig. 8 in [4]. In Figure 5, 9 cells divide."
    assert sorted(find_citations(body)) == ["fig1", "fig2", "fig3", "fig5"]
