import cv2
import numpy as np
import pytest

from figpoint.imaging import geometry
from figpoint.methods.default.regions import log_polar


@pytest.mark.parametrize("radius", [5, 25, 120])
def test_sampling_and_inversion_restore_a_disc_of_any_size(radius):
    disc = cv2.circle(np.zeros((500, 500), np.uint8), (250, 250), radius, 255, cv2.FILLED)
    to_figure = geometry.build_upright_transform(
        (250 - 0.6 * (radius + 4), 250 - 0.8 * (radius + 4)), (0.6, 0.8), 500, (0, 0)
    )
    cells = log_polar.sample_log_polar(
        log_polar.build_pyramid(disc), cv2.transform(log_polar.UPRIGHT_POINTS, to_figure), 500
    )
    positions = np.dstack(np.meshgrid(*[np.arange(500, dtype=np.float32)] * 2))
    restored = (
        log_polar.invert_log_polar(cells, *cv2.split(cv2.transform(positions, cv2.invertAffineTransform(to_figure))))
        > 127
    )
    assert (restored & (disc > 0)).sum() / (restored | (disc > 0)).sum() > 0.9


def test_far_rings_average_fine_stripes_instead_of_aliasing_them():
    stripes = np.tile(np.array([0, 200], np.uint8), (1000, 500))
    cells = log_polar.sample_log_polar(log_polar.build_pyramid(stripes), log_polar.UPRIGHT_POINTS * 500 + 500, 500)
    assert np.abs(cells[-20:].astype(int) - 100).max() < 5


def test_a_related_arrow_is_drawn_at_its_tip_and_then_along_its_direction():
    planes = log_polar.draw_related_arrows([np.array([(0.2, 0.1), (0.0, -1.0)])])
    at_tip, ahead = (log_polar.UPRIGHT_POINTS.reshape(-1, 2)[plane.argmax()] for plane in planes)
    assert at_tip == pytest.approx((0.2, 0.1), abs=0.015)
    assert ahead == pytest.approx((0.2, 0.04), abs=0.015)
