"""Synthetic plots, blots, tables and diagrams, with enough detail for a network that reads them at low resolution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from figpoint.imaging.arrays import Floats, Pixels
from training.panels.text import BLACK, WHITE, WORDS, draw_alpha, render_word, sample_rgb
from training.synthesis.colours import Rgb
from training.synthesis.randomness import Random, choose_item, choose_weighted, sample_log_uniform

TICK_STEPS = (1, 1, 2, 5, 10, 20, 50, 100, 0.2, 0.5, 1000)


@dataclass(frozen=True)
class ChartStyle:
    """The style that one figure's charts share. `text_height` and `line_width` are in pixels."""

    rng: Random
    font: Path
    text_height: int
    line_width: int
    colours: Sequence[Rgb]
    blots: Sequence[Pixels]

    def draw_text(
        self, canvas: Pixels, x: float, y: float, text: str = "", align: float = 0.5, is_rotated: bool = False
    ) -> None:
        """Draw `text`, or a random word, centred on `y`, with the fraction `align` of its width left of `x`."""
        alpha = render_word(self.font, text or choose_item(self.rng, WORDS), self.text_height)
        if is_rotated:
            alpha = cv2.rotate(alpha, cv2.ROTATE_90_COUNTERCLOCKWISE)
        draw_alpha(canvas, alpha, max(0, x - align * alpha.shape[1]), y - alpha.shape[0] / 2, BLACK)

    def draw_line(self, canvas: Pixels, points: Sequence[tuple[float, float]] | Floats, colour: Rgb = BLACK) -> None:
        cv2.polylines(canvas, [np.array(points, np.int32)], False, colour, self.line_width)

    def sample_colour(self) -> Rgb:
        return choose_item(self.rng, self.colours)


