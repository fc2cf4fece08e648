import io
import pickle
import random

import numpy as np
import pypdfium2
import pytest

from figpoint import FigureError
from figpoint.articles.pdf.reader import read_pdf, read_pdf_doi
from figpoint.imaging.decoding import decode_image
from figpoint.readers import File, InMemoryFile
from tests.support.journals import Article
from tests.support.pdfs import Page, build_pdf, generate_sentences

RED, BLUE = (255, 0, 0), (0, 0, 255)
BOX = (100, 100, 400, 300)
LEGEND = generate_sentences(random.Random(1), 4)


def read_pages(*pages, **options):
    return read_pdf(InMemoryFile(build_pdf(*pages, **options)))


def render_figure(figure):
    return decode_image(figure.read()).pixels


def measure_colour(figure):
    return tuple(np.median(render_figure(figure), axis=(0, 1)))


def draw_body(page=None, top=70, opening="", bottom=770):
    page = page or Page()
    text = f"{opening} {generate_sentences(random.Random(f'{top}{opening}'), 80)}"
    page.draw_paragraph(60, top, 470, text, bottom=bottom)
    return page


def draw_caption(page, top, text, label=""):
    return page.draw_paragraph(100, top, 400, text, "Helvetica", 8, label=label)


def draw_figure(text="A cyst (arrow).", label="Figure 1.", rgb=RED, box=BOX, size=(595, 842)):
    page = Page(*size)
    page.draw_image(box, rgb)
    if label:
        draw_caption(page, box[3] + 8, text, label)
    return page


@pytest.mark.parametrize("seed", range(16))
def test_generated_layouts_give_every_figure_with_its_caption_page_and_box(seed):
    article = Article(seed)
    figures = sorted(read_pdf(InMemoryFile(article.pdf)), key=lambda figure: int(figure.id.rpartition("fig")[2]))
    assert [(figure.source.page, figure.caption) for figure in figures] == [
        (expected.page, expected.caption) for expected in article.figures
    ]
    for figure, expected in zip(figures, article.figures, strict=True):
        assert figure.source.box == pytest.approx(expected.box, abs=5)


def test_a_figure_has_its_id_label_mentions_and_pixels_and_can_be_pickled():
    first_page = draw_body(opening="See doi:10.1234/abc here. It supports care (Fig. 1).")
    (figure,) = pickle.loads(pickle.dumps(read_pages(first_page, draw_figure())))
    assert (figure.id, figure.source.label, figure.caption) == ("10.1234/abc#fig1", "Figure 1", "A cyst (arrow).")
    assert (figure.source.mentions, measure_colour(figure)) == (("It supports care (Fig. 1).",), RED)


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_sideways_figure_is_rendered_upright_and_boxed_as_displayed(rotation):
    page = draw_figure(LEGEND, size=(842, 595))
    page.draw_image((100, 100, 150, 150), BLUE)
    page.rotate_content()
    (figure,) = read_pages(page, rotation=rotation)
    assert (figure.caption, tuple(render_figure(figure)[10, 10])) == (LEGEND, BLUE)
    assert figure.source.box == pytest.approx(BOX if rotation else (100, 442, 300, 742))


def test_invisible_text_is_excluded_from_a_caption():
    page = draw_figure()
    page.draw_text(100, 318, "Query to the typesetter about this caption.", "Helvetica", 8, render_mode=3)
    assert read_pages(page)[0].caption == "A cyst (arrow)."


def test_a_watermark_and_an_advertisement_are_not_figures():
    pages = [draw_body(), draw_body(draw_figure(), 360), draw_body(top=82), Page()]
    for page in pages[:3]:
        page.draw_image((150, 250, 450, 550), (240, 240, 240))
    pages[3].draw_image(BOX, BLUE)
    assert [figure.source.box for figure in read_pages(*pages)] == [BOX]


def test_a_caption_in_the_corner_of_its_figure_is_blanked():
    page = Page()
    for box in (100, 100, 290, 250), (300, 100, 490, 250), (100, 260, 290, 410):
        page.draw_image(box)
    page.draw_paragraph(300, 280, 190, LEGEND, "Helvetica", 8, label="Figure 1.")
    (figure,) = read_pages(draw_body(), page)
    assert figure.source.box == (100, 100, 490, 410)
    assert render_figure(figure)[230:, 270:].min() > 200


def test_a_caption_may_be_on_the_page_after_its_artwork():
    following = draw_body(top=200)
    draw_caption(following, 70, LEGEND, "Figure 1.")
    (figure,) = read_pages(draw_body(), draw_figure(label=None), following)
    assert (figure.caption, figure.source.page, figure.source.box) == (LEGEND, 2, BOX)


