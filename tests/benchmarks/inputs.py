"""Time n and 10 n TIFF pages and articles, and PDF pages without figures: `python -m tests.benchmarks.inputs`."""

import io
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pypdfium2
import tifffile

from figpoint.inputs import find_figures
from tests.support.files import build_fig_xml, build_jats, build_zip, encode_blank_image, write_files
from tests.support.pdfs import Page, build_pdf, generate_sentences

PAGE_SHAPE = (500, 700, 3)


def build_tiff_input(page_count):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for index in range(page_count):
            writer.write(np.full(PAGE_SHAPE, index % 256, np.uint8), photometric="rgb")
    return {"pages.tif": file.getvalue()}


def build_article_input(article_count):
    files = {}
    for index in range(article_count):
        meta = f'<article-id pub-id-type="doi">10.1/{index}</article-id>'
        files[f"a{index}.xml"] = build_jats(build_fig_xml("fig1"), meta)
        files[f"a{index}.zip"] = build_zip({"fig1.png": encode_blank_image()})
    return files


def measure_cpu_seconds(files):
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "figpoint_workers", "analyze", write_files(Path(directory, "in"), files)]
        start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*command, "--out", f"{directory}/out", "--jobs", "1"], check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def measure_pdf_seconds(page_count):
    """Return the CPU time of figure extraction, and of pdfium's text extraction, for one figure and pages of text."""
    rng, pages = random.Random(0), [Page() for _ in range(page_count)]
    for page in pages:
        for left in (50, 305):
            page.draw_paragraph(left, 60, 240, generate_sentences(rng, 80), bottom=780)
    pages[0] = Page()
    pages[0].draw_image((100, 100, 400, 300))
    pages[0].draw_paragraph(100, 310, 300, "A red rectangle.", label="Figure 1.")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "article.pdf")
        path.write_bytes(build_pdf(*pages))
        start_time = time.process_time()
        assert len(list(find_figures([path]))) == 1
        middle_time = time.process_time()
        assert all(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))
        return np.array([middle_time - start_time, time.process_time() - middle_time])


def main():
    _warm_up, short, long = map(measure_pdf_seconds, (2, 20, 200))
    print(f"a further PDF page of text: {np.divide(*(long - short)):.1f} times pdfium's text extraction")
    for name, build_input, count in (("TIFF pages", build_tiff_input, 20), ("articles", build_article_input, 40)):
        start_up, small, large = (measure_cpu_seconds(build_input(size)) for size in (1, count, 10 * count))
        ratios = f"{large / small:.1f} times; {(large - start_up) / (small - start_up):.1f} less the time for one"
        print(f"{count} {name}: {small:.2f} s; {10 * count}: {large:.2f} s; {ratios}")


if __name__ == "__main__":
    main()
