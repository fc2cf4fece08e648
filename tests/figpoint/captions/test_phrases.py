import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from figpoint.captions import assign_phrases, assign_subcaptions, list_panel_labels
from figpoint.captions.mentions import find_mentions
from figpoint.results import Arrow, ArrowKind, ArrowStyle, Colour, Marker, MarkerKind, Panel

PANELS = (Panel(box=(0, 0, 200, 200), label="A"), Panel(box=(200, 0, 400, 200), label="B"))


def build_arrow(kind="arrow", colour="white", panel=0, length=30, width=4, y=50, style=None):
    left = 100 - length
    return Arrow(
        panel=panel,
        tip=(100, y),
        direction=(1, 0),
        box=(left, y, 101, y + width),
        kind=ArrowKind(kind),
        colour=Colour(colour),
        score=1,
        style=style and ArrowStyle(style),
        mask=(((left, y), (100, y), (100, y + width), (left, y + width)),),
    )


def build_marker(kind, colour="white"):
    return Marker(panel=0, kind=MarkerKind(kind), box=(20, 20, 40, 40), colour=Colour(colour), score=1)


def annotate_arrows(caption, *arrows, panels=PANELS):
    return assign_phrases(caption, panels, arrows, ())[0]


def get_phrases(caption, *arrows, panels=PANELS):
    return [arrow.phrase for arrow in annotate_arrows(caption, *arrows, panels=panels)]


@pytest.mark.parametrize(
    "caption",
    [
        "CT shows a calcified nodule (arrow).",
        "CT shows a calcified nodule in the left lower lobe (arrows).",
        "A calcified nodule is seen in the lung (arrowed).",
        "Chest CT. The arrow points to a calcified nodule in the lung.",
        "Chest CT (arrows indicate the calcified nodule).",
        "The calcified nodule is marked by a white arrow.",
        "Chest CT. Arrow: calcified nodule; star: heart.",
        "CT shows a calcified nodule. (arrow)",
        "CT shows a calcified nodule. It is marked by an arrow.",
        "There's also a calcified nodule (arrow).",
        "The calcified nodule is marked by a triangle.",
        "CT shows a calcified nodule in the lung.",
    ],
)
def test_each_way_to_mention_an_arrow_gives_its_target(caption):
    assert get_phrases(caption, build_arrow()) == ["calcified nodule"]


@pytest.mark.parametrize(
    ("first", "second", "first_fields", "second_fields"),
    [
        ("black arrow", "white arrow", {"colour": "black"}, {}),
        ("blue arrow", "red arrow", {"colour": "cyan"}, {"colour": "orange"}),
        ("arrow heads", "arrows", {"kind": "arrowhead"}, {}),
        ("curved arrow", "arrow", {"kind": "curved"}, {}),
        ("long arrow", "arrow", {"length": 60}, {}),
        ("thin arrow", "thick arrow", {}, {"width": 12}),
        ("lower arrow", "upper arrow", {"y": 150}, {}),
        ("arrow in B", "arrow in A", {"panel": 1}, {}),
        ("open arrow", "arrow", {"style": "open"}, {"style": "solid"}),
        ("dotted arrow", "open arrow", {"style": "dashed"}, {"style": "open"}),
    ],
)
def test_arrows_match_the_mentions_that_describe_them(first, second, first_fields, second_fields):
    caption = f"CT shows a cyst ({first}) and a stone ({second})."
    assert get_phrases(caption, build_arrow(**second_fields), build_arrow(**first_fields)) == ["stone", "cyst"]


def test_respectively_gives_each_colour_its_own_mention():
    caption = "Red and blue arrows indicate the trachea and the esophagus, respectively."
    mentions = [(caption[slice(*mention.anchor)], mention.description.colours) for mention in find_mentions(caption)]
    assert mentions == [("Red", ("red",)), ("blue", ("blue",))]


def test_an_arrow_matches_the_mention_in_its_own_subcaption():
    caption = "(A) CT shows a cyst (arrow). (B) MRI shows a stone (arrow)."
    assert get_phrases(caption, build_arrow(panel=1), build_arrow(), build_arrow(panel=1)) == ["stone", "cyst", "stone"]


def test_a_panel_without_mentions_continues_the_previous_panel():
    panels = (*PANELS, Panel(box=(400, 0, 600, 200), label="C"))
    caption = "(A) A cyst (arrow). (B) A stone (arrow). (C) The same, a week later."
    assert get_phrases(caption, build_arrow(panel=2), panels=panels) == ["stone"]


