"""Training, prediction and export of the phrase tagger."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from tokenizers import Tokenizer
from torch import Tensor, nn

from figpoint.captions.selection import compute_word_f1, count_words, select_phrase
from figpoint.captions.tagger import CANDIDATE_COUNT, EncodedWindow, PhraseCandidate, decode_candidates, encode_window
from figpoint.results import TargetType
from training.captions.examples import Example
from training.core.export import export_onnx
from training.core.loop import train_model

PREDICTION_BATCH_SIZE = 32
NEW_PARAMETER_RATE_FACTOR = 10  # on the learning rate of the parameters that are not pretrained
TYPE_LOSS_WEIGHT = 1.0
BUCKET_FRACTION = 0.08  # a batch is drawn from this fraction of the examples, sorted by length


class EncodedExamples:
    """Examples as padded tensors on `device`. Targets are stored as (first token, last token) and probability."""

    def __init__(self, examples: Sequence[Example], tokenizer: Tokenizer, device: str) -> None:
        self.examples = examples
        self.windows = [encode_window(tokenizer, example.text, example.window) for example in examples]
        self.lengths = np.array([len(window.token_ids) for window in self.windows])
        inputs = np.zeros((3, len(examples), self.lengths.max()), np.int64)
        spans = np.zeros((len(examples), CANDIDATE_COUNT + 1, 2), np.int64)
        probabilities = np.zeros(spans.shape[:2], np.float32)
        types = np.zeros((len(examples), len(TargetType)), np.float32)
        for index, (example, window) in enumerate(zip(examples, self.windows, strict=True)):
            inputs[:, index, : self.lengths[index]] = *window[:2], window.mask_tokens(example.anchor)
            for rank, target in enumerate(example.targets[:CANDIDATE_COUNT]):
                if tokens := _find_token_range(window, target):
                    spans[index, rank], probabilities[index, rank] = tokens, target.probability
            types[index] = example.targets[0].type_probabilities if example.targets else 0
        probabilities[:, -1] = (1 - probabilities.sum(1)).clip(0)
        self.inputs, self.spans, self.probabilities, self.types = (
            torch.from_numpy(array).to(device) for array in (inputs, spans, probabilities, types)
        )

    def select_inputs(self, indexes: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Return the network's inputs for the examples `indexes`, padded to the longest."""
        token_ids, token_classes, anchor_masks = self.inputs[:, indexes.tolist(), : self.lengths[indexes].max()]
        return token_ids, token_classes, anchor_masks.float()


