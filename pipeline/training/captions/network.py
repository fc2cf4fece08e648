"""The phrase tagger's network and tokenizer."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from figpoint.captions.tagger import TokenClass, encode_window
from figpoint.results import TargetType
from training.core.pretrained import locate_pretrained

VOCABULARY_SIZE = 19_000
PAIR_SIZE = 32  # dimensions of the product between a span's first and last token
INSIDE_WEIGHT = 0.3  # of the sum of the scores of the tokens within a span
MASKED_LOGIT = -1e4
MAX_OFFSET = 48  # tokens from the anchor; a token further away has the same offset features
OFFSET_SCALES = (0.5, 1.5, 2.5, 3.5, 5, 7, 10, 14, 20, 28, 40)  # the offsets at which a feature is half on


def build_tokenizer(encoder_id: str, texts: Iterable[str]) -> tuple[Tokenizer, list[int]]:
    """Return the encoder's tokenizer reduced to `VOCABULARY_SIZE` tokens, and the original id of each.

    It keeps the special tokens, the tokens of `texts`, ASCII suffixes, and then the most frequent ASCII words.
    """
    tokenizer = AutoTokenizer.from_pretrained(locate_pretrained(encoder_id)).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    definition = json.loads(tokenizer.to_str())
    vocabulary = definition["model"]["vocab"]
    used_ids = {token["id"] for token in definition["added_tokens"]}
    used_ids.update(token_id for text in texts for token_id in encode_window(tokenizer, text, (0, len(text))).token_ids)

    def rank_token(token: str) -> tuple[bool, bool, bool, int]:
        is_foreign = not token.isascii() or token.startswith("[unused")
        return vocabulary[token] not in used_ids, is_foreign, not token.startswith("##"), vocabulary[token]

    tokens = sorted(sorted(vocabulary, key=rank_token)[:VOCABULARY_SIZE], key=vocabulary.get)
    new_ids = definition["model"]["vocab"] = {token: index for index, token in enumerate(tokens)}
    for token in definition["added_tokens"]:
        token["id"] = new_ids[token["content"]]
    for name, token in definition["post_processor"]["special_tokens"].items():
        token["ids"] = [new_ids[name]]
    return Tokenizer.from_str(json.dumps(definition)), [vocabulary[token] for token in tokens]


class SpanHead(nn.Module):
    """Scores every span of whole words, and each token's target type."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.boundaries = nn.Linear(hidden_size, 3 + 2 * PAIR_SIZE)
        self.types = nn.Linear(hidden_size, len(TargetType))

    def forward(self, hidden: Tensor, token_classes: Tensor) -> tuple[Tensor, Tensor]:
        """Return span log-probabilities, (batch, token_count²), and type logits, (batch, token_count, type_count)."""
        scores = self.boundaries(hidden).float()
        first, last, inside, first_pair, last_pair = scores.split([1, 1, 1, PAIR_SIZE, PAIR_SIZE], -1)
        inside_sums = INSIDE_WEIGHT * inside.cumsum(1)
        logits = (first - inside_sums) + (last + inside_sums).transpose(1, 2)
        logits = logits + first_pair @ last_pair.transpose(1, 2) / math.sqrt(PAIR_SIZE)
        is_first = token_classes >= int(TokenClass.WORD_START)
        is_last = torch.cat([is_first[:, 1:], torch.zeros_like(is_first[:, :1])], 1)
        positions = torch.arange(token_classes.shape[1], device=hidden.device)
        is_ordered = (positions[:, None] <= positions) & ((positions[:, None] > 0) | (positions == 0))
        is_valid = is_first[:, :, None] & is_last[:, None, :] & is_ordered
        return (logits + ~is_valid * MASKED_LOGIT).flatten(1).log_softmax(1), self.types(hidden).float()


