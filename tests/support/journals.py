"""Seeded journal articles in the page layouts that publishers use, with the true caption and box of each figure."""

import random
from dataclasses import dataclass

from tests.support.pdfs import WORDS, Page, build_pdf, generate_sentences, measure_text

LABELS = ("Figure {}.", "Fig. {}", "FIGURE {}", "F I G U R E {}", "Fig {}.", "Figure {}:", "Fig. {} |", "FIG. {}.")
CAPTION_LAYOUTS = ("below", "above", "beside", "boxed", "tinted", "two_columns", "own_paragraph", "title_above")
GUTTER = 18


@dataclass
class TrueFigure:
    page: int
    box: tuple
    caption: str


class Article:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.width, self.height = rng.choice([(595, 842), (612, 792), (540, 720)])
        self.margin = rng.randint(38, 62)
        self.column_count = rng.choice([1, 2, 2, 2, 3])
        self.body_size = rng.choice([9.5, 10, 11])
        self.caption_font, self.caption_size = rng.choice(["Times-Roman", "Helvetica"]), rng.choice([7.5, 8, 8.5])
        self.caption_pitch = rng.choice([1.15, 1.25, 1.5])
        self.label, self.caption_layout = rng.choice(LABELS), rng.choice(CAPTION_LAYOUTS)
        self.has_final_stop = self.caption_layout == "title_above" or rng.random() < 0.7
        self.float_gap = rng.randint(15, 28)
        self.pages, self.figures, self.table_count = [], [], 0
        for index in range(4):
            self.add_page(has_floats=index > 0)
        self.pdf = build_pdf(*self.pages)

    def add_page(self, has_floats):
        rng, left, right = self.rng, self.margin, self.width - self.margin
        self.pages.append(page := Page(self.width, self.height))
        page.draw_text(left, 30, "Journal of Generated Layouts 2031, volume 12", "Helvetica", 7)
        page.draw_image((right - 60, 22, right, 40), (0, 90, 0))
        page.draw_line((left, 44), (right, 44))
        page.draw_text(self.width / 2, self.height - 34, str(len(self.pages)), size=8)
        top, bottom = 58, self.height - 55
        if has_floats and rng.random() < 0.6:
            top = self.draw_floats(left, top, right, rng.choice([1, 1, 2]), 130)
        column_width = (right - left + GUTTER) / self.column_count - GUTTER
        for column in range(self.column_count):
            x, y = left + column * (column_width + GUTTER), top
            if has_floats and top < 330 and rng.random() < 0.6:
                if rng.random() < 0.5:
                    y = self.draw_body(x, y, column_width, y + rng.randint(40, 80)) + self.float_gap
                y = self.draw_floats(x, y, x + column_width, 2 if y < 100 and column_width > 200 else 1, 120)
            self.draw_body(x, y, column_width, bottom)

    def draw_body(self, left, top, width, bottom):
        rng, page, size = self.rng, self.pages[-1], self.body_size
        while top + 3 * size < bottom:
            if rng.random() < 0.3 and top + 6 * size < bottom:
                page.draw_text(left, top, " ".join(rng.choices(WORDS, k=2)).title(), "Helvetica-Bold", size + 1)
                top += 1.7 * size
            opening = rng.choice(["", "Figure 1 shows that", "Fig. 1 is typical."]) if self.figures else ""
            text = f"{opening} {generate_sentences(rng, rng.randint(3, 7))}"
            top = page.draw_paragraph(left, top, width, text, size=size, bottom=bottom) + 0.6 * size
        return top

    def draw_floats(self, left, top, right, count, max_height):
        for _ in range(count):
            draw = self.draw_table if self.rng.random() < 0.25 else self.draw_figure
            top = draw(left, top, right, self.rng.randint(90, max_height)) + self.float_gap
        return top

    def draw_caption(self, left, top, width, text, label=""):
        return self.pages[-1].draw_paragraph(
            left, top, width, text, self.caption_font, self.caption_size, pitch=self.caption_pitch, label=label
        )

    def draw_table(self, left, top, right, height):
        rng, page = self.rng, self.pages[-1]
        self.table_count += 1
        top = self.draw_caption(left, top, right - left, generate_sentences(rng, 1), f"Table {self.table_count}.") + 5
        style = rng.choice(["rules", "stripes", "plain"])
        for row in range(row_count := height // 14):
            if style == "stripes" and row % 2 == 0:
                page.draw_rectangle((left, top, right, top + 14), 0.9)
            if style == "rules" and row < 2:
                page.draw_line((left, top), (right, top))
            for column in range(4):
                text = str(rng.randint(1, 999)) if column and row else rng.choice(WORDS)
                page.draw_text(left + 2 + column * (right - left) / 4, top + 3, text, "Helvetica", 7.5)
            top += 14
        if style == "rules" and row_count:
            page.draw_line((left, top), (right, top))
        return self.draw_caption(left, top + 4, right - left, generate_sentences(rng, 1)) if rng.random() < 0.5 else top

    def draw_figure(self, left, top, right, height):
        rng, page, width = self.rng, self.pages[-1], right - left
        label, layout = self.label.format(len(self.figures) + 1), self.caption_layout
        title, legend = generate_sentences(rng, 1), generate_sentences(rng, rng.randint(1, 2 if width < 300 else 4))
        legend = legend if self.has_final_stop else legend[:-1]
        text = f"{title} {legend}"
        if width < 400 and layout in ("beside", "two_columns"):
            layout = "below"
        if layout in ("above", "title_above"):
            bottom = self.draw_caption(left, top, width, text if layout == "above" else title, label) + 7
            box = self.draw_artwork(left, bottom, right, bottom + height)
            bottom = box[3] if layout == "above" else self.draw_caption(left, box[3] + 8, width, legend)
        elif layout == "beside":
            is_left = rng.random() < 0.5
            box = self.draw_artwork(left + 150 * is_left, top, right - 150 * (not is_left), top + height)
            bottom = max(box[3], self.draw_caption(left if is_left else right - 135, top, 135, text, label))
        else:
            padding = 6 if layout in ("boxed", "tinted") else 0
            box = self.draw_artwork(left + padding, top + padding, right - padding, top + height)
            y = box[3] + rng.randint(6, 14)
            if layout == "two_columns":
                words, half = text.split(), (width - GUTTER) / 2
                middle = len(words) // 2
                bottom = max(
                    self.draw_caption(left, y, half, " ".join(words[:middle]), label),
                    self.draw_caption(right - half, y, half, " ".join(words[middle:])),
                )
            elif layout == "own_paragraph":
                page.draw_text(left, y, label, "Helvetica-Bold", self.caption_size + 1)
                bottom = self.draw_caption(left, y + rng.randint(12, 22), width, text)
            else:
                bottom = self.draw_caption(left + padding, y, width - 2 * padding, text, label) + padding
            if layout == "tinted":
                page.draw_rectangle((left, y - 4, right, bottom), 0.92)
                page.operators.insert(0, page.operators.pop())
            elif layout == "boxed":
                corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
                for index in range(4):
                    page.draw_line(corners[index - 1], corners[index])
        self.figures.append(TrueFigure(len(self.pages), box, text))
        return bottom

    def draw_artwork(self, left, top, right, bottom):
        """Draw centred artwork with the given height, and return its box."""
        rng, page = self.rng, self.pages[-1]
        inset = (right - left) * rng.choice([0, 0, 0.08, 0.15])
        left, right = left + inset, right - inset
        kind = rng.choice(["image", "clipped", "tiles", "panels", "chart", "flowchart"])
        if kind == "image":
            page.draw_image((left, top, right, bottom))
        elif kind == "clipped":
            page.draw_image((left - 40, top - 60, right + 40, bottom + 90), clip=(left, top, right, bottom))
        elif kind == "tiles":
            step = (bottom - top) / 50
            for index in range(50):
                page.draw_image((left, top + index * step, right, top + (index + 1) * step))
        elif kind == "panels":
            gap, middle = rng.randint(3, 30), (left + right) / 2
            for letter, x0, x1 in ("A", left, middle - gap / 2), ("B", middle + gap / 2, right):
                page.draw_text(x0, top, letter, "Helvetica-Bold", 11)
                page.draw_image((x0, top + 14, x1, bottom), (0, 0, 255))
        elif kind == "chart":
            x0, x1, y1 = left + 18, right - 50, bottom - 24
            page.draw_line((x0, top), (x0, y1))
            page.draw_line((x0, y1), (x1, y1))
            page.draw_line(*((x0 + (x1 - x0) * index / 8, rng.uniform(top + 5, y1 - 5)) for index in range(9)))
            for index in range(4):
                page.draw_text(left, top + index * (y1 - top - 7) / 3, str(300 - 100 * index), "Helvetica", 7)
                page.draw_text(x0 + index * (x1 - x0) / 3, y1 + 4, str(5 * index), "Helvetica", 7)
            page.draw_text((x0 + x1) / 2 - 20, bottom - 8, "Time (days)", "Helvetica", 8)
            for index, name in enumerate(["Treated", "Control"]):
                page.draw_text(right - measure_text(name, "Helvetica", 7), top + 10 + 10 * index, name, "Helvetica", 7)
        else:
            middle = (top + bottom) / 2
            for y0, y1 in (top, middle - 8), (middle + 8, bottom):
                page.draw_rectangle((left, y0, right, y1))
                text = generate_sentences(rng, 1)
                page.draw_paragraph(left + 4, y0 + 4, right - left - 8, text, "Helvetica", 7, bottom=y1)
            page.draw_line(((left + right) / 2, middle - 8), ((left + right) / 2, middle + 8))
        return left, top, right, bottom
