"""The BLSTM and its training, which are the same for the Npen++ and the Radon features."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from figpoint.imaging.arrays import Floats
from figpoint.methods.classic.arrows.classification import BATCH_SIZE, FEATURE_EXTRACTORS
from figpoint.methods.classic.arrows.features import normalize_orientation
from training.classic.outlines import Outlines
from training.core.export import export_onnx
from training.core.loop import train_model
from training.core.options import TrainingOptions
from training.synthesis.randomness import Random

REAL_COUNT, SYNTHETIC_COUNT, NEGATIVE_COUNT, HARD_NEGATIVE_COUNT = 12, 14, 22, 48  # outlines in a batch
HARD_NEGATIVE_FRACTION = 0.12  # of the non-arrows: those with the highest logits after a quarter of the steps
LEARNING_RATE = 6e-3
DISTORTION_SIGMA = 0.04  # of each entry of the random linear map


class Blstm(nn.Module):
    """A bidirectional LSTM whose outputs are max-pooled over the sequence to give the logit of an arrow."""

    def __init__(self, feature_count: int, hidden_size: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(feature_count, hidden_size), nn.LayerNorm(hidden_size), nn.ReLU())
        self.lstm = nn.LSTM(hidden_size, hidden_size, batch_first=True, bidirectional=True)
        self.decide = nn.Sequential(nn.Linear(2 * hidden_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, 1))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.decide(self.lstm(self.embed(features))[0].amax(dim=1))
        return logits[:, 0]


def train_blstm(options: TrainingOptions, outlines: Outlines, name: str, *, hidden_size: int, step_count: int) -> None:
    """Train a BLSTM on the CPU on the features `name`, with hard negative mining, and export classic/`name`.onnx."""
    torch.manual_seed(0)

    def compute_features(batch: Sequence[Floats]) -> Tensor:
        return torch.from_numpy(FEATURE_EXTRACTORS[name](normalize_orientation(batch)))

    example = compute_features(outlines.real[:8])
    model = Blstm(example.shape[2], hidden_size)
    counts = REAL_COUNT, SYNTHETIC_COUNT, NEGATIVE_COUNT, HARD_NEGATIVE_COUNT
    labels = (torch.arange(sum(counts)) < REAL_COUNT + SYNTHETIC_COUNT).float()

    def compute_losses(hard_negatives: list[Floats], rng: Random) -> dict[str, Tensor]:
        pools = zip((outlines.real, outlines.synthetic, outlines.other, hard_negatives), counts, strict=True)
        batch = [pool[index] for pool, count in pools for index in rng.integers(len(pool), size=count)]
        logits = model(compute_features(_distort_outlines(rng, batch)))
        return {"cross_entropy": nn.functional.binary_cross_entropy_with_logits(logits, labels)}

    def train_phase(phase: int, hard_negatives: list[Floats], phase_step_count: int) -> None:
        train_model(
            model,
            partial(compute_losses, hard_negatives),
            step_count=options.scale_count(phase_step_count),
            checkpoint=options.run_directory / f"{name}-{phase}.pt",
            learning_rate=LEARNING_RATE,
            seed=phase,
            mixed_precision=False,
        )

    train_phase(0, outlines.other, step_count // 4)
    with torch.no_grad():
        logits = torch.cat(
            [model(compute_features(batch)) for batch in batched(outlines.other, BATCH_SIZE, strict=False)]
        )
    hard_indices = logits.topk(int(HARD_NEGATIVE_FRACTION * len(logits))).indices.tolist()
    train_phase(1, [outlines.other[index] for index in hard_indices], step_count - step_count // 4)
    export_onnx(model, options.model_directory / f"classic/{name}.onnx", {"features": example}, ["logit"])


def _distort_outlines(rng: Random, batch: list[Floats]) -> list[Floats]:
    """Return the outlines with a random linear distortion; half are also mirrored."""
    maps = np.eye(2) + rng.normal(0, DISTORTION_SIGMA, (len(batch), 2, 2))
    maps[:, 1] *= rng.choice((-1, 1), (len(batch), 1))
    return [outline @ matrix for outline, matrix in zip(batch, maps, strict=True)]