class AnchorEmbedding(nn.Module):
    """Marks the anchor's tokens, and gives every other token its side of the anchor and its distance from it."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        offsets, scales = torch.arange(-MAX_OFFSET, MAX_OFFSET + 1)[:, None], torch.tensor(OFFSET_SCALES)
        nearness = 1 / (1 + (offsets / scales) ** 4)
        sides = [torch.cat([nearness, torch.ones_like(offsets)], 1) * side for side in (offsets < 0, offsets > 0)]
        self.features = nn.Buffer(torch.cat([*sides, 4 * (offsets == 0)], 1), persistent=False)
        self.vectors = nn.Parameter(0.07 * torch.randn(self.features.shape[1], hidden_size))

    def forward(self, anchor_masks: Tensor) -> Tensor:
        """Return (batch, token_count, hidden_size), which is zero for a row without an anchor."""
        is_reached = (anchor_masks.cumsum(1) > 0).float()
        before = (1 - is_reached).cumsum(1)
        offsets = (is_reached - anchor_masks).cumsum(1) + (before - before[:, -1:] - 1) * (1 - is_reached)
        features: Tensor = self.features[(offsets.clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET).long()]
        return (features * is_reached[:, -1:, None]) @ self.vectors


class PhraseTagger(nn.Module):
    """The first `layer_count` layers of a BERT encoder, with frozen 8-bit embeddings of the tokens `original_ids`.

    The anchor is added after `shared_layer_count` layers, so those run once for all the mentions of a window.
    """

    word_codes: Tensor
    word_scales: Tensor

    def __init__(self, encoder_id: str, original_ids: list[int], layer_count: int, shared_layer_count: int) -> None:
        super().__init__()
        self.shared_layer_count = shared_layer_count
        pretrained = AutoModel.from_pretrained(locate_pretrained(encoder_id), add_pooling_layer=False).float()
        hidden_size = pretrained.config.hidden_size
        self.head_size = hidden_size // pretrained.config.num_attention_heads
        embeddings = pretrained.embeddings
        words = embeddings.word_embeddings.weight.detach()[original_ids]
        self.register_buffer("word_scales", words.abs().amax(1, keepdim=True) / 127)
        self.register_buffer("word_codes", (words / self.word_scales).round().to(torch.int8))
        self.class_embeddings = nn.Parameter(
            embeddings.token_type_embeddings.weight[0].detach().repeat(len(TokenClass), 1)
        )
        self.anchor_embedding = AnchorEmbedding(hidden_size)
        self.encoder = nn.ModuleDict(
            {
                "positions": embeddings.position_embeddings,
                "norm": embeddings.LayerNorm,
                "layers": pretrained.encoder.layer[:layer_count],
            }
        )
        self.head = SpanHead(hidden_size)

    def forward(self, token_ids: Tensor, token_classes: Tensor, anchor_masks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output of `SpanHead`. `token_ids` and `token_classes` may have one row for all `anchor_masks`."""
        positions = torch.arange(token_ids.shape[1], device=token_ids.device)
        hidden = self.word_codes[token_ids].float() * self.word_scales[token_ids] + self.encoder["positions"](positions)
        hidden = self.encoder["norm"](hidden + functional.embedding(token_classes, self.class_embeddings))
        hidden = functional.dropout(hidden, 0.1, self.training)
        attention_bias = (token_classes == 0)[:, None, None, :] * MASKED_LOGIT
        for index, layer in enumerate(self.encoder["layers"].children()):
            if index == self.shared_layer_count:
                hidden = hidden + self.anchor_embedding(anchor_masks)
            hidden = self._run_layer(layer, hidden, attention_bias)
        outputs: tuple[Tensor, Tensor] = self.head(hidden, token_classes)
        return outputs

    @torch.no_grad()
    def prune_neurons(self, batches: Iterable[tuple[Tensor, Tensor, Tensor]], neuron_count: int) -> None:
        """Keep the `neuron_count` feed-forward neurons of each layer that vary its output most on `batches`."""
        layers: list[Any] = list(self.encoder["layers"].children())
        activations: defaultdict[nn.Module, list[Tensor]] = defaultdict(list)
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(
                    layer.output.dense.register_forward_pre_hook(
                        lambda module, values: activations[module].append(values[0].flatten(0, 1))
                    )
                )
            for inputs in batches:
                self(*inputs)
        for layer in layers:
            producer, consumer = layer.intermediate.dense, layer.output.dense
            variance, mean = torch.var_mean(torch.cat(activations[consumer]), 0)
            order = (variance * consumer.weight.square().sum(0)).argsort(descending=True)
            kept, removed = order[:neuron_count], order[neuron_count:]
            consumer.bias += consumer.weight[:, removed] @ mean[removed]
            consumer.weight = nn.Parameter(consumer.weight[:, kept].contiguous())
            producer.weight, producer.bias = nn.Parameter(producer.weight[kept]), nn.Parameter(producer.bias[kept])

    def _run_layer(self, layer: Any, hidden: Tensor, attention_bias: Tensor) -> Tensor:
        """Run a `BertLayer` with plain attention, which exports to a small graph."""
        projections = layer.attention.self
        query, key, value = (
            projection(hidden).reshape(*hidden.shape[:2], -1, self.head_size).transpose(1, 2)
            for projection in (projections.query, projections.key, projections.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, attention_bias.to(query.dtype))
        hidden = layer.attention.output(attended.transpose(1, 2).flatten(2), hidden)
        output: Tensor = layer.output(layer.intermediate(hidden), hidden)
        return output
