"""Conversion of a mask to a region, with its polygon and statistics."""

import cv2
import numpy as np

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Mask, Pixels
from figpoint.results import Box, Intensity, Region

LINE_HALF_WIDTH = 0.3  # pixels; under 0.5, so that the polygon of a line one pixel wide rounds to that line


def measure_region(pixels: Pixels, mask: Mask, box: Box, *, panel: int, score: float) -> Region | None:
    """Return the region for the largest component of `mask`, or None if that has fewer than two pixels.

    Args:
        pixels: The whole figure, (height, width, 3) uint8 RGB.
        mask: A uint8 mask of `box`, non-zero inside.
        box: The mask's position in the figure.
        panel: The index of the region's panel.
        score: The region's score, from 0 to 1.
    """
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=box[:2])
    polygon = geometry.to_polygon(max(contours, key=cv2.contourArea)) if contours else ()
    if len(polygon) < 2:
        return None
    if len(polygon) == 2:
        start, end = np.array(polygon)
        normal = LINE_HALF_WIDTH * np.sign([start[1] - end[1], end[0] - start[0]])
        polygon = geometry.to_polygon(np.array([start + normal, end + normal, end - normal, start - normal]))
    region_box = geometry.compute_bounding_box(polygon)
    relative_box = (region_box[0] - box[0], region_box[1] - box[1], region_box[2] - box[0], region_box[3] - box[1])
    inside: Mask = geometry.fill_polygons([polygon], region_box) & (geometry.crop_image(mask, relative_box) > 0)
    grey_levels = cv2.cvtColor(geometry.crop_image(pixels, region_box), cv2.COLOR_RGB2GRAY)[inside > 0]
    moments = cv2.moments(inside)
    return Region(
        panel=panel,
        box=region_box,
        polygon=polygon,
        score=score,
        area=len(grey_levels),
        centroid=(region_box[0] + moments["m10"] / moments["m00"], region_box[1] + moments["m01"] / moments["m00"]),
        intensity=Intensity(
            mean=round(float(grey_levels.mean()), 1),
            std=round(float(grey_levels.std()), 1),
            min=int(grey_levels.min()),
            max=int(grey_levels.max()),
        ),
    )
