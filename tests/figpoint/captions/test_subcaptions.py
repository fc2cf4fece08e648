import pytest

from figpoint import Panel
from figpoint.captions import assign_subcaptions, list_panel_labels


def get_subcaptions(caption, labels, columns=None):
    """`labels` has a character for each panel of a grid, with "?" for a missing label."""
    positions = [divmod(index, columns or len(labels)) for index in range(len(labels))]
    panels = tuple(
        Panel(box=(100 * x, 100 * y, 100 * x + 95, 100 * y + 95), label=None if label == "?" else label)
        for label, (y, x) in zip(labels, positions, strict=True)
    )
    return [panel.caption for panel in assign_subcaptions(caption, panels)]


@pytest.mark.parametrize(
    "parts",
    [
        ("(A) Plain film.", "(B) CT of the same patient as in (A)."),
        ("[a] Plain film.", "[b] CT."),
        ("A, Plain film. A mass is seen.", "B, CT."),
        ("A. Growth of E. coli.", "B. Growth of B. subtilis. C. elegans did not grow."),
        ("A: plain film.", "B: CT."),
        ("a) plain film", "b) CT"),
        ("a Plain film of a mass.", "b CT"),
        ("A Plain film. A mass is seen.", "B Axial CT."),
        ("Panel A shows a film.", "Panel B shows a CT."),
        ("Figure 1A: Plain film.", "Figure 1B: CT."),
        ("A film shows a mass (A).", "CT shows it too (B)."),
        ("The mass is shown in panel A.", "The scar is shown in panel B."),
        ("(A) The retina. A: disc. B: vein. C: artery.", "(B) The choroid."),
    ],
)
def test_each_style_of_reference_divides_the_caption_without_its_title(parts):
    caption = " ".join(["A man with vitamin A deficiency.", *parts])
    assert get_subcaptions(caption, "AB") == list(parts)
    assert "".join(list_panel_labels(caption)).upper() == "AB"


def test_ranges_and_lists_give_their_text_to_each_panel():
    assert get_subcaptions("(A and E) Films. (B–D) Scans.", "ABCDE") == [
        "(A and E) Films.",
        *["(B–D) Scans."] * 3,
        "(A and E) Films.",
    ]


@pytest.mark.parametrize(
    ("caption", "second"),
    [
        ("Axial (a) and coronal (b) CT show a mass.", "coronal (b) CT show a mass."),
        ("Radiographs before (a) and after (b) surgery.", "Radiographs after (b) surgery."),
        ("Cells in (a) saline and (b) serum after a day.", "Cells in (b) serum after a day."),
        ("A film (a) shows a fracture of the radius, and CT (b) shows a plate.", "CT (b) shows a plate."),
    ],
)
def test_items_in_one_sentence_share_what_is_said_of_both(caption, second):
    assert get_subcaptions(caption, "ab")[1] == second


@pytest.mark.parametrize(
    "note",
    [
        "Scale bar, 5 µm.",
        "(credit a: a museum)",
        "*p < 0.05.",
        "Scale bars: (A) 5 mm; (B) 2 mm.",
        "LV, left ventricle.",
    ],
)
def test_a_closing_note_belongs_to_no_panel(note):
    assert get_subcaptions(f"(A) Film. (B) Scan. {note}", "AB") == ["(A) Film.", "(B) Scan."]


def test_a_note_stays_where_each_panel_has_its_own():
    assert get_subcaptions("(A) Film. Bar = 1 mm. (B) Scan. Bar = 2 mm.", "AB")[1] == "(B) Scan. Bar = 2 mm."


def test_positions_name_panels_by_their_boxes():
    assert get_subcaptions("Right: a scan of the left lung. Left: a film.", "??") == [
        "Left: a film.",
        "Right: a scan of the left lung.",
    ]
    rows = get_subcaptions("The upper row is normal. The lower row is not.", "????", columns=2)
    assert rows == ["The upper row is normal."] * 2 + ["The lower row is not."] * 2
    assert get_subcaptions("Top right: MRI. Bottom left: PET.", "????", columns=2) == [
        None,
        "Top right: MRI.",
        "Bottom left: PET.",
        None,
    ]


@pytest.mark.parametrize(
    ("labels", "columns", "letters"),
    [
        ("???", None, "ABC"),
        ("A?C", None, "ABC"),
        ("CAB", None, "CAB"),
        ("??????", 2, "AABBCC"),
        (["A", "A'", "B", "C"], None, "AABC"),
    ],
)
def test_missing_labels_follow_the_reading_order(labels, columns, letters):
    assert "".join(text[1] for text in get_subcaptions("(A) Film. (B) CT. (C) MRI.", labels, columns)) == letters


def test_numerals_count_only_where_the_panels_are_numbered():
    assert get_subcaptions("(i) Film. (ii) CT.", ["i", "ii"]) == ["(i) Film.", "(ii) CT."]
    assert get_subcaptions("(1) Film. (2) CT.", "12") == ["(1) Film.", "(2) CT."]
    assert list_panel_labels("The aorta (1) and the vena cava (2).") == ()


@pytest.mark.parametrize(
    "caption", [None, "", "A mass (M) by the thalamus (T).", "A cyst. B cells are absent.", "(A) Alone."]
)
def test_stray_letters_name_no_panels(caption):
    assert list_panel_labels(caption) == ()
    assert get_subcaptions(caption, "??") == [None, None]


def test_a_single_panel_has_the_whole_caption():
    assert get_subcaptions("(A) Aorta. (B) Bladder.", "?") == ["(A) Aorta. (B) Bladder."]


def test_a_group_heading_that_ends_in_a_species_number_stays_whole():
    assert get_subcaptions("(A-B) M. sp. 68 (A) Stylet drawing; (B) stylet tip.", "AB") == [
        "(A-B) M. sp. 68 (A) Stylet drawing",
        "(A-B) M. sp. 68 (B) stylet tip.",
    ]
