import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint import FigureError
from figpoint.inputs import InputError, find_figures
from figpoint.results import Source
from tests.support.files import encode_blank_image, write_files

CLEAN = 'id,image,caption\n007,in/a.png,"5 µm; wide, tall"\n'


def read_manifest_figures(directory, content, name="m.csv"):
    data = content if isinstance(content, bytes) else content.encode()
    write_files(directory, {name: data, "in/a.png": encode_blank_image()})
    return list(find_figures([str(directory / name)]))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("in/a", "in\\a"),
        "id\timage\tcaption\n007\tin/a.png\t5 µm; wide, tall\n".encode("utf-16"),
        'sep=;\n ID ;Image;CAPTION;Notes\n007;in/a.png;"5 µm; wide, tall";x\n',
        f"Figures of the study, 2026,,\n\n{CLEAN},,\n\nid,image,caption\n",
    ],
)
def test_csv_dialects_give_same_figure(tmp_path, content):
    (figure,) = read_manifest_figures(tmp_path, content)
    assert (figure.id, figure.caption, figure.read()) == ("007", "5 µm; wide, tall", encode_blank_image())


def test_jsonl_accepts_numbers_nulls_and_other_columns(tmp_path):
    line = '\ufeff{"ID": 7, "image": "in/a.png", "caption": null, "Licence": "CC0", "arrows": []}\r\n\r\n'
    (figure,) = read_manifest_figures(tmp_path, line, "m.jsonl")
    assert (figure.id, figure.caption, figure.license) == ("7", None, "CC0")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", 'id,image,caption\na,x,"two\nlines"\nb,y\na,z\n', "line 5: the id 'a' is already on line 2"),
        ("m.csv", "image,caption\nx,wide, tall\n", "line 2: there are more cells"),
        ("m.csv", "image,id,caption,article,license\na.jpg,a,A mass, large (arrow),PMC1,\n", "line 2: there are more"),
        ("m.csv", "image,caption,license\na,Mass, large,\nb,Cyst, small,\n", "line 2: there are more cells"),
        ("m.csv", "image,caption,license\na,Mass,CC0\nb,Cyst,small,\n", "line 3: there are more cells"),
        ("m.csv", 'image,caption\nx,"open\ny,z\n', "line 2: .* double quotes"),
        ("m.csv", "image,caption\nx,5 µm\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("m.csv", "file,caption\nx,y\n", "no header row with an `image` column"),
        ("m.jsonl", '{"image": "x"}\n{"image": \n', "line 2: each line must be one JSON object"),
        ("m.jsonl", '{"image": "x", "caption": ["y"]}', "line 1: `caption` must be text"),
    ],
)
def test_error_names_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_manifest_figures(tmp_path, content, name)


def test_missing_file_fails_only_its_row(tmp_path):
    present, absent, blank = read_manifest_figures(tmp_path, "image,caption\nin/a.png,\nb.png,\n,text\n")
    assert present.read()
    with pytest.raises(FigureError, match=r"m\.csv, line 3: .*b\.png does not exist"):
        absent.read()
    with pytest.raises(FigureError, match="line 4: the row has no `image`"):
        blank.read()


def test_rows_that_share_an_image_get_different_ids(tmp_path):
    assert (
        len({figure.id for figure in read_manifest_figures(tmp_path, "image,caption\nin/a.png,x\nin/a.png,y\n")}) == 2
    )


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1), st.sampled_from(",;\t"))
def test_any_caption_round_trips_through_csv(tmp_path_factory, caption, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("image", "caption"), ("in/a.png", caption)])
    (figure,) = read_manifest_figures(tmp_path_factory.mktemp("csv"), text.getvalue())
    assert figure.caption == (caption.strip() or None)


def test_trailing_delimiter_on_every_row_is_padding(tmp_path):
    figures = read_manifest_figures(tmp_path, 'image,caption,license\na,"Mass, large",CC0,\nb,Cyst,CC0,\n')
    assert [(figure.caption, figure.license) for figure in figures] == [("Mass, large", "CC0"), ("Cyst", "CC0")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", 'image,Authors,journal,year,Copyright holder\na,"Li,\u00a0A; B Ray",Cysts,2020.0,A Society\n'),
        (
            "m.jsonl",
            '{"image": "a", "authors": ["Li, A", "B Ray"], "journal": "Cysts", "year": 2020, '
            '"copyright_holder": "A Society", "title": {"other": "use"}}',
        ),
    ],
)
def test_attribution_columns_fill_source(tmp_path, name, content):
    (figure,) = read_manifest_figures(tmp_path, content, name)
    assert figure.source == Source(authors=("Li, A", "B Ray"), journal="Cysts", year=2020, copyright_holder="A Society")


def test_nfd_file_name_matches_nfc_row(tmp_path):
    write_files(tmp_path, {"e\u0301.png": b"image"})
    assert read_manifest_figures(tmp_path, "image\né.png\n")[0].read() == b"image"