def _draw_curves(style: ChartStyle, area: Pixels) -> None:
    rng, (row_count, column_count) = style.rng, area.shape[:2]
    count, noise, is_stacked = (
        choose_item(rng, (6, 10, 40, 90)),
        choose_item(rng, (0, 0, 0.02, 0.08)),
        rng.random() < 0.25,
    )
    xs, curve_count = np.linspace(0.02, 0.98, count), int(rng.integers(1, 6))
    for index in range(curve_count):
        shifted = (xs - rng.random()) * rng.uniform(2, 14)
        ys = choose_item(rng, (np.exp(-(shifted**2)), 1 / (1 + np.exp(shifted)), xs, np.sin(3 * shifted) / 2 + 0.5))
        ys = ys * rng.uniform(0.3, 0.9) + rng.normal(0.05, noise, count)
        points, colour = (
            np.column_stack([xs * column_count, (1 - ((ys + index) / curve_count if is_stacked else ys)) * row_count]),
            style.sample_colour(),
        )
        style.draw_line(area, points, colour)
        for x, y in points.astype(int).tolist() if count <= 10 else ():
            cv2.circle(area, (x, y), style.line_width + 1, colour, -1)
            cv2.line(area, (x, y - row_count // 20), (x, y + row_count // 20), colour)


def _draw_scatter(style: ChartStyle, area: Pixels) -> None:
    rng, group_count, is_strip_plot = style.rng, int(style.rng.integers(1, 6)), style.rng.random() < 0.5
    for index in range(group_count):
        centre = ((index + 0.5) / group_count if is_strip_plot else rng.random(), rng.uniform(0.25, 0.8))
        spread, colour = (
            (0.1 / group_count if is_strip_plot else rng.uniform(0.05, 0.3), rng.uniform(0.05, 0.2)),
            style.sample_colour(),
        )
        points = rng.normal(centre, spread, (int(sample_log_uniform(rng, 5, 60)), 2)) * area.shape[1::-1]
        for point in points.astype(int).tolist():
            cv2.circle(area, point, style.line_width + index % 2, colour, -1)


def _draw_bars(style: ChartStyle, area: Pixels) -> None:
    rng, count = style.rng, int(sample_log_uniform(style.rng, 2, max(3, area.shape[1] / 8)))
    is_horizontal, is_box_plot, fill, period = (
        rng.random() < 0.15,
        rng.random() < 0.25,
        rng.uniform(0.25, 0.5),
        int(rng.integers(1, 4)),
    )
    row_count, column_count = area.shape[1::-1] if is_horizontal else area.shape[:2]
    for index in range(count):
        x, half_width, top = (
            (index + 0.5) * column_count / count,
            fill * column_count / count,
            rng.uniform(0.1, 0.9) * row_count,
        )
        bottom = top + row_count * rng.uniform(0.05, 0.25) if is_box_plot else row_count
        shape = np.array(
            [(x, top - row_count / 12), (x, bottom + row_count / 12), (x - half_width, top), (x + half_width, bottom)],
            int,
        )
        first, last, corner, opposite = (shape[:, ::-1] * (-1, 1) + (row_count, 0) if is_horizontal else shape).tolist()
        cv2.line(area, first, last, BLACK)
        cv2.rectangle(area, corner, opposite, style.colours[index % period], -1)
        cv2.rectangle(area, corner, opposite, BLACK if fill > 0.33 else style.colours[index % period])


def _draw_heat_map(style: ChartStyle, area: Pixels) -> None:
    rng = style.rng
    cells = rng.random((int(sample_log_uniform(rng, 3, 50)), int(sample_log_uniform(rng, 3, 30)))) ** rng.uniform(
        0.5, 3
    )
    mapped = cv2.applyColorMap((255 * cells).astype(np.uint8), int(rng.integers(21)))[..., ::-1]
    area[:] = cv2.resize(
        mapped, area.shape[1::-1], interpolation=choose_item(rng, (cv2.INTER_NEAREST,) * 3 + (cv2.INTER_CUBIC,))
    )


def _draw_legend(style: ChartStyle, canvas: Pixels, x: int, y: float) -> None:
    for index in range(style.rng.integers(2, 5)):
        row = int(y + 1.7 * style.text_height * index)
        cv2.rectangle(
            canvas,
            (x, row - style.text_height // 3),
            (x + style.text_height, row + style.text_height // 3),
            style.sample_colour(),
            -1,
        )
        style.draw_text(canvas, x + 1.5 * style.text_height, row, align=0)


def draw_plot(style: ChartStyle, canvas: Pixels) -> None:
    """Draw axes with their data, ticks, titles and legend."""
    rng, text, (row_count, column_count) = style.rng, style.text_height, canvas.shape[:2]
    has_title, has_side_legend, has_rotated_ticks = (
        rng.random() < 0.35,
        rng.random() < 0.2 and column_count > 24 * text,
        rng.random() < 0.2,
    )
    left = int(min(text * (rng.uniform(4, 6.5) if (has_y_title := rng.random() < 0.85) else 2.6), 0.4 * column_count))
    top = int(min(text * (2.2 if has_title else 0.6), 0.2 * row_count))
    right = column_count - (int(text * rng.uniform(7, 10)) if has_side_legend else 2)
    bottom = row_count - int(min(text * (7 if has_rotated_ticks else rng.uniform(3.3, 5)), 0.35 * row_count))
    area, x_extent, y_extent = canvas[top:bottom, left:right], right - left, bottom - top
    if rng.random() < 0.08:
        area[:] = rng.integers(225, 248)
    draw_data = choose_weighted(rng, {_draw_curves: 35, _draw_scatter: 22, _draw_bars: 35, _draw_heat_map: 8})
    draw_data(style, area)
    corners = [(left, top), (left, bottom), (right, bottom), (right, top), (left, top)]
    style.draw_line(
        canvas, corners[: choose_item(rng, (3, 3, 3, 3, 5, 5, 2))], choose_item(rng, (BLACK, BLACK, (130, 130, 130)))
    )
    step, has_grid = choose_item(rng, TICK_STEPS), rng.random() < 0.12
    for index, y in enumerate(np.linspace(bottom, top, int(np.clip(y_extent / text / rng.uniform(2, 6), 2, 9)))):
        style.draw_line(
            canvas, [(left - 2, y), (right if has_grid else left, y)], (200, 200, 200) if has_grid else BLACK
        )
        style.draw_text(canvas, left - 0.6 * text, y, f"{index * step:g}", align=1)
    step, count = choose_item(rng, TICK_STEPS), int(np.clip(x_extent / text / rng.uniform(3, 9), 2, 9))
    for index in range(count):
        x = left + x_extent * (index + 0.4) / count
        if has_rotated_ticks:
            style.draw_text(canvas[bottom + 2 :], x, 2.5 * text, is_rotated=True)
        else:
            style.draw_text(canvas, x, bottom + 1.2 * text, f"{index * step:g}")
    if has_y_title:
        style.draw_text(canvas, 0, top + y_extent / 2, align=0, is_rotated=True)
    if not has_rotated_ticks and rng.random() < 0.8:
        style.draw_text(canvas, left + x_extent / 2, row_count - 0.7 * text)
    if has_title:
        style.draw_text(canvas, left + x_extent / 2, 0.7 * text)
    if has_side_legend and draw_data is _draw_heat_map:
        _draw_heat_map(style, canvas[top:bottom, right + text : right + 2 * text])
    elif has_side_legend or rng.random() < 0.3:
        _draw_legend(
            style,
            canvas,
            right + text if has_side_legend else int(left + x_extent * rng.uniform(0.05, 0.6)),
            top + text,
        )


def draw_blot(style: ChartStyle, canvas: Pixels) -> None:
    """Draw strips of bands, with lane headings and protein names."""
    rng, text, (row_count, column_count) = style.rng, style.text_height, canvas.shape[:2]
    left, top = int(min(6 * text, column_count / 4)), int(min(text * rng.uniform(2, 7), row_count / 3))
    right, strip_count, lane_count = (
        column_count - choose_item(rng, (1, left)),
        int(rng.integers(1, 6)),
        int(rng.integers(2, 10)),
    )
    for lane in range(lane_count):
        x = left + (right - left) * (lane + 0.5) / lane_count
        style.draw_text(
            canvas[:top],
            x,
            top / 2,
            "" if top > 4 * text else choose_item(rng, ("+", "-", str(lane + 1))),
            is_rotated=top > 4 * text,
        )
    for index in range(strip_count):
        y = top + (row_count - top) * index // strip_count
        strip = canvas[y : y + max(2, int(0.85 * (row_count - top) / strip_count)), left:right]
        bands = np.full((3 if strip_count > 1 else 30, lane_count * 4), rng.uniform(170, 250), np.float32)
        bands[1::3] *= 1 - np.repeat(rng.random((len(bands) // 3, lane_count)), 4, axis=1) * np.tile(
            (0, 1, 1, 1), lane_count
        )
        is_real = strip_count < 3 and rng.random() < 0.6
        strip[:] = cv2.resize(choose_item(rng, style.blots) if is_real else cv2.merge([bands] * 3), strip.shape[1::-1])
        if lane_count % 2:
            cv2.rectangle(strip, (0, 0), (strip.shape[1] - 1, strip.shape[0] - 1), BLACK)
        style.draw_text(canvas[:, :left], left - 2, y + len(strip) / 2, align=1)
        style.draw_text(canvas, right + 3, y + len(strip) / 2, align=0)


def draw_table(style: ChartStyle, canvas: Pixels) -> None:
    """Draw rows of words, as a table or as the leaves of a dendrogram."""
    rng, text, (row_count, column_count) = style.rng, style.text_height, canvas.shape[:2]
    is_tree, count = rng.random() < 0.5, int(np.clip(column_count / text / rng.uniform(6, 14), 1, 5))
    pitch = max(text * rng.uniform(1.6, 2.8), row_count / 24)
    for index, y in enumerate(np.arange(text, row_count - text / 2, pitch)):
        if is_tree:
            fork, leaf = (
                column_count * rng.uniform(0, 0.5),
                max(column_count * rng.uniform(0.6, 0.7), column_count - 12 * text),
            )
            style.draw_line(
                canvas, [(leaf, y), (fork, y), (fork, min(row_count - text, y + pitch * rng.integers(1, 5)))]
            )
            style.draw_text(canvas, leaf + 2, y, align=0)
            continue
        if index < 2 or count % 2:
            style.draw_line(canvas, [(0, y - pitch / 2), (column_count, y - pitch / 2)])
        for column in range(count):
            style.draw_text(canvas, column_count * column / count, y, align=0)


def _draw_shape(
    style: ChartStyle, canvas: Pixels, centre: tuple[int, int], radii: tuple[int, int], shape_index: int
) -> None:
    rng, fill = (
        style.rng,
        choose_item(style.rng, (WHITE, style.sample_colour(), sample_rgb(style.rng, 150), sample_rgb(style.rng, 110))),
    )
    angles = np.linspace(0, 2 * np.pi, 28)
    radial_factors = 1 - 0.2 * (shape_index == 2) * (1 + np.sin(angles * rng.integers(2, 6) + rng.uniform(0, 6)))
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * radial_factors[:, None]
    outline = (np.clip(3 * ring, -1, 1) if shape_index == 0 else ring) * radii
    for shade in range(4 if shape_index == 2 else 1):
        tone = [min(255, level + 14 * shade) for level in fill]
        cv2.fillPoly(canvas, [(outline * (1 - 0.17 * shade) + centre).astype(np.int32)], tone)
    style.draw_line(canvas, outline + centre, BLACK if fill == WHITE or rng.random() < 0.5 else fill)
    for _ in range(rng.integers(12) if shape_index == 2 else 0):
        point = (centre + rng.uniform(-0.5, 0.5, 2) * radii).astype(int).tolist()
        cv2.circle(canvas, point, 1 + int(min(radii) * rng.random() / 5), style.sample_colour(), -1)


def draw_diagram(style: ChartStyle, canvas: Pixels) -> None:
    """Draw labelled boxes, ellipses or irregular shapes, connected by arrows."""
    rng, (row_count, column_count) = style.rng, canvas.shape[:2]
    pitch = max(min(row_count, column_count) / rng.uniform(0.9, 4), 4 * style.text_height)
    x_extent, y_extent = int(np.clip(column_count / pitch, 1, 6)), int(np.clip(row_count / pitch, 1, 6))
    shape_index, size, jitter = int(rng.integers(3)), rng.uniform(0.15, 0.5), choose_item(rng, (0, 0.12))
    if rng.random() < 0.25:
        _draw_shape(
            style,
            canvas,
            (column_count // 2, row_count // 2),
            (column_count // 2 - 1, row_count // 2 - 1),
            int(rng.integers(3)),
        )
    cell = np.array([column_count / x_extent, row_count / y_extent])
    positions = [(x, y) for y in range(y_extent) for x in range(x_extent) if rng.random() < 0.85 or x + y == 0]
    nodes = (np.array(positions) + rng.normal(0.5, jitter, (len(positions), 2))) * cell
    for index, node in enumerate(nodes[1:], 1):
        other = nodes[np.abs(nodes[:index] - node).sum(axis=1).argmin()]
        ends = (other + (node - other) * np.array([[size * 0.9], [1 - size * 0.9]])).astype(int).tolist()
        cv2.arrowedLine(canvas, ends[0], ends[1], BLACK, style.line_width, tipLength=0.2)
    for x, y in nodes.astype(int).tolist():
        shape_index = int(rng.integers(3)) if rng.random() < 0.25 else shape_index
        x_radius, y_radius = (
            (cell * (size if len(nodes) > 2 else 0.45) * rng.uniform(0.7, 1.15, 2)).astype(int).tolist()
        )
        _draw_shape(style, canvas, (x, y), (x_radius, y_radius), shape_index)
        style.draw_text(
            canvas,
            x,
            y + (y_radius + style.text_height) * (shape_index == 2),
            choose_item(rng, "ABCDEGNPST123") * (rng.random() < 0.15),
        )
        if shape_index == 2:
            end = (column_count * rng.random(), row_count * rng.random())
            style.draw_line(canvas, [(x, y), end])
            style.draw_text(canvas, *end, align=float(end[0] < x))


def draw_discs(style: ChartStyle, canvas: Pixels) -> None:
    """Draw a pie chart or a Venn diagram."""
    rng, (row_count, column_count) = style.rng, canvas.shape[:2]
    radius, centre = (
        max(4, min(row_count, column_count) // 2 - style.text_height),
        np.array([column_count / 2, row_count / 2]),
    )
    count, is_pie = int(rng.integers(2, 5)), rng.random() < 0.4
    for angle in np.sort(rng.uniform(0, 360, count)) if is_pie else np.arange(count) * 360 / count + rng.uniform(0, 90):
        direction = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        if is_pie:
            cv2.ellipse(
                canvas, centre.astype(int).tolist(), (radius, radius), -90, angle, 400, style.sample_colour(), -1
            )
        else:
            middle = (centre + 0.36 * radius * direction).astype(int).tolist()
            layer = cv2.circle(canvas.copy(), middle, int(0.64 * radius), style.sample_colour(), -1)
            canvas[:] = cv2.addWeighted(canvas, 0.35, layer, 0.65, 0)
            cv2.circle(canvas, middle, int(0.64 * radius), BLACK)
        for distance, text in (radius, ""), (radius / 2, str(rng.integers(200))):
            x, y = centre + direction * distance
            style.draw_text(canvas, x, y, text)


def draw_schematic(style: ChartStyle, canvas: Pixels) -> None:
    """Draw two diagrams, one above the other, as in an overview figure."""
    split_row = int(len(canvas) * style.rng.uniform(0.3, 0.7))
    for band in canvas[:split_row], canvas[split_row:]:
        margin = int(band.shape[1] * style.rng.random() ** 2 / 3)
        draw_diagram(style, band[:, margin : band.shape[1] - margin])


def sample_chart_function(rng: Random) -> Callable[[ChartStyle, Pixels], None]:
    """Return a function that draws one type of chart over a canvas, in place."""
    return choose_weighted(
        rng, {draw_plot: 58, draw_diagram: 17, draw_schematic: 6, draw_blot: 9, draw_table: 6, draw_discs: 4}
    )
