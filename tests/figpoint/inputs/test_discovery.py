import os
import pickle

import pytest

from figpoint import FigureError
from figpoint.inputs import InputError, find_figure_groups, find_figures
from tests.support.files import (
    UNSUPPORTED_IMAGES,
    build_fig_xml,
    build_jats,
    build_tiff,
    build_zip,
    encode_blank_image,
    write_files,
)

PNG = encode_blank_image()


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def find_ids(*inputs, **options):
    return [figure.id for figure in find_figures(inputs, **options)]


def test_directory_gives_images_by_content_at_any_depth(tmp_path):
    expected = {"in/A B.JPG": PNG, "in/broken.png": b"", "in/no-suffix": PNG, "in/x/y/größe.dat": PNG}
    ignored = {"in/._A B.JPG": b"x", "in/Thumbs.db": b"x", "in/.git/a.png": PNG, "in/BMI.txt": b"BMI,age\n" * 9}
    write_files(tmp_path, expected | ignored | {"in/notes.docx": build_zip({"a.png": PNG}), "in/data.xml": b"<data/>"})
    assert find_ids("in") == list(expected)


def test_id_is_path_as_given_or_absolute(tmp_path):
    write_files(tmp_path, {"a.png": PNG})
    assert find_ids("./a.png") == ["./a.png"]
    assert find_ids("./a.png", absolute_ids=True) == [str(tmp_path / "a.png")]


def test_non_utf8_name_gives_valid_id(tmp_path):
    write_files(tmp_path, {os.fsdecode(b"in/\xff.png"): PNG})
    (figure,) = find_figures(["in"])
    assert (figure.id, figure.read()) == ("in/\\xff.png", PNG)


def test_later_tiff_pages_are_figures(tmp_path):
    write_files(
        tmp_path, {"a.tif": build_tiff("red", "blue"), "b/a.xml": build_jats(), "b/f1.tif": build_tiff("red", "red")}
    )
    pages = [(figure.id, figure.page) for figure in find_figures(["a.tif", "b"])]
    assert pages == [("a.tif", 1), ("a.tif#page=2", 2), ("10.1/x#f1", 1), ("10.1/x#f1#page=2", 2)]


def test_file_reached_twice_or_through_loop_is_listed_once(tmp_path):
    write_files(tmp_path, {"in/a.png": PNG})
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert find_ids("in/a.png", "in", "./in/") == ["in/a.png"]


def test_two_packages_of_one_article_get_different_ids(tmp_path):
    write_files(tmp_path, {f"v{n}.zip": build_zip({"a.xml": build_jats(), "f1.png": PNG}) for n in (1, 2)})
    assert find_ids(".") == ["10.1/x#f1", "10.1/x#f1~2"]


def test_own_files_of_article_are_not_inputs(tmp_path):
    files = {
        "a/a.xml": build_jats(),
        "a/images/f1.png": PNG,
        "a/images/f1.gif": PNG,
        "a/a.pdf": b"%PDF-",
        "loose.png": PNG,
    }
    write_files(tmp_path, files)
    assert find_ids(".") == ["./loose.png", "10.1/x#f1"]
    assert pickle.loads(pickle.dumps(next(find_figures(["a/a.xml"])))).read() == PNG


def test_article_does_not_use_image_of_nested_article(tmp_path):
    write_files(tmp_path, {"a.xml": build_jats(), "b/b.xml": build_jats(build_fig_xml(id="g")), "b/f1.png": PNG})
    outer, inner = find_figures(["."])
    assert inner.read() == PNG
    with pytest.raises(FigureError, match="not among its files"):
        outer.read()


def test_images_are_found_in_archive_beside_jats(tmp_path):
    write_files(tmp_path, {"fulltext.xml": build_jats(), "supplementary.zip": build_zip({"f1.jpg": PNG})})
    assert [figure.read() for figure in find_figures(["."])] == [PNG]


@pytest.mark.parametrize(
    ("name", "data"), [("a.zip", b"PK\x03\x04cut"), ("a.pdf", b"<html>"), ("a.nxml", b"<article>")]
)
def test_unreadable_article_fails_visibly(tmp_path, name, data):
    write_files(tmp_path, {name: data})
    (figure,) = find_figures(["."])
    with pytest.raises(FigureError) as caught:
        figure.read()
    assert (figure.id, caught.value.reason) == (f"./{name}", "bad_article")


def test_directory_manifest_supplies_captions(tmp_path):
    write_files(tmp_path, {"a.png": PNG, "b.png": PNG, "manifest.csv": b"image,caption\nb.png,A cyst\n"})
    assert [(figure.id, figure.caption) for figure in find_figures(["."])] == [("b.png", "A cyst"), ("./a.png", None)]


def test_excluded_files_are_skipped(tmp_path):
    write_files(tmp_path, {"a.png": PNG, "out/a.png": PNG})
    assert find_ids(".", exclude=lambda path: "out" in path) == ["./a.png"]


@pytest.mark.parametrize(
    ("path", "message"), [("nowhere", "does not exist"), ("", "does not exist"), (".", "no images")]
)
def test_missing_or_empty_input_is_usage_error(path, message):
    with pytest.raises(InputError, match=message):
        find_ids(path)


def test_sample_packages_give_every_figure(shared_data):
    figures = list(find_figures([str(shared_data / "articles")]))
    failure_reasons = []
    for figure in figures:
        try:
            figure.read()
        except FigureError as error:
            failure_reasons.append(error.reason)
    assert len({figure.id for figure in figures}) == 104
    assert failure_reasons == ["missing_image"] * 2
    assert all(figure.source.doi and figure.source.title and figure.license for figure in figures)


