import random

import pytest

from figpoint.captions.mentions import find_mentions
from figpoint.captions.tagger import NO_ANCHOR
from figpoint.results import TargetType
from training.captions.augmentation import augment_examples, insert_typed_phrases, remove_mentions
from training.captions.examples import WRITTEN_PATH, convert_figure_row, parse_written_line
from training.captions.unlabelled import generate_unlabelled_examples


def list_phrases(example):
    return [example.text[slice(*target.span)] for target in example.targets]


def is_mention(example):
    return example.anchor in [mention.anchor for mention in find_mentions(example.text)]


def test_every_written_sentence_has_one_phrase_for_each_mention():
    lines = WRITTEN_PATH.read_text("utf-8").splitlines()[1:]
    assert all(list(parse_written_line(line)) for line in lines)
    with pytest.raises(ValueError, match="2 mentions and 1 phrases"):
        list(parse_written_line("A «cyst» (arrow) and a stone (arrowhead)."))


def test_a_figure_phrase_is_aligned_to_the_mention_that_follows_it():
    arrows = [{"phrase": "the stone", "target_type": "focus"}, {"phrase": "cyst", "target_type": "lesion"}]
    row = {"caption": "A cyst (arrow) near the stone (arrowhead).", "arrows": arrows, "article": "1", "set": "arrows"}
    assert list(map(list_phrases, convert_figure_row(row))) == [["cyst"], ["stone"]]


def test_variants_keep_a_whole_phrase_and_a_pointer_word():
    examples = list(parse_written_line("A «renal cyst» (white arrow) and a «stone» (arrowhead)."))
    variants = augment_examples(examples, random.Random(1))
    assert len({variant.text for variant in variants}) > 2
    assert {phrase for variant in variants for phrase in list_phrases(variant)} == {"renal cyst", "stone"}
    assert all(variant.text[variant.anchor[1]] == ")" for variant in variants if variant.anchor != NO_ANCHOR)


def test_removing_the_mentions_makes_their_phrases_joint_targets():
    (example,) = remove_mentions(list(parse_written_line("A «cyst» (white arrow) and a «stone» (arrowhead).")))
    assert (example.text, example.anchor) == ("A cyst and a stone.", NO_ANCHOR)
    assert list_phrases(example) == ["cyst", "stone"]


def test_a_typed_phrase_replaces_the_phrase_and_its_type():
    examples = insert_typed_phrases(list(parse_written_line("CT shows a «cyst» (arrow).")), random.Random(0))
    types = {list_phrases(each)[0]: list(TargetType)[each.targets[0].type_probabilities.argmax()] for each in examples}
    assert (types["guidewire"], types["portal vein"]) == ("line", "vessel")


def test_unlabelled_examples_are_distinct_mentions():
    texts = ["CT shows a cyst in the liver and free fluid.", "MRI reveals a mass with edema of the thigh."]
    examples = generate_unlabelled_examples(texts, 50)
    assert len({(example.text, example.anchor) for example in examples}) == 50
    assert all(is_mention(example) for example in examples if example.anchor != NO_ANCHOR)
