"""What the outliner is told about an arrow or an asterisk."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from figpoint.results import Point, TargetType

CONDITION_COUNT = len(TargetType) + 2  # one-hot: no type, then each type; last, 1 for an asterisk
MAX_RELATED_ARROWS = 4
_PREPOSITION = re.compile(r"\s(?:of|in|with|within|on|at|from|along)\s")
_PLURAL_ENDING = re.compile(r"(?:[^sui]s|ae|ci|ei)$")  # cysts, bullae, foci, nuclei; not mass, thrombus, stenosis


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """An arrow's tip and unit direction in figure pixels, or an asterisk's centre with any direction."""

    tip: Point
    direction: Point
    colour: str | None = None
    phrase: str | None = None
    target_type: TargetType | None = None
    is_asterisk: bool = False


def encode_target_type(target_type: str | None) -> int:
    """Return the index of `target_type` among the conditions, which is 0 for None."""
    return 0 if target_type is None else 1 + list(TargetType).index(TargetType(target_type))


def may_share_target(a: Prompt, b: Prompt) -> bool:
    """Return whether two pointers may mean one object. Authors distinguish targets by phrase, or else by colour."""
    if a.phrase and b.phrase:
        return a.phrase.casefold() == b.phrase.casefold()
    return a.colour == b.colour and a.is_asterisk == b.is_asterisk


def is_plural(phrase: str | None) -> bool:
    """Return whether the head noun of an English `phrase` is plural, as in "cysts in the liver"."""
    return bool(phrase and _PLURAL_ENDING.search(_PREPOSITION.split(phrase.lower(), maxsplit=1)[0]))


def list_related_arrows(prompt: Prompt, prompts: Sequence[Prompt]) -> list[Prompt]:
    """Return the nearest other arrows among `prompts` that may share the target of `prompt`.

    An asterisk has none. Nor has an arrow with a plural phrase, whose arrows each mean an object of their own: given
    them together, the outliner takes whatever they surround.
    """
    if prompt.is_asterisk or is_plural(prompt.phrase):
        return []
    related = [
        other for other in prompts if other is not prompt and not other.is_asterisk and may_share_target(prompt, other)
    ]
    return sorted(related, key=lambda other: math.dist(prompt.tip, other.tip))[:MAX_RELATED_ARROWS]