@pytest.mark.parametrize(
    ("caption", "arrow"),
    [
        ("(A) CT shows a cyst (red arrowhead). (B) MRI a year later.", build_arrow(panel=1)),
        ("CT shows a cyst (asterisk).", build_arrow()),
        ("CT shows a cyst in the liver, a stone in the kidney, and a fracture of the spine.", build_arrow()),
        ("The double-headed arrow shows the distance from the skin to the cyst.", build_arrow("double")),
        ("CT shows a calcified nodule in the lung.", build_arrow("double")),
        (None, build_arrow()),
    ],
)
def test_an_arrow_that_no_mention_fits_is_unchanged(caption, arrow):
    assert annotate_arrows(caption, arrow) == (arrow,)


def test_a_double_arrow_has_a_phrase_only_if_it_shows_a_finding():
    double_arrow = build_arrow("double")
    assert get_phrases("CT shows a pleural effusion (double arrow).", double_arrow) == ["pleural effusion"]
    assert get_phrases("CT shows a cyst (arrow).", double_arrow, build_arrow()) == [None, "cyst"]


@pytest.mark.parametrize(
    "caption",
    [
        "CT shows a scar with no evidence of recurrent tumor (arrow).",
        "There is no tumor in the liver (arrow).",
        "No residual tumor (arrow).",
    ],
)
def test_a_negated_finding_is_never_the_phrase(caption):
    assert "tumor" not in (get_phrases(caption, build_arrow())[0] or "")


def test_markers_match_mentions_of_their_kind():
    caption = "CT shows ascites (*), a liver cyst (circle), a rib fracture (red box) and a gallstone (arrow)."
    markers = build_marker("box", "red"), build_marker("asterisk"), build_marker("circle")
    arrows, markers = assign_phrases(caption, PANELS[:1], (build_arrow(),), markers)
    assert [pointer.phrase for pointer in (*arrows, *markers)] == ["gallstone", "rib fracture", "ascites", "liver cyst"]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("large mass", "lesion"), ("splenic artery", "vessel"), ("fracture line", "line"), ("surgical clip", "device")],
)
def test_the_phrase_gives_the_target_type(phrase, expected):
    assert annotate_arrows(f"CT shows the {phrase} (arrow).", build_arrow())[0].target_type == expected


def test_an_ambiguous_match_has_a_lower_score():
    arrows = build_arrow(), build_arrow(colour="black", y=90)
    clear = annotate_arrows("CT shows a cyst (white arrow) and a stone (black arrow).", *arrows)
    ambiguous = annotate_arrows("CT shows a cyst (arrow) and a stone (arrow).", *arrows)
    assert 0 < ambiguous[0].phrase_score < 0.7 < clear[0].phrase_score < 1


@pytest.mark.parametrize("space", ["\xa0", "\n", "\u2009"])
def test_other_kinds_of_space_give_the_same_offsets(space):
    caption = "Chest CT. The white arrow points to a calcified nodule in the lung.".replace(" ", space)
    assert annotate_arrows(caption, build_arrow())[0].phrase_span == (38, 54)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("CT shows the “whirl” sign (arrow).", "“whirl” sign"),
        ('CT shows a contrast "blush" (arrow).', 'contrast "blush"'),
        ("The radiograph shows a Codman triangle (arrow).", "Codman triangle"),
        ("CT of the abdomenFree air is seen (arrow).", "Free air"),
    ],
)
def test_a_phrase_is_whole_and_has_no_stray_words(caption, expected):
    assert get_phrases(caption, build_arrow()) == [expected]


def test_a_window_with_more_tokens_than_the_encoder_has_positions_gives_no_phrase():
    assert get_phrases("=" * 300 + "(arrow)" + "=" * 300, build_arrow()) == [None]


PIECES = (
    "(|)|[|]|(A)|(B)|(a–c)|A,|B.|a |b |(left)|Right:|arrow|(arrows in B)|(*)"
    "| shows | and |mass| |. |;|:|\n|箭头|İß|1|ii|\ud800"
)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gives_phrases_that_lie_at_their_offsets(caption):
    assert len(list_panel_labels(caption)) != 1
    arrows = build_arrow(), build_arrow("arrowhead", panel=1)
    arrows, markers = assign_phrases(caption, assign_subcaptions(caption, PANELS), arrows, (build_marker("asterisk"),))
    for pointer in (*arrows, *markers):
        assert pointer.phrase == (pointer.phrase_span and caption[slice(*pointer.phrase_span)])
        assert (pointer.phrase is None) == (pointer.phrase_score is None) == (pointer.target_type is None)


def test_a_colour_that_an_earlier_panel_explains_outranks_a_mention_of_another_style():
    caption = "(A) Angiogram of the feeding artery (black arrow). (B) A later frame shows the nidus (open arrow)."
    arrows = build_arrow(colour="black", panel=1, style="solid"), build_arrow(panel=1, y=120, style="open")
    assert get_phrases(caption, *arrows) == ["feeding artery", "nidus"]