def fit_tagger(
    model: nn.Module,
    data: EncodedExamples,
    held_out: EncodedExamples,
    *,
    batch_size: int,
    step_count: int,
    learning_rate: float,
    checkpoint: Path,
    seed: int = 0,
) -> None:
    """Train `model` on the target distributions of `data`, and report its accuracy on `held_out` as it runs."""
    order = np.argsort(data.lengths)

    def compute_losses(generator: np.random.Generator) -> dict[str, Tensor]:
        fractions = generator.random() + BUCKET_FRACTION * (generator.random(batch_size) - 0.5)
        reflected = 1 - np.abs(1 - np.abs(fractions))
        indexes = order[(reflected * (len(order) - 1)).round().astype(int)]
        log_probabilities, type_logits = model(*data.select_inputs(indexes))
        rows = torch.from_numpy(indexes).to(type_logits.device)
        first, last = data.spans[rows].unbind(-1)
        positions = torch.arange(type_logits.shape[1], device=rows.device)
        span_loss = -(log_probabilities.gather(1, first * len(positions) + last) * data.probabilities[rows]).sum(1)
        is_inside = (first[:, :1] <= positions) & (positions <= last[:, :1])
        pooled = (type_logits * is_inside[..., None]).sum(1) / is_inside.sum(1, keepdim=True)
        type_loss = nn.functional.cross_entropy(pooled, data.types[rows])
        return {"span": span_loss.mean(), "type": TYPE_LOSS_WEIGHT * type_loss}

    def build_optimizer(_: Iterable[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        parameters = defaultdict(list)
        for name, parameter in model.named_parameters():
            parameters[1 if name.startswith("encoder.") else NEW_PARAMETER_RATE_FACTOR].append(parameter)
        groups = [{"params": group, "rate_factor": factor} for factor, group in parameters.items()]
        return torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)

    train_model(
        model,
        compute_losses,
        step_count=step_count,
        checkpoint=checkpoint,
        learning_rate=learning_rate,
        seed=seed,
        build_optimizer=build_optimizer,
        validate=lambda: measure_accuracy(held_out.examples, predict_candidates(model, held_out)),
    )


@torch.no_grad()
def predict_candidates(model: nn.Module, data: EncodedExamples) -> list[list[PhraseCandidate]]:
    """Return the most probable phrases of each example in `data`."""
    candidates: list[list[PhraseCandidate]] = [[] for _ in data.windows]
    order = np.argsort(data.lengths)
    for start in range(0, len(order), PREDICTION_BATCH_SIZE):
        indexes = order[start : start + PREDICTION_BATCH_SIZE]
        log_probabilities, type_logits = model(*data.select_inputs(indexes))
        top = log_probabilities.topk(min(CANDIDATE_COUNT, log_probabilities.shape[1]))
        outputs = zip(top.indices.tolist(), top.values.exp().tolist(), type_logits.cpu().numpy(), strict=True)
        for index, output in zip(indexes, outputs, strict=True):
            candidates[index] = decode_candidates(data.windows[index], *output)
    return candidates


def measure_accuracy(examples: Sequence[Example], predictions: Sequence[list[PhraseCandidate]]) -> dict[str, float]:
    """Return the mean word F1 of each source, and the accuracy of the target type, on the examples with one phrase."""
    measures = defaultdict(list)
    for example, candidates in zip(examples, predictions, strict=True):
        if len(example.targets) != 1:
            continue
        target, phrase = example.targets[0], select_phrase(example.text, candidates)
        expected, actual = (count_words(example.text[slice(*item.span)] if item else "") for item in (target, phrase))
        measures[example.source].append(compute_word_f1(expected, actual))
        if phrase and target.type_probabilities.any():
            measures["type_accuracy"].append(target.type_probabilities[list(TargetType).index(phrase.target_type)])
    return {name: float(np.mean(values)) for name, values in sorted(measures.items())}


def export_tagger(model: nn.Module, data: EncodedExamples, path: Path) -> None:
    """Write `model` to `path` as ONNX with 8-bit matrix products."""
    token_ids, token_classes, anchor_masks = data.select_inputs(np.zeros(2, int))
    inputs = {"token_ids": token_ids[:1], "token_classes": token_classes[:1], "anchor_masks": anchor_masks}
    with TemporaryDirectory() as directory:
        float_path = Path(directory, path.name)
        export_onnx(model, float_path, inputs, ["span_log_probabilities", "type_logits"], free_axes=(0, 1))
        network = onnx.load(float_path)
        network.graph.ClearField("value_info")  # it gives the window and the anchors one batch size
        for graph_input in network.graph.input[:2]:
            graph_input.type.tensor_type.shape.dim[0].dim_value = 1  # one window, for any number of anchors
        for graph_output in network.graph.output:
            for axis, dimension in enumerate(graph_output.type.tensor_type.shape.dim):
                dimension.dim_param = f"{graph_output.name}_{axis}"
        path.parent.mkdir(parents=True, exist_ok=True)
        # 7-bit weights cannot saturate the 16-bit sums of processors without VNNI.
        quantize_dynamic(network, path, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)


def _find_token_range(window: EncodedWindow, target: PhraseCandidate) -> tuple[int, int] | None:
    """Return the first and last token of the words that `target` overlaps."""
    first = bisect_right(window.word_spans, target.span[0], 1, len(window.word_spans) - 1, key=itemgetter(1))
    last = bisect_left(window.word_spans, target.span[1], 1, len(window.word_spans) - 1, key=itemgetter(0)) - 1
    return (first, last) if first <= last else None
