"""Image files and arrays to RGB pixels as displayed: upright, over white, 8 bits a channel."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from figpoint import limits
from figpoint.errors import FigureError
from figpoint.imaging.arrays import Pixels
from figpoint.imaging.samples import convert_samples, stretch_samples
from figpoint.imaging.signatures import SIGNATURE_BYTES, SUPPORTED_FORMATS, detect_image_format

if TYPE_CHECKING:
    from tifffile import TiffPage

WORKING_SIDE = 3000  # pixels; a larger figure is reduced by an integer factor
BAND_ROWS = 128  # rows of the reduced image that are computed at a time

# Importing a plugin by name keeps Pillow from loading all its others.
_PILLOW_PLUGINS = {"TIFF": "Tiff", "WEBP": "WebP", "JPEG2000": "Jpeg2K", "AVIF": "Avif"}
_JPEG_2000_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG_2000_DEPTH_OFFSET = 42  # from the codestream's start to its first channel's bit depth minus 1
_PNG_SIGNATURE_BYTES = 8
_PNG_DEPTH_OFFSET = 24
_PNG_METADATA_CHUNKS = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class DecodedImage:
    """The RGB `pixels`, possibly reduced, of a figure that is displayed at `width` by `height`."""

    pixels: Pixels
    width: int
    height: int

    @property
    def scale(self) -> float:
        """Displayed pixels per decoded pixel."""
        return max(self.width, self.height) / int(max(self.pixels.shape[:2]))


class _SharedBytesIO(io.BytesIO):
    """Pillow asks for a file's buffer, for which `BytesIO` would copy all of it."""

    def getbuffer(self) -> memoryview:
        return memoryview(self.getvalue())


class ImageDecoder:
    """Decodes the pages of one image file, parsing a TIFF's directories only once. It is not thread-safe."""

    def __init__(self, data: bytes) -> None:
        limits.check_limit(limits.MAX_IMAGE_BYTES, len(data), reason="image_too_large", unit="bytes")
        self._data = data
        self._format = detect_image_format(data)
        self._parsed_pages: list[TiffPage] = []
        self._pillow_tiff: Image.Image | None = None

    def decode_page(self, page: int = 1, *, max_side: int | None = WORKING_SIDE) -> DecodedImage:
        """Decode one page. The arguments and errors are those of `decode_image`."""
        if page > limits.MAX_PAGES:
            raise FigureError("too_many_pages", f"Only the first {limits.MAX_PAGES} pages of an image are read.")
        if self._format not in SUPPORTED_FORMATS:
            raise FigureError("bad_image", _describe_unsupported_file(self._data, self._format))
        with _translate_decoder_errors(self._format):
            if self._format == "TIFF":
                return _normalize_image(self._load_tiff_page(page), max_side)
            if page > 1:
                raise FigureError("bad_image", f"The image has no page {page}.")
            try:
                return _decode_single_page(self._data, self._format, max_side)
            except ValueError:  # Pillow's limits on a PNG's metadata are global settings
                if self._format != "PNG":
                    raise
                return _decode_single_page(_strip_png_metadata(self._data), self._format, max_side)

    @cached_property
    def _remaining_pages(self) -> Iterator[TiffPage]:
        from figpoint.imaging import tiff

        return tiff.iterate_pages(io.BytesIO(self._data))

    def _load_tiff_page(self, page: int) -> Image.Image:
        from figpoint.imaging import tiff

        self._parsed_pages += islice(self._remaining_pages, max(0, page - len(self._parsed_pages)))
        if page > len(self._parsed_pages):
            raise FigureError("bad_image", f"The image has no page {page}.")
        tiff_page = self._parsed_pages[page - 1]
        _check_pixel_count(tiff_page.imagewidth, tiff_page.imagelength)
        _check_pixel_count(tiff_page.tilewidth, tiff_page.tilelength)
        if not tiff.has_deep_samples(tiff_page):
            image, self._pillow_tiff = self._pillow_tiff, None  # one that has raised is not used again
            with suppress(UnidentifiedImageError, SyntaxError):  # a sample layout for which Pillow has no mode
                image = image or _open_image(self._data, "TIFF")
                image.seek(tiff_page.index)
                image.load()
                self._pillow_tiff = image
                return image
        return tiff.decode_samples(tiff_page)


