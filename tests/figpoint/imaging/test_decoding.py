import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from figpoint import FigureError, limits
from figpoint.imaging import decoding
from tests.support.files import UNSUPPORTED_IMAGES, build_tiff, encode_blank_image, encode_image


@pytest.fixture
def figure():
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16], pixels[16:32, :32], pixels[32:, 32:] = 255, (200, 30, 30), (30, 30, 200)
    return pixels


def compute_difference(decoded, pixels):
    return np.abs(decoded.pixels.astype(int) - pixels).mean()


def get_failure_reason(data, page=1):
    with pytest.raises(FigureError) as caught:
        decoding.decode_image(data, page)
    return caught.value.reason


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True, "quality": 95}),
        ("JPEG", "CMYK", {"quality": 95}),
        ("PNG", "P", {}),
        ("PNG", "RGBA", {}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("TIFF", "CMYK", {}),
        ("WEBP", "RGB", {"lossless": True}),
        ("GIF", "P", {}),
        ("BMP", "RGB", {}),
        ("JPEG2000", "RGB", {}),
    ],
)
def test_every_format_decodes_to_same_pixels(figure, format, mode, options):
    image = Image.fromarray(figure).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert compute_difference(decoding.decode_image(encode_image(image, format, **options)), figure) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation_is_applied(figure, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    decoded = decoding.decode_image(encode_image(Image.fromarray(np.rot90(figure)), format, exif=exif))
    assert (decoded.width, decoded.height) == (64, 48)
    assert compute_difference(decoded, figure) < 8


def test_transparency_is_composited_over_white():
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 128]]], np.uint8))
    assert decoding.decode_image(encode_image(image, "PNG")).pixels[0, :, 0].tolist() == [255, 0, 127]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jp2"])
@pytest.mark.parametrize("colour", [False, True])
def test_twelve_bit_data_in_sixteen_bits_is_stretched(figure, suffix, colour):
    expected = figure if colour else figure[..., :1].repeat(3, axis=2)
    deep = (expected[..., ::-1] if colour else expected[..., 0]).astype(np.uint16) * 16
    data = cv2.imencode(suffix, deep, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (suffix == ".jp2"))[1]
    assert compute_difference(decoding.decode_image(data.tobytes()), expected) < 2


def test_deep_min_is_white_tiff_is_inverted():
    file = io.BytesIO()
    tifffile.imwrite(file, np.array([[0, 4000]], np.uint16), photometric="miniswhite")
    assert decoding.decode_image(file.getvalue()).pixels[0, :, 0].tolist() == [255, 0]


def test_each_tiff_page_is_counted_and_decoded():
    data = build_tiff("red", "lime", "blue")
    assert decoding.count_pages(data) == 3
    assert decoding.decode_image(data, 3).pixels[0, 0].tolist() == [0, 0, 255]
    assert get_failure_reason(data, 4) == "bad_image"


def test_thumbnail_is_not_a_page(figure):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(figure[::4, ::4], subfiletype=1)
        writer.write(figure)
    assert decoding.count_pages(file.getvalue()) == 1
    assert decoding.decode_image(file.getvalue()).width == 64


def test_pages_over_limit_end_as_one_failure(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    data = build_tiff(*["red"] * 6)
    assert decoding.count_pages(data) == 3
    assert get_failure_reason(data, 3) == "too_many_pages"


def test_large_figure_is_reduced_by_integer_factor():
    decoded = decoding.decode_image(encode_blank_image(size=(6300, 90)))
    assert (decoded.width, decoded.height, decoded.pixels.shape, decoded.scale) == (6300, 90, (30, 2100, 3), 3)


@pytest.mark.parametrize("mode", ["RGBA", "P", "1"])
def test_reduction_averages_full_image(mode):
    noise = np.random.default_rng(0).integers(0, 256, (3101, 9, 4), np.uint8)
    data = encode_image(Image.fromarray(noise).convert(mode), "PNG")
    full = Image.fromarray(decoding.decode_image(data, max_side=None).pixels)
    assert np.array_equal(decoding.decode_image(data).pixels, full.reduce(2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [11_000, 100_000])
def test_too_many_pixels_are_rejected_from_header(side):
    png = encode_blank_image()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    assert get_failure_reason(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]) == "too_many_pixels"


@pytest.mark.parametrize(
    "data", [b"", b"<html>Not found</html>", encode_blank_image(size=(400, 400), format="JPEG")[:-900]]
)
def test_truncated_or_foreign_file_is_bad_image(data):
    assert get_failure_reason(data) == "bad_image"
    assert decoding.count_pages(data) == 1


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "TIFF", "WEBP", "GIF"]), st.integers(0, 200), st.binary(min_size=1, max_size=2))
def test_damaged_file_gives_pixels_or_figure_error(format, offset, replacement):
    data = encode_blank_image(format=format)
    try:
        pixels = decoding.decode_image(data[:offset] + replacement + data[offset + len(replacement) :]).pixels
    except FigureError as error:
        assert error.reason in ("bad_image", "too_many_pixels")
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels / 255,
        lambda pixels: pixels.astype(np.uint16) * 16,
        lambda pixels: pixels.astype(np.int64) - 1000,
        lambda pixels: np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]),
        lambda pixels: np.dstack([pixels / 255, np.ones(pixels.shape[:2])]),
        np.asfortranarray,
    ],
)
def test_arrays_of_any_depth_give_same_pixels(figure, convert):
    assert np.array_equal(decoding.convert_array(convert(figure)).pixels, figure)


