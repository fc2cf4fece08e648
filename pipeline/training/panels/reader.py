"""Trains the letter reader on synthetic crops."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.core.loop import to_channels_last, train_model
from training.core.options import TrainingOptions
from training.core.quantisation import export_quantised, spawn_calibration_generators
from training.datasets.rows import load_image
from training.panels import label_crops, sources
from training.panels.networks import Reader
from training.synthesis.randomness import Random

STEP_COUNT = 9600
BATCH_STRIP_COUNT, VALIDATION_STRIP_COUNT = 6, 32  # each strip has `label_crops.STRIP_LENGTH` crops
VALIDATION_SEED = 1 << 20


def train_reader(options: TrainingOptions) -> None:
    """Write default/letter_reader.onnx."""
    figures = [load_image(row) for row in sources.read_figure_rows(options.data_directory)]
    groups = sources.load_image_groups(options.data_directory, options.run_directory)
    images = groups["radiology"] + 3 * groups["other"]
    model = to_channels_last(Reader().to(options.device))

    def sample_batch(rng: Random, strip_count: int = BATCH_STRIP_COUNT) -> tuple[Tensor, Tensor]:
        arrays = label_crops.sample_batch(rng, figures, images, strip_count)
        crops, targets = (torch.from_numpy(array).to(options.device) for array in arrays)
        return crops.permute(0, 3, 1, 2).float(), targets

    def compute_losses(rng: Random) -> dict[str, Tensor]:
        crops, targets = sample_batch(rng)
        stems, suffixes, shifts = model(crops)
        has_label = targets[:, 0] > 0
        return {
            "stem": functional.cross_entropy(stems, targets[:, 0].long(), label_smoothing=0.01),
            "suffix": functional.cross_entropy(suffixes[has_label], targets[has_label, 1].long()),
            "shift": 2 * functional.l1_loss(shifts[has_label], targets[has_label, 2:]),
        }

    validation_crops, validation_targets = sample_batch(np.random.default_rng(VALIDATION_SEED), VALIDATION_STRIP_COUNT)

    def validate() -> dict[str, float]:
        is_correct = model(validation_crops)[0].argmax(1) == validation_targets[:, 0]
        return {"stem_accuracy": is_correct.float().mean().item()}

    train_model(
        model,
        compute_losses,
        step_count=options.scale_count(STEP_COUNT),
        checkpoint=options.run_directory / "reader.pt",
        learning_rate=4e-3,
        weight_decay=0.05,
        validate=validate,
    )
    export_quantised(
        model,
        options.model_directory / "default/letter_reader.onnx",
        [{"crops": sample_batch(rng)[0].cpu()} for rng in spawn_calibration_generators()],
        ["stems", "suffixes", "shifts"],
        float_layers=("/layers/layers.9", "/Split", "/Softmax", "/Mul"),
    )