def decode_image(data: bytes, page: int = 1, *, max_side: int | None = WORKING_SIDE) -> DecodedImage:
    """Decode one page of an image file.

    Args:
        data: The file's content, from which its format is detected.
        page: The page of a TIFF, from 1.
        max_side: The longest side of the decoded pixels, reached by an integer factor. None keeps every pixel.

    Raises:
        FigureError: The file is damaged, has an unsupported format, lacks the page or exceeds a limit.
    """
    return ImageDecoder(data).decode_page(page, max_side=max_side)


def count_pages(data: bytes | IO[bytes]) -> int:
    """Return the number of pages to decode, at most `MAX_PAGES` + 1.

    Only a TIFF has several. It never raises: an unreadable page is counted, and fails when it is decoded.
    """
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    page_count = 0
    try:
        if detect_image_format(file.read(SIGNATURE_BYTES)) != "TIFF":
            return 1
        from figpoint.imaging import tiff

        file.seek(0)
        for _ in islice(tiff.iterate_pages(file), limits.MAX_PAGES + 1):
            page_count += 1
    except Exception:
        return page_count + 1
    return page_count


def convert_array(array: NDArray[Any]) -> DecodedImage:
    """Convert a (height, width) or (height, width, 1..4) array of grey, RGB or RGBA values.

    Floats within 0..1 span black to white. Other arrays that are not uint8 are stretched from the range in use.
    """
    channel_count = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channel_count > 4 or not array.size:
        shapes = "(height, width), (height, width, 3) or (height, width, 4)"
        raise FigureError("bad_image", f"The array's shape is {array.shape}; a figure's is {shapes}.")
    if array.dtype.kind not in "buif":
        raise FigureError("bad_image", f"The array holds {array.dtype}, not numbers.")
    _check_pixel_count(array.shape[1], array.shape[0])
    return _normalize_image(convert_samples(array), WORKING_SIDE)


def convert_pillow_image(image: Image.Image, *, max_side: int | None = WORKING_SIDE) -> DecodedImage:
    """Convert a Pillow image of any mode. `max_side` is as in `decode_image`."""
    _check_pixel_count(*image.size)
    return _normalize_image(image, max_side)


def _check_pixel_count(width: int, height: int) -> None:
    limits.check_limit(limits.MAX_PIXELS, width * height, reason="too_many_pixels", unit="pixels")


def _describe_unsupported_file(data: bytes, format_name: str | None) -> str:
    if not data:
        return "The file is empty."
    if format_name := format_name or ("PDF" if data.startswith(b"%PDF-") else None):
        return f"The file's format is {format_name}, which is not supported as an image. Convert it to PNG or TIFF."
    return "The file is not a readable JPEG, PNG, TIFF, WebP, AVIF, GIF, BMP or JPEG 2000 image."


@contextmanager
def _translate_decoder_errors(format_name: str) -> Iterator[None]:
    try:
        # Pillow's warning threshold is below `MAX_PIXELS`, which is checked before decoding.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            yield
    except FigureError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise FigureError(
            "too_many_pixels", f"The figure exceeds the limit of {limits.MAX_PIXELS:,} pixels."
        ) from error
    except UnidentifiedImageError as error:
        raise FigureError("bad_image", f"The {format_name} image has a damaged or unsupported header.") from error
    except Exception as error:  # a damaged file can raise nearly anything from inside a decoder
        raise FigureError("bad_image", f"The {format_name} image cannot be read: {error}") from error


def _open_image(data: bytes, format_name: str) -> Image.Image:
    if plugin := _PILLOW_PLUGINS.get(format_name):
        import_module(f"PIL.{plugin}ImagePlugin")
    return Image.open(_SharedBytesIO(data), formats=[format_name])