def test_nan_in_array_is_black():
    assert decoding.convert_array(np.array([[np.nan, 5.0, 10.0]])).pixels[0, :, 0].tolist() == [0, 0, 255]


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((3, 20, 20)), np.zeros((0, 5)), np.array([["a"]])])
def test_array_with_invalid_shape_or_type_is_rejected(array):
    with pytest.raises(FigureError, match="The array"):
        decoding.convert_array(array)


def test_every_sample_format_decodes(shared_data):
    for path in (shared_data / "formats").iterdir():
        data = path.read_bytes()
        assert all(decoding.decode_image(data, page + 1).pixels.size for page in range(decoding.count_pages(data))), (
            path.name
        )


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("layout", ["planar", "float", "cmyk_alpha", "rgb_alpha", "rotated"])
def test_unusual_tiff_layouts_decode_to_same_pixels(figure, layout, compression):
    opaque, deep = np.full(figure.shape[:2], 255, np.uint8), figure.astype(np.uint16) * 16
    samples, options = {
        "planar": (np.moveaxis(deep, 2, 0), {"planarconfig": "separate"}),
        "float": ((figure / 255).astype(np.float32), {}),
        "cmyk_alpha": (np.dstack([255 - figure, ~opaque, opaque]), {"photometric": "separated", "extrasamples": [2]}),
        "rgb_alpha": (np.dstack([deep, opaque.astype(np.uint16) * 257]), {"extrasamples": [2]}),
        "rotated": (np.rot90(deep), {"extratags": [(274, "H", 1, 6, True)]}),
    }[layout]
    data = encode_tiff(samples, compression=compression, **({"photometric": "rgb"} | options))
    assert np.array_equal(decoding.decode_image(data).pixels, figure)


def test_transparent_cmyk_is_white():
    data = encode_tiff(np.full((9, 8, 5), (255, 0, 0, 0, 0), np.uint8), photometric="separated", extrasamples=[2])
    assert decoding.decode_image(data).pixels.min() == 255


def test_saturated_pixel_does_not_darken_twelve_bit_image(figure):
    samples = figure[..., 0].astype(np.uint16) * 16
    samples[0, 0] = 65535
    assert np.array_equal(decoding.decode_image(encode_tiff(samples)).pixels[..., 0], figure[..., 0])


def test_truncated_tiff_has_one_failing_page_for_those_lost():
    data = build_tiff("red", "lime", "blue")
    data = data[: tifffile.TiffFile(io.BytesIO(data)).pages[2].offset]
    assert (decoding.count_pages(data), get_failure_reason(data, 3)) == (3, "bad_image")
    assert decoding.decode_image(data, 2).pixels[0, 0].tolist() == [0, 255, 0]


@given(st.lists(st.integers(1, 4), max_size=8))
def test_one_decoder_gives_pages_of_mixed_layouts_in_any_order(pages):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.full((5, 9, 5), (0, 255, 255, 0, 255), np.uint8), photometric="separated", extrasamples=[2])
        writer.write(np.full((5, 8), 7, np.uint8), compression="lzw")
        writer.write(np.full((5, 7), 900, np.uint16))
        writer.write(np.full((5, 6, 3), (1, 2, 3), np.uint8), photometric="rgb")
    expected = {1: (9, [255, 0, 0]), 2: (8, [7, 7, 7]), 3: (7, [255, 255, 255]), 4: (6, [1, 2, 3])}
    decoder = decoding.ImageDecoder(file.getvalue())
    for page in pages:
        decoded = decoder.decode_page(page)
        assert (decoded.width, decoded.pixels[0, 0].tolist()) == expected[page]


def test_png_with_large_compressed_metadata_decodes(figure):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_itxt("XML:com.adobe.xmp", "x" * 2**21, zip=True)
    data = encode_image(Image.fromarray(figure), "PNG", pnginfo=metadata)
    assert np.array_equal(decoding.decode_image(data).pixels, figure)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["PNG", "WEBP", "JPEG"])
def test_damaged_exif_is_ignored(figure, format):
    data = encode_image(Image.fromarray(figure), format, exif=b"Exif\0\0not a TIFF header")
    assert compute_difference(decoding.decode_image(data), figure) < 8


def test_avif_decodes(figure):
    assert compute_difference(decoding.decode_image(encode_image(Image.fromarray(figure), "AVIF")), figure) < 8


@pytest.mark.parametrize("name", UNSUPPORTED_IMAGES)
def test_unsupported_format_is_named(name):
    with pytest.raises(FigureError, match=f"format is {name},"):
        decoding.decode_image(UNSUPPORTED_IMAGES[name])


def test_import_changes_no_pillow_setting():
    script = (
        "from PIL import Image, ImageFile, PngImagePlugin\n"
        "def get_settings():\n"
        "    return Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK\n"
        "before = get_settings()\n"
        "import figpoint.imaging.decoding\n"
        "print(get_settings() == before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
