"""Training of the arrow proposer in four rounds, the later ones with the previous round's hard negatives."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from figpoint.imaging import geometry
from figpoint.imaging.arrays import Floats
from figpoint.methods.default.markers.arrow_proposer import CELL_SIZE, TYPICAL_HEAD_SIZE
from training.arrows.cache import load_or_generate_records
from training.arrows.features import add_feature_outputs
from training.arrows.generator import SampleGenerator, crop_real_arrows
from training.arrows.mining import match_label, mine_hard_negatives, run_proposer
from training.arrows.networks import PIXEL_CENTRE, Proposer
from training.arrows.sources import Sample, SourceFigure
from training.core.loop import to_channels_last, train_model
from training.core.options import TrainingOptions
from training.core.quantisation import export_quantised, spawn_calibration_generators
from training.synthesis.randomness import Random
from training.synthesis.replay import Record

ROUNDS = (  # the sample count, the step count and the learning rate
    (24_000, 5_000, 4e-3),
    (50_000, 12_000, 3.5e-3),
    (80_000, 20_000, 2.5e-3),
    (45_000, 10_000, 1.6e-3),
)
BATCH_SIZE = 32
SAMPLE_SIDE = 128  # pixels
GRID_SIDE = SAMPLE_SIDE // CELL_SIZE
ANCHOR_OFFSET = 3.0  # pixels behind the tip; the cells around that point predict the arrow
POSITIVE_RADIUS = 6.5  # pixels
IGNORE_RADIUS = 10.5  # pixels; cells between the two radii have no loss
VALIDATION_SAMPLE_COUNT = 512
RECORD_DTYPE = np.dtype(
    [("pixels", np.uint8, (SAMPLE_SIDE, SAMPLE_SIDE, 3)), ("cells", np.float16, (6, GRID_SIDE, GRID_SIDE))]
)


def encode_target_cells(sample: Sample) -> Floats:
    """Return the (6, rows, columns) training target. Channel 0 is 1 at a tip, 0 elsewhere and -1 where ignored."""
    ys, xs = (np.mgrid[:GRID_SIDE, :GRID_SIDE] + 0.5) * CELL_SIZE - 0.5
    cells, min_distances = np.zeros((6, GRID_SIDE, GRID_SIDE)), np.full((GRID_SIDE, GRID_SIDE), np.inf)
    for box in sample.ignored_boxes:
        left, top, right, bottom = np.add(box, (-CELL_SIZE, -CELL_SIZE, CELL_SIZE, CELL_SIZE))
        cells[0, (xs > left) & (xs < right) & (ys > top) & (ys < bottom)] = -1
    for label in sample.labels:
        (x, y), (u, v) = label.tip, label.direction
        distances = np.hypot(xs - x + ANCHOR_OFFSET * u, ys - y + ANCHOR_OFFSET * v)
        cells[0, (distances < IGNORE_RADIUS) & (cells[0] == 0)] = -1
        coordinates = (x, y, x - 5 * u, y - 5 * v)  # the front of the head must be visible
        if min(coordinates) > 0 and max(coordinates) < SAMPLE_SIDE - 1:
            is_positive = (distances < POSITIVE_RADIUS) & (distances < min_distances)
            min_distances[is_positive] = distances[is_positive]
            log_size = np.log(label.head_size / TYPICAL_HEAD_SIZE)
            channels = np.broadcast_arrays(1, (x - xs) / CELL_SIZE, (y - ys) / CELL_SIZE, u, v, log_size)
            cells[:, is_positive] = np.stack(channels)[:, is_positive]
    return cells


def sample_batch(rng: Random, records: Floats) -> tuple[Tensor, Tensor]:
    """Return centred images and target cells from `records`, transposed and flipped at random."""
    batch = records[rng.integers(len(records), size=BATCH_SIZE)]
    images, cells = torch.from_numpy(batch["pixels"].copy()), torch.from_numpy(batch["cells"].astype(np.float32))
    if rng.random() < 0.5:
        images, cells = images.transpose(1, 2), cells.transpose(2, 3)[:, [0, 2, 1, 4, 3, 5]]
    for axis, channels in ((2, [1, 3]), (1, [2, 4])):
        if rng.random() < 0.5:
            images, cells = images.flip(axis), cells.flip(axis + 1)
            cells[:, channels] *= -1
    return images.contiguous().permute(0, 3, 1, 2).float() - PIXEL_CENTRE, cells


def compute_focal_loss(logits: Tensor, is_positive: Tensor, is_negative: Tensor) -> Tensor:
    """Return the focal loss summed over all cells and divided by the number of positive ones."""
    probabilities = logits.sigmoid()
    positive_losses = functional.softplus(-logits) * (1 - probabilities) * is_positive
    negative_losses = functional.softplus(logits) * probabilities**1.5 * is_negative
    return (positive_losses + negative_losses).sum() / is_positive.sum().clamp(min=1)


def compute_losses(model: Proposer, records: Floats, device: str, rng: Random) -> dict[str, Tensor]:
    """Return the losses on one batch of `records`."""
    images, targets = (tensor.to(device) for tensor in sample_batch(rng, records))
    outputs, targets = model(images).float().permute(0, 2, 3, 1), targets.permute(0, 2, 3, 1)
    is_positive = targets[..., 0] == 1
    errors = functional.smooth_l1_loss(
        outputs[is_positive], targets[is_positive].nan_to_num(), reduction="none", beta=0.1
    )
    has_size = ~targets[is_positive][:, 5].isnan()
    return {
        "tip": 2 * compute_focal_loss(outputs[..., 0], is_positive, targets[..., 0] == 0),
        "offset": errors[:, 1:3].mean() * 1.5,
        "direction": errors[:, 3:5].mean() * 2,
        "size": errors[has_size, 5].mean(),
    }


def generate_records(sources: list[SourceFigure], model: Proposer, round_index: int) -> Iterator[Record]:
    """Yield records without end. After round 0 they include the hard negatives of `model`."""
    hard_negatives = mine_hard_negatives(model, sources) if round_index else []
    generator = SampleGenerator(sources, hard_negatives, SAMPLE_SIDE, hard_negative_weight=0.3)
    rng = np.random.default_rng(round_index)
    while True:
        sample = generator.generate_sample(rng)
        yield sample.pixels, encode_target_cells(sample)


def measure_proposals(model: Proposer, samples: list[Sample]) -> dict[str, float]:
    """Return the recall and the precision of the proposals with a score above 0.5 in `samples`."""
    all_proposals = run_proposer(model, np.stack([sample.pixels for sample in samples]), 0.5)
    sample_box = (0, 0, SAMPLE_SIDE, SAMPLE_SIDE)
    label_count = sum(geometry.contains_point(sample_box, label.tip) for sample in samples for label in sample.labels)
    matches = [
        match_label(proposal, sample)
        for sample, proposals in zip(samples, all_proposals, strict=True)
        for proposal in proposals
    ]
    hit_count = len({id(label) for label in matches if label})
    return {"recall": hit_count / max(1, label_count), "precision": hit_count / max(1, len(matches))}


def get_checkpoint_path(options: TrainingOptions, round_index: int) -> Path:
    """Return the proposer's checkpoint file of a round, counted from 0."""
    return options.run_directory / f"proposer-{round_index + 1}.pt"


