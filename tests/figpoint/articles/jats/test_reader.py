import pytest

from figpoint import FigureError
from figpoint.articles import read_jats
from tests.support.files import build_fig_xml, build_jats


def read_figures(xml, *names):
    """Each file's content is its name."""
    return read_jats(xml, {name: name.encode for name in names})


def read_caption(content, prolog=""):
    return read_figures(build_jats(build_fig_xml(content=content), prolog=prolog))[0].caption


@pytest.mark.parametrize(
    ("href", "names"),
    [
        ("biology.000374", ["biology.000374.jpg", "biology.jpg"]),
        ("f1", ["f1.jpg", "f1.gif"]),
        ("f1", ["f1", "f1.jpg"]),
        ("f1.webp", ["PMC1.1/f1.webp"]),
        ("f1.tif", ["F1.JPG"]),
        ("f1.eps", ["f1.png", "f1.eps"]),
        ("b/f%201.png", ["x/b/f 1.png", "a/f 1.png"]),
        ("info:doi/10.1371/journal.pone.1.g001", ["pone.1.g001.tif", "pone.1.g001.PNG_L"]),
        ("info:doi/10.1371/journal.pone.1.g001", ["pone.1.g001.PNG_L", "pone.1.g001.PNG_S"]),
    ],
)
def test_href_resolves_to_best_file(href, names):
    (figure,) = read_figures(build_jats(build_fig_xml(href)), *reversed(names))
    assert figure.read().decode() == names[0]


@pytest.mark.parametrize(
    "graphics",
    [
        '<alternatives><graphic xlink:href="s" content-type="scielo-267x140"/><graphic xlink:href="l"/></alternatives>',
        '<graphic xlink:href="s" content-type="thumb"/><graphic xlink:href="l" content-type="image"/>',
        '<graphic xlink:href="s" specific-use="print"/><graphic xlink:href="l" specific-use="online"/>',
        '<graphic xlink:href="l.gif"/><graphic xlink:href="l.jpg"/>',
        '<caption><p><disp-formula><graphic xlink:href="s"/></disp-formula></p></caption><graphic xlink:href="l"/>',
    ],
)
def test_renditions_of_one_graphic_are_one_figure(graphics):
    (figure,) = read_figures(build_jats(f"<fig>{graphics}</fig>"), "s.jpg", "l.gif", "l.jpg")
    assert figure.read() == b"l.jpg"


def test_separate_parts_share_caption():
    part = '<graphic xlink:href="{0}"><label>{0}</label><caption><p>View {0}.</p></caption></graphic>'.format
    figures = read_figures(
        build_jats(f'<fig id="f"><caption><p>Knee.</p></caption>{part("a")}{part("b")}</fig>'), "a", "b"
    )
    assert [(figure.id, figure.caption, figure.read()) for figure in figures] == [
        ("10.1/x#f-part1", "Knee. (a) View a.", b"a"),
        ("10.1/x#f-part2", "Knee. (b) View b.", b"b"),
    ]


def test_group_caption_precedes_member_captions():
    group = (
        f"<fig-group><caption><p>Both.</p></caption>{build_fig_xml(content='')}{build_fig_xml('f2', 'f2')}</fig-group>"
    )
    assert [figure.caption for figure in read_figures(build_jats(group))] == ["Both.", "Both. A cyst."]


def test_group_of_translations_is_one_figure():
    members = "<fig><caption><p>Cisto.</p></caption></fig><fig><caption><p>Cyst.</p></caption></fig>"
    (figure,) = read_figures(build_jats(f'<fig-group id="g">{members}<graphic xlink:href="a"/></fig-group>'), "a")
    assert (figure.id, figure.caption, figure.read()) == ("10.1/x#g", "Cisto.", b"a")


@pytest.mark.parametrize(
    ("content", "caption"),
    [
        ("", None),
        ("<caption><title>All of it</title></caption>", "All of it"),
        ("<caption><title>Title</title><p>Ca<sup>2+</sup>\n flux.</p></caption>", "Title. Ca2+ flux."),
        ("<label>Figure 1. <bold>Foci are bright</bold></label><caption><p>So.</p></caption>", "Foci are bright. So."),
        (
            '<list list-type="alpha-upper"><list-item><p>CT.</p></list-item><list-item><p>MR.</p></list-item></list>',
            "(A) CT. (B) MR.",
        ),
        ('<caption specific-use="print"><p>Grey.</p></caption><caption><p>Red.</p></caption>', "Red."),
        ("<caption><p>CT.</p><p><bold>DOI:</bold> http://dx.doi.org/10.7554/eLife.1.002</p></caption>", "CT."),
        ("<caption><p>5 &mgr;m, &Dgr;&b.alpha;&ohacgr;</p></caption>", "5 μm, Δαώ"),
        ("<caption><p>CT.</p></caption><legend><p>Arrow, cyst.</p></legend>", "CT. Arrow, cyst."),
        ("<caption><p>5 &mu;m &amp; &lt;1&nbsp;s</p></caption>", "5 μm & <1 s"),
        (
            "<caption><p>If <alternatives><tex-math>y</tex-math><math><mi>x</mi></math></alternatives>.</p></caption>",
            "If x.",
        ),
    ],
)
def test_caption_is_plain_text(content, caption):
    assert read_caption(content) == caption


