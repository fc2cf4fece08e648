import pytest

from figpoint.methods.default.regions.prompts import Prompt, list_related_arrows


@pytest.mark.parametrize(
    ("phrase", "related_count"),
    [("mass", 1), ("stenosis of both arteries", 1), (None, 1), ("Cysts in the liver", 0), ("calcified foci", 0)],
)
def test_arrows_with_one_phrase_are_related_unless_it_is_plural(phrase, related_count):
    prompts = [Prompt(tip=(x, 0), direction=(0, 1), phrase=phrase) for x in (0, 9)]
    assert len(list_related_arrows(prompts[0], prompts)) == related_count