@pytest.mark.parametrize("heading", ["", "Figure 1 continued", "Figure 1 (continued)", "Figure 1. Cont."])
def test_a_caption_continues_over_a_page_break(heading):
    page, following = draw_figure(LEGEND, box=(100, 100, 400, 710)), draw_body(top=200)
    if heading:
        page.draw_text(100, 760, "Figure 1 continued on next page", "Helvetica", 8)
        following.draw_text(100, 70, heading, "Helvetica", 8)
    draw_caption(following, 82, "The scale bar applies to all of the panels.")
    (figure,) = read_pages(draw_body(), page, following)
    assert figure.caption == f"{LEGEND} The scale bar applies to all of the panels."


def test_the_next_pages_body_text_does_not_continue_a_caption():
    (figure,) = read_pages(draw_body(top=82), draw_figure(LEGEND[:-1], box=(100, 100, 400, 720)), draw_body())
    assert figure.caption == LEGEND[:-1]


def test_each_page_of_a_continued_figure_is_a_figure_with_the_whole_caption():
    figures = read_pages(draw_figure("Cont."), draw_figure(LEGEND, rgb=BLUE))
    assert [(figure.id.partition("#")[2], figure.caption, measure_colour(figure)) for figure in figures] == [
        ("fig1", LEGEND, RED),
        ("fig1~2", LEGEND, BLUE),
    ]


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("pitch", [1.2, 2.3])
def test_a_manuscripts_numbered_legends_pair_with_its_last_pages(has_labels, pitch):
    legends = Page()
    bottom = legends.draw_paragraph(90, 70, 440, LEGEND, pitch=pitch, label="Figure 1.")
    bottom = legends.draw_paragraph(90, bottom + 10 * (2 * pitch - 1), 440, LEGEND[:-1], pitch=pitch, label="Figure 2.")
    for index, top in enumerate(np.arange(70, bottom, 10 * pitch)):
        legends.draw_text(60, top, str(301 + index))
    plates = [draw_figure(label=None, rgb=rgb) for rgb in (RED, BLUE)]
    for number, plate in enumerate(plates if has_labels else (), 1):
        plate.draw_text(100, 60, f"Figure {number}", "Helvetica-Bold", 12)
    figures = read_pages(draw_body(), legends, *plates)
    assert [(figure.caption, measure_colour(figure)) for figure in figures] == [(LEGEND, RED), (LEGEND[:-1], BLUE)]


def test_a_cited_or_captioned_figure_without_artwork_is_a_failure():
    legends = Page()
    draw_caption(legends, 70, LEGEND, "Figure 2.")
    draw_caption(legends, 170, LEGEND, "Figure S1.")
    opening = "See Figures 1-3, Supplementary Figure 4 and Figure 4 in [12]."
    _, captioned, cited = read_pages(draw_body(opening=opening), draw_figure(), legends)
    with pytest.raises(FigureError, match="Page 3 has the caption of Figure 2"):
        captioned.read()
    with pytest.raises(FigureError, match="cites Figure 3"):
        cited.read()
    assert (captioned.source.page, cited.source.page) == (3, 1)


def test_uncaptioned_artwork_is_a_figure_only_outside_an_article():
    (figure,) = read_pages(draw_figure(label=None))
    assert (figure.caption, measure_colour(figure)) == (None, RED)
    references = draw_body(top=100)
    references.draw_text(60, 70, "References")
    with pytest.raises(FigureError, match="No figure"):
        read_pages(references, draw_figure(label=None))


def test_a_damaged_pdf_is_rejected():
    with pytest.raises(FigureError, match="cannot be read"):
        read_pdf(InMemoryFile(b"%PDF-1.7 truncated"))


@pytest.mark.parametrize(
    ("lines", "doi"),
    [
        (["https://doi.org/10.5555/a(1)2.", "Received in May"], "10.5555/a(1)2"),
        (["Available at doi: 10.5555/jets-2030-", "00718-2"], None),
        (["Available at doi: 10.5555/jets.20", "30.718"], None),
        (["doi: 10.5555/one and doi: 10.5555/two"], None),
    ],
)
def test_a_doi_is_whole_or_null(lines, doi):
    page = Page()
    for index, line in enumerate(lines):
        page.draw_text(60, 100 + 12 * index, line)
    assert read_pdf_doi(InMemoryFile(build_pdf(page))) == doi