def test_no_external_file_is_loaded(tmp_path):
    (tmp_path / "other.txt").write_text("OUTSIDE")
    (tmp_path / "own.dtd").write_text('<!ENTITY other "OUTSIDE">')
    prolog = f'<!DOCTYPE article SYSTEM "{tmp_path}/own.dtd" [<!ENTITY file SYSTEM "{tmp_path}/other.txt">]>'
    assert "OUTSIDE" not in read_caption("<caption><p>See &file; &other;</p></caption>", prolog)
    with pytest.raises(FigureError, match="not among its files"):
        read_figures(build_jats(build_fig_xml(f"{tmp_path}/other.txt")))[0].read()


def test_namespaced_article_in_envelope_is_read():
    article = build_jats().replace(b"<article ", b'<article xmlns="https://jats.nlm.nih.gov/ns/archiving/1.3/" ')
    assert [
        figure.id for figure in read_figures(b'<OAI-PMH xmlns="urn:oai"><record>%b</record></OAI-PMH>' % article)
    ] == ["10.1/x#f1"]


def test_ids_fall_back_to_pmcid_then_hash():
    assert read_figures(build_jats(meta='<article-id pub-id-type="pmc">12</article-id>'))[0].id == "PMC12#f1"
    first_figures, second_figures = (
        read_figures(build_jats(build_fig_xml() * 2, meta="")),
        read_figures(build_jats(meta="")),
    )
    assert len({figure.id for figure in first_figures + second_figures}) == 3


def test_figure_without_graphic_fails_visibly():
    with pytest.raises(FigureError, match="links to no image"):
        read_figures(build_jats("<fig><label>Figure 1</label></fig>"))[0].read()


def test_source_has_identifiers_and_mentions():
    meta = (
        '<article-id pub-id-type="doi">10.1101/1</article-id><article-id pub-id-type="pmcid">PMC5</article-id>'
        "<article-version>1.2</article-version>"
        "<title-group><article-title>On <i>cysts</i></article-title></title-group>"
    )
    citation = '<xref ref-type="fig" rid="f0 f1">Figs. 1</xref>'
    source = read_figures(
        build_jats(f"<p>First. It grew, as Li et al. saw ({citation}). Last.{build_fig_xml()}</p>", meta)
    )[0].source
    assert (source.pmcid, source.version, source.title, source.label) == ("PMC5", 2, "On cysts", "Figure 1")
    assert source.mentions == ("It grew, as Li et al. saw (Figs. 1).",)


def test_internal_entity_is_expanded():
    prolog = '<!DOCTYPE article [<!ENTITY unit "5 &#181;m">]>'
    assert read_caption("<caption><p>Bar, &unit; long.</p></caption>", prolog) == "Bar, 5 µm long."


def test_block_alternatives_are_one_figure():
    versions = build_fig_xml(id="en") + build_fig_xml(id="pt", content="<caption><p>Um cisto.</p></caption>")
    figures = read_figures(build_jats(f"<block-alternatives>{versions}</block-alternatives>"))
    assert [figure.caption for figure in figures] == ["A cyst."]


def test_captioned_graphic_outside_fig_is_a_figure_and_shifts_no_id():
    graphic = '<graphic xlink:href="a"><label>Plate 1</label><caption><p>Skin.</p></caption></graphic>'
    body = f'{graphic}<table-wrap>{graphic}</table-wrap><graphic xlink:href="logo"/><fig/>'
    plate, fig = read_figures(build_jats(body), "a")
    assert (plate.id, plate.source.label, plate.caption, plate.read()) == ("10.1/x#graphic1", "Plate 1", "Skin.", b"a")
    assert fig.id == "10.1/x#fig1"


def test_parts_count_towards_figure_limit():
    graphics = "".join(f'<graphic xlink:href="g{index}"/>' for index in range(5000))
    with pytest.raises(FigureError, match="5,000 figures; the limit is 1,000"):
        read_figures(build_jats(f"<fig>{graphics}</fig>"))


def test_source_has_attribution():
    meta = (
        '<contrib-group><contrib contrib-type="author"><name><surname>Li</surname><given-names>A</given-names></name>'
        '</contrib><contrib contrib-type="editor"><string-name>B Editor</string-name></contrib><contrib><collab>A Group'
        "<contrib-group><contrib><string-name>C Member</string-name></contrib></contrib-group></collab></contrib>"
        "</contrib-group><pub-date><year>2021</year></pub-date><pub-date><year>2020</year></pub-date>"
        "<permissions><copyright-statement>Copyright © 2020 Li et al.</copyright-statement></permissions>"
    )
    journal = b"<front><journal-meta><journal-title>Cysts</journal-title></journal-meta>"
    source = read_figures(build_jats(meta=meta).replace(b"<front>", journal))[0].source
    assert (source.authors, source.journal, source.year) == (("A Li", "A Group"), "Cysts", 2020)
    assert source.copyright_holder == "Li et al"
