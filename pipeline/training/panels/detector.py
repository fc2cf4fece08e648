"""Trains the panel detector's finder and voter together, on synthetic and real figures."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from figpoint.imaging.arrays import Floats
from figpoint.methods.default.panels.network import DISTANCE_SCALE
from training.core.loop import to_channels_last, train_model
from training.core.options import TrainingOptions
from training.core.quantisation import export_quantised, spawn_calibration_generators
from training.datasets.rows import load_or_compute
from training.panels.composition import SourceDataset
from training.panels.networks import WHITE_LEVEL, Finder, Voter
from training.panels.samples import BatchSampler, Sample, generate_samples
from training.synthesis.randomness import Random

ROUNDS = ((16_000, 8000), (32_000, 11_000))  # the number of new samples and of steps in each round
VALIDATION_SAMPLE_COUNT = 400  # synthetic figures with a seed of their own
VALIDATION_BATCH_COUNT = 16


def _compute_label_losses(outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Return a focal loss on the cells that contain a label, and an L1 loss on its offset and height near them."""
    is_centre, is_near = targets[:, 0], targets[:, 4]
    entropy = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_centre, reduction="none")
    focal = entropy * (outputs[:, 0].sigmoid() - is_centre).square() * (1 - is_near + is_centre)
    errors = (outputs[:, 1:] - targets[:, 1:4]).abs().sum(1) * is_near
    return {"label": focal.sum() / (is_centre.sum() + 8), "offset": errors.sum() / (is_near.sum() + 8)}


def _compute_areas(distances: Tensor) -> Tensor:
    return (distances[:, 0] + distances[:, 2]).clamp(min=0.01) * (distances[:, 1] + distances[:, 3]).clamp(min=0.01)


def _compute_vote_losses(votes: Tensor, targets: Tensor) -> dict[str, Tensor]:
    expected, weights = targets[:, :4], targets[:, 5] / targets[:, 5].sum()
    distances = DISTANCE_SCALE * votes[:, :4].clamp(-0.2, 4).expm1()
    intersections = _compute_areas(torch.minimum(distances, expected))
    ious = intersections / (_compute_areas(distances) + _compute_areas(expected) - intersections)
    quality = ious.detach().square() * (weights > 0)
    return {
        "edge": ((votes[:, :4] - (expected / DISTANCE_SCALE).log1p()).abs().sum(1) * weights).sum(),
        "box": 2 * ((1 - ious) * weights).sum(),
        "quality": functional.binary_cross_entropy_with_logits(votes[:, 4], quality),
        "kind": functional.binary_cross_entropy_with_logits(votes[:, 5], targets[:, 4], weights, reduction="sum") / 2,
    }


def _load_sampler(options: TrainingOptions, sample_count: int, seed: int) -> BatchSampler:
    def generate() -> list[Sample]:
        dataset = SourceDataset.load(options.data_directory, options.run_directory)
        return generate_samples(dataset, options.scale_count(sample_count), seed)

    return BatchSampler(load_or_compute(options.run_directory / f"samples{seed}.pickle", generate))


@torch.no_grad()
def _export_networks(finder: Finder, voter: Voter, batches: list[list[Floats]], directory: Path) -> None:
    """Quantise and write both networks. `batches` of images and hints set the activation ranges."""
    finder_inputs = [{"view": torch.from_numpy(view).permute(0, 3, 1, 2).float() - WHITE_LEVEL} for view, _ in batches]
    voter_inputs = [
        {"features": finder.cpu()(**inputs)[0], "hints": torch.from_numpy(hints)}
        for inputs, (_, hints) in zip(finder_inputs, batches, strict=True)
    ]
    export = partial(export_quantised, free_axes=(0, 2, 3), float_layers=("/head/head.1",))
    centres = {"view": WHITE_LEVEL}
    export(finder, directory / "panel_finder.onnx", finder_inputs, ["features", "letters"], centres=centres)
    export(voter, directory / "panel_voter.onnx", voter_inputs, ["votes"])


def train_detector(options: TrainingOptions) -> None:
    """Write default/panel_finder.onnx and default/panel_voter.onnx."""
    finder, voter = Finder(), Voter()
    model = to_channels_last(nn.ModuleList([finder, voter]).to(options.device))
    validation_sampler = _load_sampler(options, VALIDATION_SAMPLE_COUNT, seed=len(ROUNDS))

    def compute_losses(sampler: BatchSampler, rng: Random) -> dict[str, Tensor]:
        tensors = (torch.from_numpy(array).to(options.device) for array in sampler.sample_batch(rng))
        images, hints, label_targets, panel_targets = tensors
        features, label_maps = finder(images.permute(0, 3, 1, 2).float() - WHITE_LEVEL)
        votes = voter(features, hints.contiguous(memory_format=torch.channels_last)).float()
        return _compute_label_losses(label_maps.float(), label_targets) | _compute_vote_losses(votes, panel_targets)

    def validate() -> dict[str, float]:
        generators = np.random.default_rng(0).spawn(options.scale_count(VALIDATION_BATCH_COUNT))
        box_losses = [compute_losses(validation_sampler, rng)["box"].item() for rng in generators]
        return {"validation_iou": 1 - float(np.mean(box_losses)) / 2}

    for seed, (sample_count, step_count) in enumerate(ROUNDS):
        sampler = _load_sampler(options, sample_count, seed)
        train_model(
            model,
            partial(compute_losses, sampler),
            step_count=options.scale_count(step_count),
            checkpoint=options.run_directory / f"detector{seed}.pt",
            learning_rate=2.5e-3 / (1 + 0.7 * seed),
            weight_decay=0.05,
            seed=seed,
            validate=validate,
        )
        calibration_batches = [sampler.sample_batch(rng)[:2] for rng in spawn_calibration_generators()]
        del sampler
    _export_networks(finder, voter, calibration_batches, options.model_directory / "default")