def test_attribution_and_licence_are_read_and_a_third_partys_figure_is_excluded():
    page = draw_body(top=220)
    page.draw_text(60, 80, "Cysts of the liver in adults", "Helvetica-Bold", 18)
    page.draw_text(60, 110, "Ada Example1, Ben C. Sample2* and Cy Test", size=11)
    page.draw_paragraph(60, 150, 470, "© 2031 Example et al. This article is under the CC BY-NC licence.", size=8)
    borrowed = draw_figure("A cyst. Reproduced with permission from [3].", "Figure 2.")
    own, third_party = read_pages(page, draw_figure(), borrowed, Subject="Liver Letters, doi:10.5555/x1", Author="user")
    source = own.source
    assert (source.title, source.journal, source.year) == ("Cysts of the liver in adults", "Liver Letters", 2031)
    assert (source.authors, source.copyright_holder) == (("Ada Example", "Ben C. Sample", "Cy Test"), "Example et al.")
    assert (own.license, own.build_metadata().license_id) == ("CC BY-NC", "CC-BY-NC")
    assert third_party.source.credit == "Reproduced with permission from [3]."
    assert third_party.build_metadata().license_id is None


def test_one_figures_licence_is_not_the_articles():
    figures = read_pages(draw_figure("A cyst, reused under a CC BY 4.0 licence."), draw_figure(label="Figure 2."))
    assert figures[1].license is None


def test_the_sample_pdfs_give_every_figure(shared_data):
    articles = [read_pdf(File(path)) for path in sorted((shared_data / "pdfs").glob("*.pdf"))]
    assert list(map(len, articles)) == [1, 4, 2]
    assert all(len(figure.caption) > 90 and figure.source.mentions for figures in articles for figure in figures)


def test_body_text_may_wrap_around_a_figure():
    page = Page()
    text = generate_sentences(random.Random(2), 40)
    for top, width, bottom in (70, 470, 130), (130, 220, 334), (334, 470, 500):
        page.draw_paragraph(60, top, width, text, bottom=bottom)
    page.draw_image((300, 140, 530, 290))
    page.draw_paragraph(300, 298, 230, "A cyst.", "Helvetica", 8, label="Figure 1.")
    assert [(figure.caption, figure.source.box) for figure in read_pages(page)] == [("A cyst.", (300, 140, 530, 290))]


def test_a_scan_with_an_ocr_layer_is_segmented_from_its_pixels():
    original = draw_body(draw_figure(), 360)
    pixels = pypdfium2.PdfDocument(build_pdf(original))[0].render(grayscale=True).to_numpy()
    scan = Page()
    scan.operators = [
        f"q 595 0 0 842 0 0 cm BI /W 595 /H 842 /CS /G /BPC 8 /F /AHx ID {pixels.tobytes().hex()}> EI Q",
        *(operator.replace("0 Tr", "3 Tr") for operator in original.operators if operator.startswith("BT")),
    ]
    (figure,) = read_pages(scan)
    assert (figure.caption, figure.source.box) == ("A cyst (arrow).", pytest.approx(BOX, abs=3))


def test_content_inside_a_scaled_form_object_keeps_its_clip_path():
    original = draw_figure(box=(100, 290, 400, 300))
    original.draw_image((0, 0, 595, 842), clip=BOX)
    pdf = pypdfium2.PdfDocument.new()
    source, page = pypdfium2.PdfDocument(build_pdf(original)), pdf.new_page(1190, 1684)
    form = source.page_as_xobject(0, pdf).as_pageobject()
    form.transform(pypdfium2.PdfMatrix().scale(2, 2))
    page.insert_obj(form)
    page.gen_content()
    pdf.save(file := io.BytesIO())
    (figure,) = read_pdf(InMemoryFile(file.getvalue()))
    assert (figure.caption, figure.source.box) == ("A cyst (arrow).", (200, 200, 800, 600))


def test_legends_that_outnumber_the_figure_pages_fail_and_are_not_guessed():
    legends = Page()
    for number in 1, 2, 3:
        draw_caption(legends, 100 * number, LEGEND, f"Figure {number}.")
    figures = read_pages(draw_body(), legends, draw_figure(label=None), Page())
    assert [figure.source.box for figure in figures] == [None] * 3


def test_a_label_that_the_authors_left_in_the_artwork_is_lettering():
    page = draw_figure(LEGEND)
    page.draw_text(100, 85, "Figure 1", "Helvetica-Bold", 11)
    (figure,) = read_pages(draw_body(), page)
    assert (figure.caption, figure.source.box) == (LEGEND, pytest.approx((100, 85, 400, 300), abs=1))


def test_a_running_head_that_a_short_article_prints_once_is_not_artwork():
    page = draw_figure(box=(100, 70, 400, 300))
    page.draw_text(100, 46, "Case Reports in Generated Medicine", "Helvetica", 8)
    page.draw_image((440, 36, 530, 56), BLUE)
    assert read_pages(draw_body(top=200), page, draw_body())[0].source.box == (100, 70, 400, 300)


def test_references_in_the_captions_style_do_not_continue_a_caption():
    references = Page()
    for top in 70, 130, 190:
        draw_caption(references, top, generate_sentences(random.Random(top), 3))
    pages = draw_body(top=82), draw_figure(LEGEND, box=(100, 100, 400, 720)), references
    assert read_pages(*pages)[0].caption == LEGEND
