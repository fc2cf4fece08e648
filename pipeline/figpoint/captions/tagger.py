"""The phrase tagger: a transformer that scores every span of a window as the target of a mention."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from figpoint import models
from figpoint.imaging.arrays import Floats
from figpoint.results import Span

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MODEL_NAME = "captions/phrase_tagger"
TOKENIZER_NAME = f"{MODEL_NAME}.tokenizer.json"
CANDIDATE_COUNT = 16  # spans kept for each mention
MAX_TOKEN_COUNT = 320  # a longer window is not English prose, and is not tagged
NO_ANCHOR: Span = (0, 0)  # asks for the one finding of a text that mentions no pointer

# A capital also starts a word, since captions often lose the space after their title: "of the abdomenAxial slice".
_WORD = re.compile(r"\w+?(?<=[a-z]{3})(?=[A-Z][a-z])|\w+|[^\w\s\ud800-\udfff]")


class TokenClass(IntEnum):
    """A token's role in its word, which the uncased vocabulary does not show."""

    PADDING = 0
    CONTINUATION = 1
    WORD_START = 2
    CAPITALISED_WORD_START = 3


class EncodedWindow(NamedTuple):
    """The tokens of a window. `word_spans` has the offsets of each token's word, and (0, 0) for a special token."""

    token_ids: list[int]
    token_classes: list[TokenClass]
    word_spans: list[Span]

    def mask_tokens(self, span: Span) -> list[bool]:
        """Return whether each token's word overlaps `span`."""
        return [start < span[1] and span[0] < end for start, end in self.word_spans]


class PhraseCandidate(NamedTuple):
    """A possible phrase. `type_probabilities` is in the order of `TargetType`."""

    span: Span
    probability: float
    type_probabilities: Floats


def encode_window(tokenizer: Tokenizer, text: str, window: Span) -> EncodedWindow:
    """Tokenise `text[window[0]:window[1]]`. Offsets refer to the whole of `text`."""
    words = list(_WORD.finditer(text, *window))
    encoding = tokenizer.encode([word[0] for word in words], is_pretokenized=True)
    word_indexes = encoding.word_ids
    token_classes = [
        TokenClass.CONTINUATION
        if index is not None and index == previous_index
        else TokenClass.CAPITALISED_WORD_START
        if index is not None and words[index][0][0].isupper()
        else TokenClass.WORD_START
        for previous_index, index in zip([None, *word_indexes], word_indexes, strict=False)
    ]
    word_spans = [(0, 0) if index is None else words[index].span() for index in word_indexes]
    return EncodedWindow(encoding.ids, token_classes, word_spans)


def decode_candidates(
    encoded: EncodedWindow, span_indexes: Sequence[int], probabilities: Sequence[float], type_logits: Floats
) -> list[PhraseCandidate]:
    """Convert the network's output for one mention to candidates. The probability that remains is of no phrase.

    Args:
        encoded: The window.
        span_indexes: Each span as `first_token * token_count + last_token`. Index 0 stands for no phrase.
        probabilities: The probability of each span.
        type_logits: (token_count, type_count). Their mean over a span's tokens gives its target type.
    """
    candidates = []
    for span_index, probability in zip(span_indexes, probabilities, strict=True):
        first, last = divmod(span_index, len(type_logits))
        if first and probability:
            odds = np.exp(type_logits[first : last + 1].sum(0) / (last + 1 - first))
            span = encoded.word_spans[first][0], encoded.word_spans[last][1]
            candidates.append(PhraseCandidate(span, probability, odds / odds.sum()))
    return candidates


def tag_window(caption: str, window: Span, anchors: Sequence[Span]) -> list[list[PhraseCandidate]]:
    """Return the most probable phrases in `window` for each of `anchors`, most probable first."""
    encoded = encode_window(_load_tokenizer(), caption, window)
    if len(encoded.token_ids) > MAX_TOKEN_COUNT:
        return [[] for _ in anchors]
    span_log_probabilities, type_logits = models.run_model(
        MODEL_NAME,
        token_ids=np.array([encoded.token_ids], np.int64),
        token_classes=np.array([encoded.token_classes], np.int64),
        anchor_masks=np.array([encoded.mask_tokens(anchor) for anchor in anchors], np.float32),
    )
    candidates = []
    for log_probabilities, logits in zip(span_log_probabilities, type_logits, strict=True):
        span_indexes = np.argsort(-log_probabilities)[:CANDIDATE_COUNT]
        probabilities = np.exp(log_probabilities[span_indexes])
        candidates.append(decode_candidates(encoded, span_indexes.tolist(), probabilities.tolist(), logits))
    return candidates


@cache
def _load_tokenizer() -> Tokenizer:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(models.locate_model_file(TOKENIZER_NAME)))
