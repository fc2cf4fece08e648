"""Continue training the outliner, export it, and calibrate its score."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from figpoint.methods.default.regions.prediction import MODEL_NAME
from figpoint.models import locate_model_file
from training.core.loop import to_channels_last, train_model
from training.core.muon import Muon
from training.core.options import TrainingOptions
from training.core.quantisation import CALIBRATION_BATCH_COUNT, export_quantised
from training.core.warm_start import load_quantised_weights
from training.regions.batches import Batch
from training.regions.calibration import calibrate_outliner
from training.regions.dataset import RegionDataset, load_samples
from training.regions.loss import compute_dice, compute_mask_losses, threshold_logits
from training.regions.network import Outliner
from training.regions.targets import Group

STEP_COUNT, BATCH_SIZE = 4000, 32
LEARNING_RATE, WEIGHT_DECAY = 1.2e-3, 0.1
GROUP_WEIGHTS = {Group.REAL_ARROW: 13, Group.OUTLINE: 33, Group.PSEUDO_LABEL: 7, Group.MASK: 28, Group.SYNTHETIC: 19}
EXPECTED_DICE_WEIGHT = 0.3
MAX_VALIDATION_COUNT = 400  # examples of each group


def load_datasets(options: TrainingOptions) -> tuple[RegionDataset, RegionDataset]:
    """Return the training examples and the held-out ones."""
    samples = load_samples(options)
    training = RegionDataset([sample for sample in samples if not sample.is_held_out], options.device)
    return training, RegionDataset([sample for sample in samples if sample.is_held_out], options.device)


def build_sampler(dataset: RegionDataset, group_weights: Mapping[Group, float], batch_size: int) -> Callable[[], Batch]:
    """Return a function that draws an augmented batch."""
    cumulative_weights = dataset.compute_sampling_weights(group_weights).double().cumsum(0)

    def sample_batch() -> Batch:
        draws = torch.rand(batch_size, device=dataset.device, dtype=torch.double) * cumulative_weights[-1]
        return Batch(dataset, torch.searchsorted(cumulative_weights, draws), augment=True)

    return sample_batch


def compute_losses(outliner: Outliner, sample_batch: Callable[[], Batch], _rng: Generator) -> dict[str, Tensor]:
    """Return the losses of the mask, and of the network's estimate of its own Dice, on a new batch."""
    batch = sample_batch()
    (mask_logits, dice_logits), labels = outliner.predict_batch(batch), outliner.render_masks(batch)
    dice = compute_dice(threshold_logits(mask_logits), labels)
    return {
        "mask": compute_mask_losses(mask_logits, labels).mean(),
        "expected_dice": EXPECTED_DICE_WEIGHT * functional.binary_cross_entropy_with_logits(dice_logits, dice),
    }


def validate_outliner(outliner: Outliner, dataset: RegionDataset) -> dict[str, float]:
    """Return the mean Dice on the grid for held-out real arrows, outlines and masks."""
    measures = {}
    for group in (Group.REAL_ARROW, Group.OUTLINE, Group.MASK):
        indexes = dataset.select_group(group)
        if len(indexes):
            torch.manual_seed(0)
            batch = Batch(
                dataset, indexes[:: 1 + len(indexes) // MAX_VALIDATION_COUNT], augment=group != Group.REAL_ARROW
            )
            masks = threshold_logits(outliner.predict_batch(batch)[0])
            measures[f"{group}_dice"] = compute_dice(masks, outliner.render_masks(batch)).mean().item()
    return measures


def export_outliner(options: TrainingOptions, outliner: Outliner, sample_batch: Callable[[], Batch]) -> None:
    """Write `outliner` in 8 bits, with activation ranges from batches of `sample_batch`."""
    names = ("colours", "related_arrows", "conditions")
    inputs = [outliner.render_inputs(sample_batch()) for _ in range(CALIBRATION_BATCH_COUNT)]
    export_quantised(
        outliner,
        options.model_directory / f"{MODEL_NAME}.onnx",
        [{name: tensor.contiguous() for name, tensor in zip(names, tensors, strict=True)} for tensors in inputs],
        ("mask_logits", "dice_logits"),
        float_layers=("/planes", "/mask_head", "/dice_head"),
    )


def run_recipe(options: TrainingOptions) -> None:
    """Write default/outliner.onnx and its calibration, starting from the weights in use."""
    training, held_out = load_datasets(options)
    outliner = to_channels_last(Outliner().to(options.device))
    batch_size = max(2, min(BATCH_SIZE, options.scale_count(10 * BATCH_SIZE)))  # smaller only below a scale of 0.1
    sample_batch = build_sampler(training, GROUP_WEIGHTS, batch_size)
    load_quantised_weights(
        outliner, locate_model_file(f"{MODEL_NAME}.onnx"), lambda: outliner.predict_batch(sample_batch())
    )
    train_model(
        outliner,
        partial(compute_losses, outliner, sample_batch),
        step_count=options.scale_count(STEP_COUNT),
        checkpoint=options.run_directory / "outliner.pt",
        learning_rate=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        mixed_precision=False,  # bfloat16 is too coarse for the sampling coordinates
        build_optimizer=Muon,
        validate=partial(validate_outliner, outliner, held_out),
    )
    export_outliner(options, outliner, sample_batch)
    calibrate_outliner(options)
