"""Synthetic compound figures, made of real images, real panels and synthetic charts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import Box, Panel, PanelKind
from training.datasets.rows import load_or_compute
from training.panels import charts, images, layouts, sources
from training.panels.label_styles import LabelStyle
from training.panels.sources import LabelledFigure, PanelCrop
from training.panels.text import BLACK, WHITE, WORDS, Sprite, draw_alpha, render_word, sample_figure_font, sample_rgb
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

MIN_CELL_SIZE = 24  # pixels
# Label positions inside a panel: the fraction of the free space that is left of the label, and above it.
INSIDE_POSITIONS = {
    "top left": (0, 0),
    "bottom left": (0, 1),
    "top right": (1, 0),
    "bottom right": (1, 1),
    "bottom": (0.5, 1),
}
# Sampling weights of the label positions and of the layouts.
INSIDE_IMAGE_WEIGHTS = {"top left": 34, "bottom left": 14, "top right": 5, "bottom right": 7, "bottom": 2}
OUTSIDE_IMAGE_WEIGHTS = {"above": 11, "left": 6, "below": 19, "title": 2}
CHART_POSITION_WEIGHTS = {
    "top left": 28,
    "above": 27,
    "left": 22,
    "below": 13,
    "title": 6,
    "top right": 3,
    "bottom left": 2,
}
IMAGE_LAYOUT_WEIGHTS = {"single": 33, "real": 23, "grid": 29, "uneven": 15}
CHART_LAYOUT_WEIGHTS = {"single": 19, "real": 28, "grid": 13, "uneven": 40}


@dataclass(frozen=True)
class SourceDataset:
    """The real images, figures and layouts that synthesis samples from."""

    image_groups: dict[str, list[Pixels]]
    figures: list[LabelledFigure]
    panel_crops: dict[tuple[PanelKind, bool], list[PanelCrop]]  # by kind, and by whether a panel may have several parts
    layouts: list[tuple[Floats, float]]

    @staticmethod
    def load(data_directory: Path, run_directory: Path) -> SourceDataset:
        figures = sources.load_figures(data_directory, run_directory)
        crops = sources.crop_panels(figures)
        panel_crops = {
            (kind, is_group): [crop for crop in crops if crop.kind == kind and (is_group or crop.is_single)]
            for kind in PanelKind
            for is_group in (False, True)
        }
        image_groups = {
            name: [sources.trim_image(image) for image in group]
            for name, group in sources.load_image_groups(data_directory, run_directory).items()
        }
        return SourceDataset(
            image_groups,
            figures,
            panel_crops,
            load_or_compute(run_directory / "layouts.pickle", lambda: layouts.load_real_layouts(data_directory)),
        )


class FigureComposer:
    """Draws one figure in a random style. `image_probability` is that of a panel being an image and not a chart."""

    def __init__(
        self, rng: Random, dataset: SourceDataset, size: tuple[int, int], panel_count: int, image_probability: float
    ) -> None:
        self.rng, self.dataset, self.image_probability = rng, dataset, image_probability
        self.is_single = panel_count == 1
        self.canvas = np.full((size[1], size[0], 3), 255, np.uint8)
        resolution = (size[0] * size[1]) ** 0.5
        text_height = int(np.clip(resolution * sample_log_uniform(rng, 0.017, 0.04) / panel_count**0.25, 4, 20))
        is_grey = rng.random() < 0.25
        colours = [(int(rng.integers(230)),) * 3 if is_grey else sample_rgb(rng) for _ in range(4)]
        self.chart_style = charts.ChartStyle(
            rng,
            sample_figure_font(rng),
            text_height,
            1 + (text_height > 7 + 8 * rng.random()),
            colours,
            dataset.image_groups["blots"],
        )
        self.has_labels = rng.random() < (0.06 if self.is_single else 0.68 if image_probability == 1 else 0.82)
        self.label_style = LabelStyle.sample(rng)
        self.label_height = max(
            5.5, text_height * sample_log_uniform(rng, 0.75, 2.6 if image_probability == 1 else 2.3)
        )
        self.label_position = choose_weighted(
            rng, INSIDE_IMAGE_WEIGHTS | OUTSIDE_IMAGE_WEIGHTS if image_probability == 1 else CHART_POSITION_WEIGHTS
        )
        self.inset, self.spacing = self.label_height * rng.uniform(0.1, 0.8), self.label_height * rng.uniform(0.15, 0.9)
        self.has_titles = rng.random() < 0.12 and self.label_position in ("above", "below", "title")
        self.has_frames = rng.random() < 0.08
        self.max_unused_fraction = (
            choose_item(rng, (0, 0, 0, 0, 0.25)) if image_probability == 1 else choose_item(rng, (0, 0.1, 0.2, 0.35))
        )
        self.group_probability = (
            choose_item(rng, (0, 0, 0.3, 0.8) if image_probability == 1 else (0.1, 0.35, 0.7)) if self.has_labels else 0
        )
        self.images = dataset.image_groups[choose_item(rng, ("radiology", "other"))]
        self.common_image_index = int(rng.integers(len(self.images)))
        self.repeat_probability = choose_item(rng, (0, 0.5, 0.9))
        self.has_headings = not self.is_single and rng.random() < 0.12
        self.lookup_table = images.sample_lookup_table(rng)
        self.figure = LabelledFigure(self.canvas, [], [])

    def _draw_image(self, cell: Pixels) -> None:
        rng = self.rng
        image = (
            self.images[self.common_image_index]
            if rng.random() < self.repeat_probability
            else choose_item(rng, self.images)
        )
        if cell.shape[1] > 60 and rng.random() < (0.12 if self.max_unused_fraction else 0.01):
            images.draw_callouts(self.chart_style, cell, image)
            return
        images.fill_cell(rng, image, cell, zoom=1 if self.is_single or rng.random() < 0.6 else rng.uniform(0.6, 1))
        if self.lookup_table is not None:
            cell[:] = cv2.LUT(cell, self.lookup_table)
        images.draw_annotations(self.chart_style, cell, image)

    def _draw_group(self, cell: Pixels, draw: Callable[[Pixels], None], gap: int) -> None:
        """Call `draw` on each part of a grid in `cell`, for images or plots that share a label."""
        row_count, column_count = cell.shape[:2]
        pitch = max(36, min(row_count, column_count) / choose_item(self.rng, (1, 1, 1, 2, 2, 3)))
        x_count = int(
            np.clip(round(column_count / pitch * self.rng.uniform(0.7, 1.4)), 1, max(1, min(7, column_count // 36)))
        )
        y_count = int(np.clip(round(row_count / pitch), 1, 4))
        gap = min(gap, column_count // x_count // 3, row_count // y_count // 3)
        for y in range(y_count):
            for x in range(x_count):
                part = cell[(row_count + gap) * y // y_count : (row_count + gap) * (y + 1) // y_count - gap]
                draw(part[:, (column_count + gap) * x // x_count : (column_count + gap) * (x + 1) // x_count - gap])

    def _draw_content(self, cell: Pixels, kind: PanelKind) -> None:
        rng, style = self.rng, self.chart_style
        is_group = rng.random() < self.group_probability
        if rng.random() < (
            (0.2 if is_group else 0.45) if kind == PanelKind.CHART else 0.03 if self.is_single else 0.12
        ):
            images.paste_panel(rng, self.dataset.panel_crops[kind, self.has_labels and not self.is_single], cell)
        elif kind == PanelKind.CHART and is_group:
            draw_chart, is_mixed = charts.sample_chart_function(rng), rng.random() < 0.3
            gap = int(style.text_height * rng.uniform(0.3, 3))
            self._draw_group(
                cell, lambda part: (charts.sample_chart_function(rng) if is_mixed else draw_chart)(style, part), gap
            )
        elif kind == PanelKind.CHART:
            charts.sample_chart_function(rng)(style, cell)
        else:
            if (self.has_headings or (is_group and rng.random() < 0.4)) and min(cell.shape[:2]) > 7 * style.text_height:
                style.draw_text(cell, cell.shape[1] / 2, 0.7 * style.text_height)
                cell = cell[int(1.7 * style.text_height) :]
                if is_group:
                    style.draw_text(cell, 0, cell.shape[0] / 2, align=0, is_rotated=True)
                    cell = cell[:, int(1.7 * style.text_height) :]
            if (
                is_group
                and self.image_probability < 1
                and cell.shape[1] > max(100, 1.4 * cell.shape[0])
                and rng.random() < 0.4
            ):
                charts.draw_plot(style, cell[:, cell.shape[1] * 3 // 5 + 4 :])
                cell = cell[:, : cell.shape[1] * 3 // 5]
            if is_group:
                self._draw_group(cell, self._draw_image, choose_item(rng, (0, 1, 2, 3, 5)))
            else:
                self._draw_image(cell)

    def _reserve_label_space(self, cell: Box, kind: PanelKind, label_width: int) -> tuple[str, Box]:
        """Return the label's position, and the part of `cell` that remains for the content."""
        rng, (left, top, right, bottom) = self.rng, cell
        position = self.label_position if self.has_labels else ""
        reserved_size = round((self.label_height if position != "left" else label_width) + self.spacing)
        if kind == PanelKind.CHART and position in ("above", "left"):
            reserved_size = round(reserved_size * rng.uniform(0.5, 1.2))
        if min(right - left, bottom - top) - reserved_size < MIN_CELL_SIZE and position:
            position = "top left"
        top, left = top + reserved_size * (position in ("above", "title")), left + reserved_size * (position == "left")
        bottom -= (reserved_size + 3) * (position == "below")
        unused_size = (
            (rng.random(2) ** 2 * self.max_unused_fraction * (right - left, bottom - top)).astype(int).tolist()
        )
        shift = choose_item(rng, (0, 0, 0.5))
        x, y = left + int(unused_size[0] * shift), top + int(unused_size[1] * (1 if position == "below" else shift))
        return position, (x, y, x + right - left - unused_size[0], y + bottom - top - unused_size[1])

    def _draw_label(self, glyph: Sprite, position: str, cell: Box, box: Box, kind: PanelKind) -> Box:
        """Draw the label of the content in `box`, and return the label's box."""
        row_count, column_count = glyph.alpha.shape
        if position in INSIDE_POSITIONS:
            inset = 0 if kind == PanelKind.CHART and position == "top left" and not self.has_frames else self.inset
            x_fraction, y_fraction = INSIDE_POSITIONS[position]
            x = int(box[0] + inset + x_fraction * (box[2] - box[0] - 2 * inset - column_count))
            y = int(box[1] + inset + y_fraction * (box[3] - box[1] - 2 * inset - row_count))
        else:
            x = (box[0] + box[2] - column_count) // 2 if position in ("title", "below") else cell[0]
            y = cell[3] - row_count if position == "below" else cell[1]
        if self.has_titles and position not in INSIDE_POSITIONS:
            title = render_word(self.chart_style.font, choose_item(self.rng, WORDS), round(self.label_height * 0.85))
            title = title[:, : (box[2] - box[0]) * 2 // 3]
            x = max(cell[0], x - title.shape[1] // 2)
            draw_alpha(self.canvas, title, x + column_count + self.label_height / 2, y + 1, BLACK)
        if kind == PanelKind.CHART and not self.has_frames:
            self.canvas[max(0, y - 2) : y + row_count + 2, max(0, x - 2) : x + column_count + 2] = 255
        self.label_style.draw_label(
            self.canvas,
            glyph,
            x,
            y,
            self.label_height,
            has_backdrop=kind == PanelKind.IMAGE and position in INSIDE_POSITIONS,
        )
        self.figure.label_locations.append((x + glyph.x, y + glyph.y, self.label_height))
        return x, y, x + column_count, y + row_count

    def draw_panel(self, cell: Box) -> None:
        """Draw the next panel in `cell`."""
        kind = PanelKind.IMAGE if self.rng.random() < self.image_probability else PanelKind.CHART
        alphabet = self.label_style.alphabet
        glyph = self.label_style.render_sprite(alphabet[len(self.figure.panels) % len(alphabet)], "", self.label_height)
        position, box = self._reserve_label_space(cell, kind, glyph.alpha.shape[1])
        content = geometry.crop_image(self.canvas, box)
        self._draw_content(content, kind)
        if kind == PanelKind.CHART and self.rng.random() < 0.05:
            content[:] = cv2.multiply(content, (*sample_rgb(self.rng, 175), 0), scale=1 / 255)
        if self.has_frames:
            cv2.rectangle(content, (0, 0), (content.shape[1] - 1, content.shape[0] - 1), BLACK)
        if kind == PanelKind.CHART:
            left, top, right, bottom = sources.find_foreground_box(content)
            box = (box[0] + left, box[1] + top, box[0] + right, box[1] + bottom)
        if position:
            label_box = self._draw_label(glyph, position, cell, box, kind)
            box = box if position == "below" else geometry.unite_boxes([box, label_box])
        self.figure.panels.append(Panel(box=box, kind=kind))

    def paint_gutters(self) -> None:
        """Fill the background between the panels with a random colour."""
        background = np.empty_like(self.canvas)
        background[:] = choose_item(
            self.rng, (BLACK, BLACK, BLACK, sample_rgb(self.rng), (int(self.rng.integers(240)),) * 3)
        )
        for panel in self.figure.panels:
            geometry.crop_image(background, panel.box)[:] = geometry.crop_image(self.canvas, panel.box)
        self.canvas[:] = background


def compose_figure(rng: Random, dataset: SourceDataset) -> LabelledFigure:
    """Return a synthetic figure at about twice the detector's input size."""
    image_probability = choose_weighted(rng, {1.0: 50, 0.0: 31, 0.4: 19})
    layout_name = choose_weighted(rng, IMAGE_LAYOUT_WEIGHTS if image_probability == 1 else CHART_LAYOUT_WEIGHTS)
    if layout_name == "single":
        cells, aspect_ratio = np.array([[0.0, 0, 1, 1]]), float(np.exp(rng.normal(0.12, 0.38)))
    else:
        cells, aspect_ratio = (
            choose_item(rng, dataset.layouts)
            if layout_name == "real"
            else (layouts.sample_grid if layout_name == "grid" else layouts.sample_irregular_layout)(rng)
        )
    resolution = min(700, 390 * len(cells) ** 0.17 * rng.uniform(0.92, 1.32))
    width, height = int(resolution * aspect_ratio**0.5), int(resolution / aspect_ratio**0.5)
    composer = FigureComposer(rng, dataset, (width, height), len(cells), image_probability)
    if image_probability == 1:
        gutter = choose_weighted(rng, {0: 22, 1: 12, 2: 14, 4: 22, 8: 16, 16: 8, 36: 6}) * rng.uniform(1, 1.5)
    else:
        gutter = sample_log_uniform(rng, 3, 40)
    margin = choose_item(rng, (0, 0, 0, 2, 5, sample_log_uniform(rng, 4, 30)))
    gaps = np.minimum(
        gutter * np.array([1, rng.uniform(0.6, 1.4)]),
        0.25 * (cells[:, 2:] - cells[:, :2]).min(axis=0) * (width, height),
    )
    spans = np.tile(gaps + np.array([width, height]) - 2 * margin, 2)
    for left, top, right, bottom in np.rint(cells * spans + margin - (0, 0, *gaps)).astype(int).tolist():
        if min(right - left, bottom - top) >= MIN_CELL_SIZE and (len(cells) < 4 or rng.random() > 0.02):
            composer.draw_panel((left, top, right, bottom))
    is_plain = (
        image_probability == 1
        and not composer.has_headings
        and (composer.label_position in INSIDE_POSITIONS or not composer.has_labels)
    )
    if is_plain and layout_name != "single" and rng.random() < 0.22:
        composer.paint_gutters()
    elif margin > 4 and rng.random() < 0.3:
        cv2.rectangle(
            composer.canvas, (0, 0), (width - 1, height - 1), choose_item(rng, (BLACK, (150, 150, 150), WHITE))
        )
    return composer.figure if composer.figure.panels else compose_figure(rng, dataset)


def sample_real_figure(rng: Random, dataset: SourceDataset) -> LabelledFigure:
    """Return a real figure, or a block of its panels, with random margins and aspect ratio."""
    figure = choose_item(rng, dataset.figures)
    crop_box = geometry.unite_boxes(choose_item(rng, figure.panels).box for _ in range(3))
    coverages = [
        geometry.compute_area(geometry.intersect_boxes(crop_box, panel.box)) / geometry.compute_area(panel.box)
        for panel in figure.panels
    ]
    has_outside_labels = any(
        not any(geometry.contains_point(panel.box, location[:2]) for panel in figure.panels)
        for location in figure.label_locations
    )
    if (
        has_outside_labels
        or rng.random() < 0.5
        or any(0.05 < coverage < 0.95 for coverage in coverages)
        or sum(coverages) < 1.5
    ):
        crop_box, coverages = (0, 0, figure.pixels.shape[1], figure.pixels.shape[0]), [1] * len(coverages)
    left, top, right, bottom = (rng.integers(0, 25, 4) * (rng.random() < 0.6)).tolist()
    part = geometry.crop_image(figure.pixels, crop_box)
    pixels = cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_CONSTANT, value=WHITE)
    x, y = left - crop_box[0], top - crop_box[1]
    panels = [
        Panel(box=(panel.box[0] + x, panel.box[1] + y, panel.box[2] + x, panel.box[3] + y), kind=panel.kind)
        for panel, coverage in zip(figure.panels, coverages, strict=True)
        if coverage > 0.5
    ]
    locations = [
        (label_x + x, label_y + y, size)
        for label_x, label_y, size in figure.label_locations
        if geometry.contains_point(crop_box, (label_x, label_y))
    ]
    aspect_ratio = pixels.shape[1] / pixels.shape[0] * sample_log_uniform(rng, 0.8, 1.25)
    resolution = min(720, 430 * len(panels) ** 0.17 * rng.uniform(0.9, 1.3))
    return LabelledFigure(pixels, panels, locations).resize_to(
        int(resolution * aspect_ratio**0.5), int(resolution / aspect_ratio**0.5)
    )
