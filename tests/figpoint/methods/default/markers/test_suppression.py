import math

from hypothesis import given
from hypothesis import strategies as st

from figpoint.methods.default.markers.suppression import suppress_duplicates

COORDINATES = st.floats(-50, 50)


@given(st.lists(st.tuples(COORDINATES, COORDINATES), max_size=40), st.floats(0.5, 40))
def test_suppression_equals_the_comparison_of_all_pairs(points, radius):
    def is_duplicate(first, second):
        return math.dist(first, second) < 0.999 * radius

    expected = []
    for point in points:
        if not any(is_duplicate(point, other) for other in expected):
            expected.append(point)
    assert suppress_duplicates(points, lambda point: point, radius, is_duplicate) == expected
