import numpy as np
import pytest

from figpoint.imaging import geometry, resampling

STRIPES = np.tile(np.array([0, 200], np.uint8), (240, 160))


def test_halving_averages_blocks_and_keeps_a_single_row():
    assert resampling.halve_image(np.array([[0, 4, 9], [8, 12, 9], [9, 9, 9]], np.uint8)).tolist() == [[6]]
    assert resampling.halve_image(np.array([[0, 4, 10, 20]], np.uint8)).tolist() == [[2, 15]]


@pytest.mark.parametrize("size", [(150, 110), (41, 29), (7, 5)])
def test_fine_stripes_shrink_to_grey(size):
    small = resampling.resize_image(STRIPES, size)
    assert small.shape == size[::-1]
    assert (small == 100).all()


@pytest.mark.parametrize("step", [0.5, 1, 2, 3, 4])
@pytest.mark.parametrize("direction", [(1, 0), (-0.6, 0.8)])
def test_an_upright_crop_agrees_with_its_transform(step, direction):
    ramps = np.dstack([*np.meshgrid(np.arange(256), np.arange(256)), np.zeros((256, 256))]).astype(np.uint8)
    transform = geometry.build_upright_transform((120, 130), direction, step, (15, 5))
    crop = resampling.crop_upright(ramps, transform, (20, 12))
    assert crop[5, 15, :2].tolist() == pytest.approx((120, 130), abs=1)
    assert crop[1, 2, :2].tolist() == pytest.approx(geometry.transform_point(transform, (2, 1)), abs=1)