def build_article(doi, href="fig1.jpg"):
    return build_jats(build_fig_xml(href), f'<article-id pub-id-type="doi">{doi}</article-id>')


def read_contents(*inputs):
    """Return each figure's bytes, or its failure's reason, by id."""
    contents = {}
    for figure in find_figures(inputs):
        try:
            contents[figure.id] = figure.read()
        except FigureError as error:
            contents[figure.id] = error.reason
    return contents


ARTICLES = {"a.xml": build_article("10.1/one"), "b.xml": build_article("10.1/two")}
ZIP_A, ZIP_B = build_zip({"fig1.jpg": b"A"}), build_zip({"fig1.jpg": b"B"})


@pytest.mark.parametrize(
    "files",
    [
        {"a.zip": ZIP_A, "b.zip": ZIP_B},
        {"zips/a.zip": ZIP_A, "zips/b.zip": ZIP_B},
        {"a/images.zip": ZIP_A, "b/images.zip": ZIP_B},
        {"a/fig1.jpg": b"A", "b/fig1.jpg": b"B"},
        {"one.zip": ZIP_A, "10.1_two/fig1.jpg": b"B"},
    ],
)
def test_articles_in_one_directory_get_their_own_images(tmp_path, files):
    write_files(tmp_path, ARTICLES | files)
    assert read_contents(".") == {"10.1/one#f1": b"A", "10.1/two#f1": b"B"}
    assert read_contents("b.xml") == {"10.1/two#f1": b"B"}
    write_files(tmp_path, {"all.zip": build_zip(ARTICLES | files)})
    assert read_contents("all.zip") == {"10.1/one#f1": b"A", "10.1/two#f1": b"B"}


@pytest.mark.parametrize(
    "files",
    [
        ARTICLES | {"a.zip": ZIP_A},
        ARTICLES | {"fig1.jpg": b"A"},
        ARTICLES | {"x.zip": ZIP_A, "y.zip": ZIP_B},
        {"b.xml": ARTICLES["b.xml"], "x/fig1.jpg": b"A", "y/fig1.jpg": b"B"},
        {"b.xml": ARTICLES["b.xml"], "x.zip": build_zip({"a.xml": ARTICLES["a.xml"], "fig1.jpg": b"A"})},
        {"b.xml": b"<articles>%b%b</articles>" % tuple(ARTICLES.values()), "b.zip": ZIP_A},
    ],
)
def test_ambiguous_image_is_missing(tmp_path, files):
    write_files(tmp_path, files)
    assert read_contents("b.xml")["10.1/two#f1"] == "missing_image"


def test_unrelated_files_beside_jats_are_inputs(tmp_path):
    files = {"a.xml": ARTICLES["a.xml"], "supplement.zip": build_zip({"fig1.jpg": b"A", "extra.png": b"E"})}
    write_files(tmp_path, files | {"photo.png": b"P", "other.pdf": b"%PDF-", "sub/a.png": b"S"})
    assert list(read_contents(".").values()) == [b"A", "bad_article", b"P", b"E", b"S"]


def test_pdf_of_metadata_only_jats_is_an_input(tmp_path):
    write_files(tmp_path, {"a.xml": build_jats(body=""), "a.pdf": b"%PDF-"})
    assert find_ids(".") == ["./a.pdf"]


def test_href_and_file_name_match_in_any_normal_form(tmp_path):
    write_files(tmp_path, {"a.xml": build_article("10.1/one", "é.png"), "e\u0301.png": b"A"})
    assert read_contents(".") == {"10.1/one#f1": b"A"}


def test_unsupported_formats_are_listed(tmp_path):
    files = {f"{index}.{name.lower()}": data for index, (name, data) in enumerate(UNSUPPORTED_IMAGES.items())}
    files["IM0001"] = UNSUPPORTED_IMAGES["DICOM"]
    write_files(tmp_path, {f"in/{name}": data for name, data in files.items()} | {"all.zip": build_zip(files)})
    assert list(read_contents("in").values()) == list(read_contents("all.zip").values()) == list(files.values())


@pytest.mark.parametrize(
    "inputs", [("images", "captions.csv"), ("captions.csv", "images"), ("images/a.png", "captions.csv")]
)
def test_image_in_manifest_is_listed_once_with_its_caption(tmp_path, inputs):
    write_files(tmp_path, {"images/a.png": PNG, "captions.csv": b"image,caption\nimages/a.png,A cyst\n"})
    assert [figure.caption for figure in find_figures(inputs)] == ["A cyst"]


def test_groups_of_one_article_share_ids(tmp_path):
    write_files(tmp_path, {f"v{number}.zip": build_zip({"a.xml": build_jats(), "f1.png": PNG}) for number in (1, 2)})
    groups = [(group.article, group.figures[0].id) for group in find_figure_groups(["."])]
    assert groups == [("10.1/x", "10.1/x#f1")] * 2


def test_pdf_is_own_file_only_if_it_states_the_articles_doi(tmp_path, monkeypatch):
    monkeypatch.setattr("figpoint.articles.pdf.reader.read_pdf_doi", lambda file: file()[5:].decode())
    citation = '<p><ext-link ext-link-type="doi" xlink:href="10.1/cited"/></p>'
    files = {"a.xml": build_jats(citation), "pdf/copy.pdf": b"%PDF-10.1/X", "cited.pdf": b"%PDF-10.1/cited"}
    write_files(tmp_path, files)
    assert find_ids(".") == ["./cited.pdf"]
