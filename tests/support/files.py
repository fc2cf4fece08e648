"""Small image files, articles and archives, made in memory."""

import io
import tarfile
import zipfile

from PIL import Image

UNSUPPORTED_IMAGES = {
    "EPS": b"%!PS-Adobe-3.0 EPSF-3.0\n",
    "SVG": b'<?xml version="1.0"?>\n<!-- A drawing -->\n<svg xmlns="http://www.w3.org/2000/svg"/>',
    "DICOM": bytes(128) + b"DICM",
    "HEIC": bytes([0, 0, 0, 24]) + b"ftypheic" + bytes(4) + b"mif1heic",
}


def encode_blank_image(colour="red", size=(40, 30), format="PNG", **options):
    return encode_image(Image.new("RGB", size, colour), format, **options)


def encode_image(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def build_tiff(*colours):
    first, *rest = (Image.new("RGB", (40, 30), colour) for colour in colours)
    return encode_image(first, "TIFF", save_all=True, append_images=rest)


def build_fig_xml(href="f1", id="f1", content="<label>Figure 1.</label><caption><p>A cyst.</p></caption>"):
    return f'<fig id="{id}">{content}<graphic xlink:href="{href}"/></fig>'


def build_jats(body=None, meta='<article-id pub-id-type="doi">10.1/x</article-id>', prolog=""):
    return (
        f'{prolog}<article xmlns:xlink="http://www.w3.org/1999/xlink"><front><article-meta>{meta}</article-meta>'
        f"</front><body>{build_fig_xml() if body is None else body}</body></article>"
    ).encode()


def build_zip(files, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def build_tar(files, links=None):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
        for name, target in (links or {}).items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, target
            archive.addfile(info)
    return file.getvalue()


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return str(directory)
