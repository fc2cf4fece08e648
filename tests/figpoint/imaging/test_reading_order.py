from figpoint.imaging.reading_order import sort_reading_order


def test_reading_order_tolerates_misaligned_rows():
    assert sort_reading_order([(110, 0, 200, 104), (0, 100, 200, 200), (0, 8, 100, 96)]) == [2, 0, 1]