def _decode_single_page(data: bytes, format_name: str, max_side: int | None) -> DecodedImage:
    image = _open_image(data, format_name)
    _check_pixel_count(*image.size)
    buffer = np.frombuffer(data, np.uint8)
    if _is_plain_image(image, max_side):  # OpenCV decodes the same pixels faster
        pixels = cv2.imdecode(buffer, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is not None:
            return DecodedImage(pixels, *image.size)
    if _has_deep_colour(data, image) and (samples := cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED)) is not None:
        conversion = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        image = convert_samples(cv2.cvtColor(samples, conversion, samples))
    return _normalize_image(image, max_side)


def _is_plain_image(image: Image.Image, max_side: int | None) -> bool:
    needs_reduction = max_side is not None and max(image.size) > max_side
    is_common = image.format in ("JPEG", "WEBP") and image.mode in ("L", "RGB")
    return is_common and not needs_reduction and _get_orientation_transpose(image) is None


def _has_deep_colour(data: bytes, image: Image.Image) -> bool:
    """Return whether Pillow would keep only the high bytes, which are nearly black where 16 bits hold 12."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "JPEG2000":
        return data[data.find(_JPEG_2000_CODESTREAM) + _JPEG_2000_DEPTH_OFFSET] + 1 == 16
    return image.format == "PNG" and data[_PNG_DEPTH_OFFSET] == 16


def _strip_png_metadata(data: bytes) -> bytes:
    stripped = bytearray(data[:_PNG_SIGNATURE_BYTES])
    offset = _PNG_SIGNATURE_BYTES
    while offset + 8 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        end = offset + length + 12  # with the length, the type and the checksum
        if chunk_type not in _PNG_METADATA_CHUNKS:
            stripped += data[offset:end]
        offset = end
    return bytes(stripped)


def _get_orientation_transpose(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # viewers ignore damaged EXIF data, which can raise nearly anything
        return _ORIENTATION_TRANSPOSES.get(image.getexif().get(Tag.Orientation, 1))
    return None


def _normalize_image(image: Image.Image, max_side: int | None) -> DecodedImage:
    image.load()
    transpose = _get_orientation_transpose(image)
    if transpose is not None:
        image = image.transpose(transpose)
    width, height = image.size
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _convert_deep_grey(image)
    factor = math.ceil(max(width, height) / max_side) if max_side else 1
    image = _remove_transparency(image) if factor == 1 else _reduce_image(image, factor)
    if image.mode == "CMYK" and profile:
        image = _convert_cmyk(image, profile)
    if image.mode == "L":
        return DecodedImage(cv2.cvtColor(np.asarray(image), cv2.COLOR_GRAY2RGB), width, height)
    return DecodedImage(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), width, height)


def _convert_deep_grey(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    grey = stretch_samples(samples)
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _reduce_image(image: Image.Image, factor: int) -> Image.Image:
    """Reduce band by band, so that a palette or transparency never costs a second copy at full size."""
    width, height = image.size
    mode = _remove_transparency(image.crop((0, 0, 1, 1))).mode
    reduced = Image.new(mode, (math.ceil(width / factor), math.ceil(height / factor)))
    for top in range(0, height, BAND_ROWS * factor):
        band = image.crop((0, top, width, min(top + BAND_ROWS * factor, height)))
        reduced.paste(_remove_transparency(band).reduce(factor), (0, top // factor))
    return reduced


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Return the image over white, in mode L, RGB or CMYK."""
    if image.has_transparency_data:
        foreground = image if image.mode == "RGBA" else image.convert("RGBA")
        composite = Image.new("RGB", image.size, "white")
        composite.paste(foreground, mask=foreground)
        return composite
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _convert_cmyk(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert by the ICC `profile`. Pillow's plain formula oversaturates mixed inks."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        converted = ImageCms.profileToProfile(
            image,
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            "RGB",
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
        return converted or image
    return image
