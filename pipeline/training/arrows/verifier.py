"""Training of the arrow verifier on the proposals of the proposer's later rounds."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from figpoint.imaging.arrays import Floats
from figpoint.methods.default.markers.arrow_verifier import CROP_SIZE, TIP_OFFSET_UNIT
from training.arrows.cache import load_or_generate_records
from training.arrows.crops import MAX_MASK_VALUE, MAX_SHIFT, RECORD_DTYPE, UNLABELLED, extract_records
from training.arrows.generator import SampleGenerator, crop_real_arrows
from training.arrows.mining import mine_hard_negatives
from training.arrows.networks import PIXEL_CENTRE, Proposer, Verifier
from training.arrows.proposer import get_checkpoint_path
from training.arrows.sources import SourceFigure
from training.core.loop import to_channels_last, train_model
from training.core.options import TrainingOptions
from training.core.quantisation import export_quantised, spawn_calibration_generators
from training.synthesis.randomness import Random
from training.synthesis.replay import Record

ROUNDS = (  # the proposer's round index, the record count, the step count and the learning rate
    (1, 260_000, 11_000, 2.5e-3),
    (2, 260_000, 16_000, 1.6e-3),
    (3, 140_000, 7_000, 7e-4),
    (3, 130_000, 9_000, 7e-4),
)
BATCH_SIZE = 96
SAMPLE_SIDE = 160  # pixels
PROPOSER_BATCH_SIZE = 16
VALIDATION_SAMPLE_COUNT = 512
POSE_WEIGHTS = (1.0, 1.0, 5.0, 2.0)


def sample_batch(rng: Random, records: Floats) -> dict[str, Tensor]:
    """Return a batch of `records` by field, shifted, flipped, and with the colours of a quarter of it changed."""
    batch = records[rng.integers(len(records), size=BATCH_SIZE)]
    fields = {name: torch.from_numpy(batch[name].copy()) for name in batch.dtype.names or ()}
    left, top = rng.integers(2 * MAX_SHIFT + 1, size=2).tolist()
    pose = fields["pose"] - torch.tensor([left - MAX_SHIFT, top - MAX_SHIFT, 0, 0])
    pixels, mask = (
        fields[name][:, top : top + CROP_SIZE[1], left : left + CROP_SIZE[0]] for name in ("pixels", "mask")
    )
    if rng.random() < 0.5:
        pixels, mask, pose = pixels.flip(1), mask.flip(1), pose * torch.tensor([1, -1, -1, 1])
    pixels, count = pixels.contiguous().float() - PIXEL_CENTRE, BATCH_SIZE // 4
    gains = rng.uniform(0.6, 1.1, (count, 1, 1, 1)) * rng.choice([-1, 1, 1], (count, 1, 1, 1))
    pixels[:count] = pixels[:count, ..., rng.permutation(3).tolist()] * torch.from_numpy(gains).float()
    fields["colour"][:count] = UNLABELLED
    pose[:, :2] /= TIP_OFFSET_UNIT
    return fields | {"pixels": pixels.permute(0, 3, 1, 2), "mask": mask, "pose": pose}


def compute_losses(model: Verifier, records: Floats, device: str, rng: Random) -> dict[str, Tensor]:
    """Return the losses on one batch of `records`."""
    batch = {name: tensor.to(device) for name, tensor in sample_batch(rng, records).items()}
    logits, pose, kinds, colours, masks = (output.float() for output in model(batch["pixels"], batch["bearing"]))
    has_pose, has_mask = ~batch["pose"].isnan(), batch["mask"][:, 0, 0] != UNLABELLED
    pose_errors = functional.smooth_l1_loss(pose, batch["pose"].nan_to_num(), reduction="none", beta=0.05)
    target_masks = batch["mask"][has_mask] / MAX_MASK_VALUE
    return {
        "class": 4 * functional.cross_entropy(functional.pad(logits, (1, 0)), batch["class"].long()),
        "pose": (pose_errors * pose.new_tensor(POSE_WEIGHTS))[has_pose].mean(),
        "kind": 0.4 * functional.cross_entropy(kinds, batch["kind"].long(), ignore_index=UNLABELLED),
        "colour": 0.4 * functional.cross_entropy(colours, batch["colour"].long(), ignore_index=UNLABELLED),
        "mask": 6 * functional.binary_cross_entropy_with_logits(masks[has_mask], target_masks),
    }


def measure_accuracy(model: Verifier, records: Floats, device: str) -> dict[str, float]:
    """Return the fraction of augmented `records` whose class is predicted correctly."""
    accuracies = []
    for rng in np.random.default_rng(0).spawn(math.ceil(len(records) / BATCH_SIZE)):
        batch = sample_batch(rng, records)
        logits = model(batch["pixels"].to(device), batch["bearing"].to(device))[0].cpu()
        accuracies.append((functional.pad(logits, (1, 0)).argmax(1) == batch["class"]).float().mean().item())
    return {"accuracy": float(np.mean(accuracies))}


def generate_records(sources: list[SourceFigure], proposer: Proposer, round_index: int) -> Iterator[Record]:
    """Yield records at the proposals of `proposer` without end."""
    generator = SampleGenerator(sources, mine_hard_negatives(proposer, sources), SAMPLE_SIDE, hard_negative_weight=0.4)
    rng = np.random.default_rng(100 + round_index)
    while True:
        yield from extract_records(rng, [generator.generate_sample(rng) for _ in range(PROPOSER_BATCH_SIZE)], proposer)


def train_verifier(options: TrainingOptions, sources: list[SourceFigure], held_out: list[SourceFigure]) -> None:
    """Train on `sources`, validate on `held_out`, and write `default/verifier.onnx`. The proposer must be trained."""
    model = to_channels_last(Verifier().to(options.device))
    proposer = to_channels_last(Proposer().to(options.device).eval())
    validation_samples = crop_real_arrows(held_out, SAMPLE_SIDE, options.scale_count(VALIDATION_SAMPLE_COUNT))
    for round_index, (proposer_round_index, record_count, step_count, learning_rate) in enumerate(ROUNDS):
        proposer.load_state_dict(torch.load(get_checkpoint_path(options, proposer_round_index))["model"])
        checkpoint = options.run_directory / f"verifier-{round_index + 1}.pt"
        records = load_or_generate_records(
            checkpoint.with_suffix(".records"),
            RECORD_DTYPE,
            options.scale_count(record_count),
            partial(generate_records, sources, proposer, round_index),
        )
        validation_records = list(extract_records(np.random.default_rng(0), validation_samples, proposer))
        train_model(
            model,
            partial(compute_losses, model, records, options.device),
            step_count=options.scale_count(step_count),
            checkpoint=checkpoint,
            learning_rate=learning_rate,
            weight_decay=0.05,
            seed=round_index,
            validate=partial(measure_accuracy, model, np.array(validation_records, RECORD_DTYPE), options.device),
        )
    batches = [sample_batch(rng, records) for rng in spawn_calibration_generators()]
    export_quantised(
        model,
        options.model_directory / "default/verifier.onnx",
        [{"crops": batch["pixels"].round().contiguous(), "bearings": batch["bearing"]} for batch in batches],
        ["logits", "pose", "kinds", "colours", "ink"],
        float_layers=("/bearing_embedding", "/head", "/Split"),
        centres={"crops": PIXEL_CENTRE},
    )
