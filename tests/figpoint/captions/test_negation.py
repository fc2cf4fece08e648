import pytest

from figpoint.captions import find_negated_spans, is_negated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A nodule with no evidence of pleural effusion.", ["pleural effusion"]),
        ("There is no flow in the portal vein.", ["flow"]),
        ("No mass, effusion or adenopathy is seen.", ["mass, effusion or adenopathy"]),
        ("No mass or cyst of the liver is seen.", ["mass or cyst of the liver"]),
        ("No fracture, but a small effusion.", ["fracture"]),
        ("A cyst without any septa, adjacent to the liver.", ["septa"]),
        ("CT did not show a recurrence and the stent is patent.", ["recurrence"]),
        ("The hepatic abscess is no longer visible.", ["hepatic abscess"]),
        ("CT without contrast shows a stone.", []),
        ("Absence of the septum pellucidum.", []),
    ],
)
def test_negation_covers_only_the_absent_finding(text, expected):
    assert [text[start:end] for start, end in find_negated_spans(text)] == expected


def test_a_span_is_negated_if_it_starts_in_a_negated_span():
    text = "A mass without calcification."
    assert is_negated(text, (15, 28))
    assert not is_negated(text, (2, 6))
