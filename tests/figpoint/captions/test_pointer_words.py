import pytest

from figpoint.captions import count_required_arrows, list_marker_kinds, mentions_arrows


@pytest.mark.parametrize(
    ("caption", "expected"), [("A cyst (Arrowheads).", True), ("Narrow bone marrow.", False), (None, False)]
)
def test_only_arrow_words_mention_arrows(caption, expected):
    assert mentions_arrows(caption) is expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("Ascites (*) and a mass (arrow).", {"asterisk"}),
        ("A cyst (star) and a stone (red oval).", {"asterisk", "circle"}),
        ("The boxed area is enlarged. The dashed line surrounds the tumour.", {"box", "circle"}),
        ("T2* image of the circle of Willis with a star-shaped scar.", set()),
        ("An oval mass beside a bowel loop, with ring enhancement.", set()),
        ("Box plot of volumes. *P < 0.05, **p<0.01 by chi-square test.", set()),
        (None, set()),
    ],
)
def test_marker_kinds_exclude_anatomy_and_statistics(caption, expected):
    assert list_marker_kinds(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A cyst (arrow). The cyst (arrow) again, beside fluid (*).", 1),
        ("A cyst (white arrow) and stones (arrowheads).", 3),
        ("Stones (arrows), of which the largest (arrow) obstructs.", 2),
        ("A cyst.", 0),
        (None, 0),
    ],
)
def test_each_distinct_description_requires_an_arrow_or_two(caption, expected):
    assert count_required_arrows(caption) == expected
