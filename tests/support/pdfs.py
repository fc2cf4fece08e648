"""A minimal PDF writer. Coordinates are points from the top left corner of the page."""

import re
from functools import cache
from pathlib import Path

import matplotlib

FONTS = {"Times-Roman": "R", "Times-Bold": "B", "Helvetica": "H", "Helvetica-Bold": "HB"}
WORDS = [
    "tissue",
    "cells",
    "were",
    "stained",
    "with",
    "marker",
    "and",
    "the",
    "signal",
    "increased",
    "in",
    "treated",
    "samples",
    "after",
    "several",
    "days",
    "while",
    "control",
    "sections",
    "showed",
    "little",
    "change",
    "near",
    "vessel",
    "wall",
    "under",
    "standard",
    "imaging",
    "conditions",
]


@cache
def load_glyph_widths(font):
    metrics = Path(matplotlib.get_data_path(), "fonts/pdfcorefonts", f"{font}.afm").read_text()
    return {chr(int(code)): int(width) / 1000 for code, width in re.findall(r"^C (\d+) ; WX (\d+)", metrics, re.M)}


def measure_text(text, font, size):
    return size * sum(load_glyph_widths(font).get(character, 0.5) for character in text)


def generate_sentences(rng, count):
    return " ".join(" ".join(rng.choices(WORDS, k=rng.randint(7, 14))).capitalize() + "." for _ in range(count))


class Page:
    def __init__(self, width=595, height=842):
        self.width, self.height, self.operators = width, height, []

    def draw_text(self, left, top, text, font="Times-Roman", size=10, *, render_mode=0):
        """Draw one line and return its right edge."""
        escaped = re.sub(r"([()\\])", r"\\\1", text)
        baseline = self.height - top - 0.78 * size
        self.operators.append(f"BT {render_mode} Tr /{FONTS[font]} {size} Tf {left} {baseline} Td ({escaped}) Tj ET")
        return left + measure_text(text, font, size)

    def draw_paragraph(self, left, top, width, text, font="Times-Roman", size=10, *, pitch=1.2, label="", bottom=9999):
        """Wrap `text` after a bold `label`, stopping at `bottom`, and return the last line's bottom edge."""
        x = self.draw_text(left, top, label, font.removesuffix("-Roman") + "-Bold", size) + size / 2 if label else left
        words = text.split()
        while words and top + size <= bottom:
            line = words.pop(0)
            while words and x + measure_text(f"{line} {words[0]}", font, size) <= left + width:
                line += " " + words.pop(0)
            self.draw_text(x, top, line, font, size)
            x, top = left, top + pitch * size
        return top - (pitch - 1) * size

    def draw_image(self, box, rgb=(255, 0, 0), clip=None):
        left, top, right, bottom = box
        clipping = f"{self._format_rectangle(clip)} W n" if clip else ""
        self.operators.append(
            f"q {clipping} {right - left} 0 0 {bottom - top} {left} {self.height - bottom} cm "
            f"BI /W 2 /H 2 /CS /RGB /BPC 8 /F /AHx ID {bytes(rgb).hex() * 4}> EI Q"
        )

    def draw_rectangle(self, box, grey=None):
        """Fill `box` with `grey`, from 0 to 1, or else stroke it."""
        rectangle = self._format_rectangle(box)
        self.operators.append(f"q 0.5 w {rectangle} S Q" if grey is None else f"q {grey} g {rectangle} f Q")

    def draw_line(self, *points):
        path = " ".join(f"{x} {self.height - y} {'l' if index else 'm'}" for index, (x, y) in enumerate(points))
        self.operators.append(f"q 0.5 w {path} S Q")

    def rotate_content(self):
        """Rotate what is drawn so far anticlockwise, which exchanges the page's width and height."""
        self.operators = [f"q 0 1 -1 0 {self.height} 0 cm", *self.operators, "Q"]
        self.width, self.height = self.height, self.width

    def _format_rectangle(self, box):
        return f"{box[0]} {self.height - box[3]} {box[2] - box[0]} {box[3] - box[1]} re"


def build_pdf(*pages, rotation=0, **properties):
    """Return a PDF of `pages`, with `properties` as its information dictionary."""
    fonts = " ".join(
        f"/{name} <</Type/Font/Subtype/Type1/BaseFont/{font}/Encoding/WinAnsiEncoding>>" for font, name in FONTS.items()
    )
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/Rotate {rotation}/Resources<</Font<<{fonts}>>>>>>",
        f"<<{''.join(f'/{key}({value})' for key, value in properties.items())}>>",
    ]
    for page in pages:
        stream = "\n".join(page.operators)
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {page.width} {page.height}]/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    body, table = "%PDF-1.7\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + trailer).encode("cp1252")
