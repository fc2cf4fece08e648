"""Image formats by their first bytes."""

import re

SIGNATURE_BYTES = 1024

# The keys are Pillow's format names.
_SUPPORTED_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",  # with the header's length, since text may start with "BM"
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "AVIF": rb".{4}ftyp(?:.{4}){0,6}?avi[fs]",
}
_UNSUPPORTED_SIGNATURES = {
    "DICOM": rb".{128}DICM",
    "EPS": rb"%!PS|\xc5\xd0\xd3\xc6",
    "SVG": rb"(?:\xef\xbb\xbf)?\s*+(?:(?><\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)\s*+)*+<svg\b",
    "HEIC": rb".{4}ftyp(?:hei[cmsx]|hev[cx]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "Photoshop": rb"8BPS",
    "EMF": rb"\x01\0\0\0.{36} EMF",
    "WMF": rb"\xd7\xcd\xc6\x9a",
    "Netpbm": rb"P[4-6]\s+(?:#|\d+\s+\d+\s)",
}
SUPPORTED_FORMATS = frozenset(_SUPPORTED_SIGNATURES)


def detect_image_format(data: bytes) -> str | None:
    """Return the name of the image format that `data` starts as, whether or not it is in `SUPPORTED_FORMATS`."""
    head = data[:SIGNATURE_BYTES]
    signatures = _SUPPORTED_SIGNATURES | _UNSUPPORTED_SIGNATURES
    return next((name for name, signature in signatures.items() if re.match(signature, head, re.DOTALL)), None)