def train_proposer(options: TrainingOptions, sources: list[SourceFigure], held_out: list[SourceFigure]) -> None:
    """Train on `sources`, validate on the real arrows of `held_out`, and write `default/proposer.onnx`."""
    model = to_channels_last(Proposer().to(options.device))
    validation_samples = crop_real_arrows(held_out, SAMPLE_SIDE, options.scale_count(VALIDATION_SAMPLE_COUNT))
    for round_index, (sample_count, step_count, learning_rate) in enumerate(ROUNDS):
        checkpoint = get_checkpoint_path(options, round_index)
        records = load_or_generate_records(
            checkpoint.with_suffix(".records"),
            RECORD_DTYPE,
            options.scale_count(sample_count),
            partial(generate_records, sources, model, round_index),
        )
        train_model(
            model,
            partial(compute_losses, model, records, options.device),
            step_count=options.scale_count(step_count),
            checkpoint=checkpoint,
            learning_rate=learning_rate,
            seed=round_index,
            validate=partial(measure_proposals, model, validation_samples),
        )
    path = options.model_directory / "default/proposer.onnx"
    export_quantised(
        model,
        path,
        [{"pictures": sample_batch(rng, records)[0].contiguous()} for rng in spawn_calibration_generators()],
        ["cells"],
        free_axes=(0, 2, 3),
        float_layers=("/cells",),
        centres={"pictures": PIXEL_CENTRE},
    )
    add_feature_outputs(path)
