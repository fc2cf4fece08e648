"""Fine-tunes the later stages of a pretrained network on the modality labels, then quantises it and refits its head."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from figpoint.enrichment.modality import MODALITIES, MODEL_NAME
from training.core.backbone import FEATURE_COUNT, PIXEL_CENTRE, PooledBackbone, centre_pixels, open_session
from training.core.calibration import write_calibration
from training.core.loop import to_channels_last, train_model
from training.core.options import TrainingOptions
from training.core.quantisation import export_quantised, spawn_calibration_generators
from training.datasets.modalities import read_image_rows
from training.datasets.rows import is_held_out, load_or_compute
from training.modality.calibration import fit_calibration, load_labelled_figures
from training.modality.dataset import build_dataset
from training.synthesis.randomness import Random

STEP_COUNT = 1500
BATCH_SIZE, CALIBRATION_BATCH_SIZE = 32, 4
BACKBONE_RATE_FACTOR = 0.7
FROZEN_LAYERS = ("conv_stem", "bn1", "blocks.0", "blocks.1")  # half of the training time, and generic
FLOAT_LAYERS = ("/head", "/backbone/Concat", "/backbone/Add", "/backbone/ReduceMean")
HEAD_BATCH_COUNT = 220  # of the quantised backbone's features, on which the final head is fitted
HEAD_RIDGE = 0.1


class ModalityClassifier(nn.Module):
    """Maps the output of `centre_pixels` to a logit for each modality."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = PooledBackbone()
        output_layer = nn.Linear(FEATURE_COUNT, len(MODALITIES))
        nn.init.zeros_(output_layer.weight)
        self.head = nn.Sequential(nn.BatchNorm1d(FEATURE_COUNT, eps=1e-3), nn.Dropout(0.3), output_layer)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in FROZEN_LAYERS:
            self.backbone.network.get_submodule(name).requires_grad_(False).eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(images))
        return logits


def _fit_head(features: Tensor, classes: Tensor) -> nn.Linear:
    """Fit a regularised logistic regression, which generalises better to rare classes than the head in training."""
    mean, std = features.mean(0), features.std(0) + 0.1 * features.std(0).mean()
    inputs, layer = (features - mean) / std, nn.Linear(FEATURE_COUNT, len(MODALITIES))
    nn.init.zeros_(layer.weight)
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(layer(inputs), classes) + HEAD_RIDGE * layer.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    with torch.no_grad():  # the layer absorbs the standardisation
        layer.bias.sub_(layer.weight.div_(std) @ mean)
    return layer


def run_recipe(options: TrainingOptions) -> None:
    """Write enrichment/modality_classifier.onnx and its calibration."""
    rows = read_image_rows(options.data_directory)
    dataset = load_or_compute(
        options.run_directory / "images.pickle", lambda: build_dataset([row for row in rows if not is_held_out(row)])
    )
    held_out_figures = load_labelled_figures([row for row in rows if is_held_out(row)])
    held_out_crops = torch.from_numpy(np.concatenate([figure.crops for figure in held_out_figures]))
    held_out_classes = torch.tensor([index for figure in held_out_figures for index in figure.classes])
    model = to_channels_last(ModalityClassifier().to(options.device))

    def sample_batch(rng: Random, batch_size: int) -> tuple[Tensor, Tensor]:
        images, classes = dataset.sample_batch(rng, batch_size)
        return centre_pixels(torch.from_numpy(images)), torch.tensor(classes)

    def compute_losses(rng: Random) -> dict[str, Tensor]:
        images, classes = (tensor.to(options.device) for tensor in sample_batch(rng, BATCH_SIZE))
        return {"label": functional.cross_entropy(model(images), classes, label_smoothing=0.1)}

    def build_optimizer(_: Iterable[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": model.backbone.parameters(), "rate_factor": BACKBONE_RATE_FACTOR},
            {"params": model.head.parameters()},
        ]
        return torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)

    def validate() -> dict[str, float]:
        logits = torch.cat(
            [model(centre_pixels(crops.to(options.device))) for crops in held_out_crops.split(BATCH_SIZE)]
        )
        return {"held_out_accuracy": (logits.argmax(1).cpu() == held_out_classes).float().mean().item()}

    train_model(
        model,
        compute_losses,
        step_count=options.scale_count(STEP_COUNT),
        checkpoint=options.run_directory / "classifier.pt",
        learning_rate=5e-4,
        build_optimizer=build_optimizer,
        validate=validate,
    )
    samples = [{"images": sample_batch(rng, CALIBRATION_BATCH_SIZE)[0]} for rng in spawn_calibration_generators()]
    export = partial(export_quantised, model, float_layers=FLOAT_LAYERS, centres={"images": PIXEL_CENTRE})
    backbone_path, path = options.run_directory / "backbone.onnx", options.model_directory / f"{MODEL_NAME}.onnx"
    model.head = nn.Sequential()
    export(backbone_path, samples, ["features"])
    session = open_session(backbone_path, options.thread_count)
    generators = np.random.default_rng(1).spawn(options.scale_count(HEAD_BATCH_COUNT))
    features, classes = [], []
    for images, batch_classes in (dataset.sample_batch(rng, BATCH_SIZE) for rng in generators):
        features.append(torch.from_numpy(session.run(None, {"images": images})[0]))
        classes += batch_classes
    model.head.append(_fit_head(torch.cat(features), torch.tensor(classes)))
    export(path, samples, ["logits"])
    write_calibration(path.with_suffix(".json"), fit_calibration(path, held_out_figures))
