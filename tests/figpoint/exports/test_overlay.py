import io

import numpy as np
from msgspec.structs import replace
from PIL import Image

from figpoint.exports import notebook, overlay
from figpoint.figure import Figure
from figpoint.readers import InMemoryFile
from tests.support.files import encode_blank_image
from tests.support.results import DONE


def test_overlay_draws_panels_arrows_markers_and_regions():
    image = overlay.draw_overlay(DONE, np.zeros((100, 200, 3), np.uint8))
    expected = [overlay.PANEL_COLOUR, overlay.ARROW_COLOUR, overlay.MARKER_COLOUR, overlay.REGION_COLOUR]
    assert list(map(image.getpixel, [(0, 95), (52, 70), (157, 50), (79, 62)])) == expected


def test_preview_belongs_to_one_result_and_is_not_serialized():
    result = replace(DONE)
    notebook.attach_preview(result, np.full((100, 200, 3), 200, np.uint8))
    assert Image.open(io.BytesIO(result._repr_png_())).getpixel((110, 90)) == (200, 200, 200)
    assert (result.to_json(), DONE.__dict__) == (DONE.to_json(), {})


def test_preview_of_changed_file_is_grey():
    result = replace(DONE)
    notebook.attach_preview(result, Figure(id="a", read=InMemoryFile(encode_blank_image())))
    assert Image.open(io.BytesIO(result._repr_png_())).getpixel((110, 90)) == (overlay.BACKGROUND_GREY,) * 3
