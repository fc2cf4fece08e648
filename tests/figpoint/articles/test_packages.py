import gzip
import pickle
import tarfile
import zipfile

import pytest

from figpoint import FigureError, limits
from figpoint.articles import read_article, read_article_groups
from tests.support.files import build_fig_xml, build_jats, build_tar, build_zip, encode_blank_image

PNG = encode_blank_image()
PACKAGE = {
    "manifest.xml": b"<manifest/>",
    "content/a.xml": build_jats(),
    "content/._a.xml": b"\0",
    "content/f1.tif": PNG,
}


def get_failure_reason(action):
    with pytest.raises(FigureError) as caught:
        action()
    return caught.value.reason


@pytest.mark.parametrize("build_archive", [build_zip, build_tar])
def test_package_figures_can_be_pickled(build_archive):
    (figure,) = pickle.loads(pickle.dumps(read_article(build_archive(PACKAGE))))
    assert (figure.id, figure.read()) == ("10.1/x#f1", PNG)


def test_articles_in_one_archive_use_only_their_own_images():
    files = {
        "a/a.xml": build_jats(),
        "a/f1.png": PNG,
        "b/b.xml": build_jats(build_fig_xml(id="g")),
        "c/c.nxml": b"<article",
    }
    first, second, broken = read_article(build_zip(files))
    assert (first.read(), get_failure_reason(second.read), get_failure_reason(broken.read)) == (
        PNG,
        "missing_image",
        "bad_article",
    )


def test_archive_without_jats_gives_images_and_packages():
    image, figure = read_article(build_tar({"a.png": PNG, "b.meca": build_zip(PACKAGE), "notes.txt": b"x"}))
    assert image.id.endswith("#a.png")
    assert (figure.id, figure.read()) == ("10.1/x#f1", PNG)


def test_deeply_nested_archive_is_rejected():
    (figure,) = read_article(build_zip({"a.zip": build_zip({"b.zip": build_zip(PACKAGE)})}))
    assert get_failure_reason(figure.read) == "bad_article"


def test_member_names_are_not_paths_and_links_are_not_followed(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "other.png").write_bytes(PNG)
    monkeypatch.chdir(tmp_path / "work")
    files = {"a.xml": build_jats(build_fig_xml() + build_fig_xml("f2", "f2")), "../f1.png": PNG}
    first, second = read_article(build_tar(files, links={"f2.png": str(tmp_path / "other.png")}))
    assert (first.read(), get_failure_reason(second.read)) == (PNG, "missing_image")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["other.png", "work"]


@pytest.mark.parametrize("build_archive", [build_zip, build_tar])
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_UNPACKED_BYTES", 100), ("MAX_ARCHIVE_FILES", 2), ("MAX_XML_BYTES", 9)]
)
def test_archive_over_limit_is_rejected(monkeypatch, build_archive, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert get_failure_reason(lambda: read_article(build_archive(PACKAGE))) == "article_too_large"


def test_unbounded_compression_is_rejected():
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2**30
    assert get_failure_reason(lambda: read_article(gzip.compress(header.tobuf()))) == "bad_article"
    assert get_failure_reason(read_article(build_zip({"a.png": PNG}, zipfile.ZIP_BZIP2))[0].read) == "bad_article"


@pytest.mark.parametrize(
    "data", [b"", PNG, b"<html><article/></html>", build_zip(PACKAGE)[:-30], build_tar(PACKAGE)[:150]]
)
def test_truncated_or_foreign_file_is_bad_article(data):
    assert get_failure_reason(lambda: read_article(data)) == "bad_article"


def test_archive_without_inputs_is_no_figures():
    assert get_failure_reason(lambda: read_article(build_zip({"notes.txt": b"x"}))) == "no_figures"


@pytest.mark.parametrize(
    "item",
    [
        '<item id="f9" type="figure"><title>A renal cyst (arrow)</title><instance href="content/f9.png"/></item>',
        '<item id="f9" item-type="Figure"><item-description>Figure 9</item-description><item-metadata><metadata '
        'metadata-name="Caption">A renal cyst (arrow)</metadata></item-metadata><instance xlink:href="content/f9.png" '
        'xmlns:xlink="http://www.w3.org/1999/xlink"/></item>',
    ],
)
def test_meca_manifest_adds_figures_that_jats_lacks(item):
    known_item = '<item id="other" type="figure"><instance href="content/f1.tif"/></item>'
    files = PACKAGE | {"manifest.xml": f"<manifest>{known_item}{item}</manifest>".encode(), "content/f9.png": b"9"}
    first, second = read_article(build_zip(files))
    assert (first.id, second.id, second.caption, second.read()) == (
        "10.1/x#f1",
        "10.1/x#f9",
        "A renal cyst (arrow)",
        b"9",
    )


def test_meca_manifest_supplies_image_of_fig_without_graphic():
    manifest = b'<manifest><item type="figure"><title>Figure 1</title><instance href="a.png"/></item></manifest>'
    files = {"manifest.xml": manifest, "b.xml": build_jats("<fig><label>Figure 1</label></fig>"), "a.png": PNG}
    assert [figure.read() for figure in read_article(build_zip(files))] == [PNG]


def test_unlinked_image_is_an_input_unless_a_figure_is_missing():
    assert [figure.read() for figure in read_article(build_zip(PACKAGE | {"b.png": b"b"}))] == [PNG, b"b"]
    (figure,) = read_article(build_zip({"a.xml": build_jats(), "b.png": b"b"}))
    assert get_failure_reason(figure.read) == "missing_image"


def test_article_without_figures_is_a_group():
    (group,) = read_article_groups(build_zip({"a.xml": build_jats("<p>Text.</p>")}))
    assert (group.article, group.source.doi, group.figures) == ("10.1/x", "10.1/x", [])


def test_utf8_zip_name_without_flag_matches_href():
    archive = build_zip({"a.xml": build_jats(build_fig_xml("größe")), "gro__sse.png": PNG})
    assert read_article(archive.replace(b"gro__sse", "gro\u0308ße".encode()))[0].read() == PNG
