import numpy as np

from figpoint.methods.measurement import measure_region
from figpoint.results import Intensity

BOX = (10, 20, 20, 28)


def test_the_largest_part_is_measured_in_figure_coordinates_without_its_holes():
    pixels = np.full((40, 40, 3), 50, np.uint8)
    pixels[22, 12] = 255
    mask = np.zeros((8, 10), np.uint8)
    mask[1:4, 1:4] = mask[6:, 8:] = 1
    mask[2, 2] = 0
    region = measure_region(pixels, mask, BOX, panel=2, score=0.5)
    assert (region.panel, region.box, region.area, region.centroid) == (2, (11, 21, 14, 24), 8, (12, 22))
    assert set(region.polygon) == {(11, 21), (11, 23), (13, 23), (13, 21)}
    assert region.intensity == Intensity(mean=50, std=0, min=50, max=50)


def test_an_empty_mask_is_no_region_and_a_line_is_a_thin_one():
    pixels, mask = np.zeros((40, 40, 3), np.uint8), np.zeros((8, 10), np.uint8)
    assert measure_region(pixels, mask, BOX, panel=0, score=1) is None
    mask[3] = 1
    line = measure_region(pixels, mask, BOX, panel=0, score=1)
    assert (line.box, line.area, len(line.polygon)) == ((10, 23, 20, 24), 10, 4)
