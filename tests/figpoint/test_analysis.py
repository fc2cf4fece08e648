import io
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

import figpoint
from figpoint.inputs import Figure
from tests.support.files import build_tiff, encode_image

EXAMPLE = Path(__file__).parents[2] / "examples" / "cell.jpg"
CAPTION = "A floating cell (arrow)."


@pytest.fixture(scope="module")
def result():
    return figpoint.analyze(EXAMPLE, CAPTION)


def test_the_example_gives_its_arrow_with_a_phrase(result):
    (arrow,) = result.arrows
    assert arrow.tip == pytest.approx((376, 326), abs=8)
    assert arrow.phrase == CAPTION[slice(*arrow.phrase_span)] == "floating cell"
    assert (result.id, result.width, result.height) == (str(EXAMPLE), 550, 660)


@pytest.mark.parametrize(
    "load",
    [
        Path.read_bytes,
        Image.open,
        lambda path: np.asarray(Image.open(path)),
        lambda path: encode_image(Image.open(path), "TIFF"),
    ],
)
def test_bytes_images_and_arrays_give_the_same_result_as_the_path(result, load):
    other = figpoint.analyze(load(EXAMPLE), CAPTION)
    assert (other.panels, other.arrows) == (result.panels, result.arrows)
    assert [replace(region, id=None) for region in other.regions] == [
        replace(region, id=None) for region in result.regions
    ]


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (17, 17)])
@pytest.mark.parametrize("method", ["default", "classic"])
def test_a_degenerate_image_sets_arrows_missing(shape, method):
    result = figpoint.analyze(np.zeros(shape, np.uint8), CAPTION, method)
    assert (result.arrows, result.arrows_missing) == ((), True)


def test_a_figure_keeps_its_id_caption_and_provenance():
    figure = Figure(id="f1", read=EXAMPLE.read_bytes, caption=CAPTION, article="PMC1", license="CC BY 4.0")
    result = figpoint.analyze(figure)
    assert (result.id, result.caption, result.article, result.license_id) == ("f1", CAPTION, "PMC1", "CC-BY-4.0")


def test_a_region_has_its_arrows_phrase_and_an_id_that_depends_on_the_figure(result):
    (region,) = result.regions
    assert region.phrase == "floating cell"
    assert np.linalg.norm(np.frombuffer(region.embedding, np.int8)) == pytest.approx(127, abs=2)
    assert region.id == figpoint.analyze(EXAMPLE, "Another caption.").regions[0].id
    assert region.id != figpoint.analyze(EXAMPLE.read_bytes(), CAPTION).regions[0].id


def test_a_later_page_has_its_own_id(tmp_path):
    (tmp_path / "a.tif").write_bytes(build_tiff("red", "blue"))
    assert figpoint.analyze(tmp_path / "a.tif", page=2).id.endswith("a.tif#page=2")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("nowhere.png",), figpoint.FigureError, "nowhere.png does not exist"),
        ((EXAMPLE.parent,), figpoint.FigureError, "is not a file"),
        (([[0]],), TypeError, "not list"),
        ((EXAMPLE, float("nan")), TypeError, "caption must be text"),
        ((EXAMPLE, None, "best"), ValueError, "'default' or 'classic'"),
        ((EXAMPLE, "x" * 20_001), figpoint.FigureError, "the limit is 20,000"),
    ],
)
def test_wrong_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        figpoint.analyze(*arguments)


def test_a_result_draws_itself_over_its_figure():
    pixels = np.full((60, 80, 3), (10, 120, 60), np.uint8)
    overlay = Image.open(io.BytesIO(figpoint.analyze(pixels)._repr_png_()))
    assert (overlay.size, overlay.getpixel((20, 40))) == ((80, 60), pytest.approx((10, 120, 60), abs=3))
