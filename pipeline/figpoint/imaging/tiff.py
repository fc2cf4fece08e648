"""A TIFF's pages, and the sample layouts that Pillow does not decode in full."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC, TiffFile, TiffPage

from figpoint.imaging.samples import scale_alpha, stretch_samples

MAX_SAMPLES_PER_PIXEL = 8

_COLOUR_CHANNEL_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def iterate_pages(file: IO[bytes]) -> Iterator[TiffPage]:
    """Yield the directories that are not thumbnails or masks, or the first if all are.

    Raises:
        ValueError: The chain of directories is broken after the last page yielded.
    """
    tiff = TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
    has_page = False
    for directory in tiff.pages:
        if isinstance(directory, TiffPage) and not directory.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK):
            has_page = True
            yield directory
    if not has_page:
        yield tiff.pages.first
    # tifffile only logs a bad offset to the next directory, which would drop a truncated file's pages.
    file.seek(tiff.pages.next_page_offset or 0)
    if any(file.read(tiff.tiff.offsetsize)):
        raise ValueError("the TIFF is truncated or its next directory is damaged")


def has_deep_samples(page: TiffPage) -> bool:
    """Return whether the page has more than 8 bits a sample, of which Pillow would keep only the high byte."""
    return page.photometric in _COLOUR_CHANNEL_COUNTS and page.dtype is not None and page.dtype.itemsize > 1


def decode_samples(page: TiffPage) -> Image.Image:
    """Decode a grey, RGB or CMYK page of any depth to 8 bits over white, with its orientation and ICC profile."""
    channel_count = _COLOUR_CHANNEL_COUNTS.get(page.photometric)
    if not channel_count or not channel_count <= page.samplesperpixel <= MAX_SAMPLES_PER_PIXEL or page.imagedepth > 1:
        raise ValueError(
            f"a TIFF with photometric interpretation {page.photometric}, {page.samplesperpixel} samples a pixel and "
            f"depth {page.imagedepth} is not supported"
        )
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples), one of them 1
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
    colour = _scale_to_bytes(samples[..., :channel_count], is_cmyk)
    zero_is_white = is_cmyk or page.photometric == PHOTOMETRIC.MINISWHITE
    for index, meaning in enumerate(page.extrasamples, channel_count):
        if meaning != EXTRASAMPLE.UNSPECIFIED:
            colour = _composite_over_white(colour, scale_alpha(samples[..., index]), meaning, zero_is_white)
            break
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = 255 - colour
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[channel_count]
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), colour.tobytes())
    image.info["icc_profile"] = page.iccprofile
    image.getexif()[Tag.Orientation] = int(page.tags.valueof(Tag.Orientation, 1))
    return image


def _scale_to_bytes(samples: NDArray[Any], is_cmyk: bool) -> NDArray[Any]:
    """Amounts of ink are absolute, so they are not stretched."""
    if samples.dtype == np.uint8:
        return samples
    if is_cmyk and samples.dtype == np.uint16:
        return (samples >> 8).astype(np.uint8)
    return stretch_samples(samples).reshape(samples.shape)


def _composite_over_white(colour: NDArray[Any], alpha: NDArray[Any], meaning: int, zero_is_white: bool) -> NDArray[Any]:
    alpha = alpha[..., None].astype(np.uint16)
    premultiplied = colour if meaning == EXTRASAMPLE.ASSOCALPHA else (colour * alpha + 127) // 255
    composite: NDArray[Any] = premultiplied + (0 if zero_is_white else 255 - alpha)
    return composite.clip(max=255).astype(np.uint8)
