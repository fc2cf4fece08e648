"""Trains a linear projection of frozen pretrained features.

It keeps the features' own ranking of similar crops, separates modalities and target types, and ignores markers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from figpoint.enrichment.embedding import EMBEDDING_SIZE, INPUT_SIZE, MODEL_NAME
from figpoint.enrichment.modality import MODALITIES
from figpoint.imaging.arrays import Floats, Pixels
from figpoint.results import TargetType
from training.core.backbone import FEATURE_COUNT, PooledBackbone, centre_pixels, open_session
from training.core.export import export_onnx
from training.core.loop import train_model
from training.core.options import TrainingOptions
from training.datasets.modalities import read_image_rows
from training.datasets.rows import Row, is_held_out, load_image, load_or_compute
from training.embedding.dataset import render_pair, sample_targets
from training.embedding.retrieval import load_retrieval_set
from training.synthesis.randomness import Random

TARGET_TYPES = tuple(TargetType)
UNKNOWN_CLASS = -100  # the index that cross-entropy ignores
STEP_COUNT = 600
BATCH_SIZE = 192  # pairs of crops
TEMPERATURE = 0.1  # of the softmax over cosine similarities
LOGIT_SCALE = 8.0  # a factor on the cosine similarity to each class prototype
MODALITY_WEIGHT, TARGET_TYPE_WEIGHT, INVARIANCE_WEIGHT = 1.5, 1.5, 4.0


class RegionEncoder(nn.Module):
    """Maps (batch, height, width, 3) uint8 crops through the backbone and `head`."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = PooledBackbone(), head

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.backbone(centre_pixels(images)))
        return outputs


class Projection(nn.Module):
    """Maps features to embeddings that are not normalised. The class prototypes are used in training only."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(features.mean(0)), nn.Buffer(features.std(0) + 0.1 * features.std(0).mean())
        self.linear = nn.Linear(FEATURE_COUNT, EMBEDDING_SIZE)
        self.modality_prototypes = nn.Parameter(0.02 * torch.randn(len(MODALITIES), EMBEDDING_SIZE))
        self.type_prototypes = nn.Parameter(0.02 * torch.randn(len(TARGET_TYPES), EMBEDDING_SIZE))

    def standardise_features(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std

    def forward(self, features: Tensor) -> Tensor:
        embeddings: Tensor = self.linear(self.standardise_features(features))
        return embeddings


@dataclass(frozen=True)
class FeatureDataset:
    """The backbone's features of the training crops.

    Attributes:
        pairs: (count, 2, FEATURE_COUNT), of each crop as published and with synthetic markers.
        labels: (count, 3): the index of its modality and of its target type, or `UNKNOWN_CLASS`; and 1 if no published
            arrow points at it.
    """

    pairs: Floats
    labels: Floats


def _build_dataset(rows: Sequence[Row], extract_features: Callable[[Pixels], Floats]) -> FeatureDataset:
    pairs, labels = [], []
    for seed, row in enumerate(rows):
        rng, pixels = np.random.default_rng(seed), load_image(row)
        for target in sample_targets(rng, row, pixels.shape[1], pixels.shape[0]):
            pairs.append(extract_features(render_pair(rng, pixels, target.box)))
            modality_index = MODALITIES.index(target.modality) if target.modality else UNKNOWN_CLASS
            type_index = TARGET_TYPES.index(target.target_type) if target.target_type else UNKNOWN_CLASS
            labels.append((modality_index, type_index, not (target.target_type and row.get("arrows"))))
    return FeatureDataset(np.stack(pairs), np.array(labels))


def _compute_ranking_loss(embeddings: Tensor, features: Tensor, weights: Tensor) -> Tensor:
    """Return the divergence between features and embeddings in each crop's distribution over the other crops.

    Args:
        embeddings: (2, batch, EMBEDDING_SIZE) unit vectors, plain and marked. Both are compared with the plain ones.
        features: (batch, FEATURE_COUNT) unit vectors of the plain crops.
        weights: (batch,): 0 excludes a crop, and 1 includes it.
    """
    penalties = 1e4 * (torch.eye(len(weights)) + (1 - weights))
    expected = (features @ features.T / TEMPERATURE - penalties).softmax(-1)
    actual = (embeddings @ embeddings[0].T / TEMPERATURE - penalties).log_softmax(-1)
    return (functional.kl_div(actual, expected.expand_as(actual), reduction="none").sum(-1) * weights).mean()


def _compute_label_loss(embeddings: Tensor, prototypes: Tensor, classes: Tensor) -> Tensor:
    logits = LOGIT_SCALE * embeddings.flatten(0, 1) @ functional.normalize(prototypes).T
    losses = functional.cross_entropy(logits, classes.repeat(2), label_smoothing=0.1, reduction="sum")
    return losses / (2 * (classes >= 0).sum()).clamp(min=1)


def train_projection(
    dataset: FeatureDataset, options: TrainingOptions, validate: Callable[[nn.Module], dict[str, float]]
) -> Projection:
    """Train on the CPU, which takes seconds."""
    pairs, labels = torch.from_numpy(dataset.pairs), torch.from_numpy(dataset.labels)
    projection = Projection(pairs[:, 0])

    def compute_losses(rng: Random) -> dict[str, Tensor]:
        indexes = torch.from_numpy(rng.integers(len(pairs), size=BATCH_SIZE))
        features = projection.standardise_features(pairs[indexes]).transpose(0, 1)
        embeddings = functional.normalize(projection.linear(features), dim=2)
        modalities, target_types, is_unmarked = labels[indexes].T
        return {
            "ranking": _compute_ranking_loss(embeddings, functional.normalize(features[0]), is_unmarked),
            "modality": MODALITY_WEIGHT * _compute_label_loss(embeddings, projection.modality_prototypes, modalities),
            "type": TARGET_TYPE_WEIGHT * _compute_label_loss(embeddings, projection.type_prototypes, target_types),
            "invariance": INVARIANCE_WEIGHT * (1 - (embeddings[0] * embeddings[1]).sum(1).mean()),
        }

    train_model(
        projection,
        compute_losses,
        step_count=options.scale_count(STEP_COUNT),
        checkpoint=options.run_directory / "projection.pt",
        validate=partial(validate, projection),
    )
    return projection


def run_recipe(options: TrainingOptions) -> None:
    """Write enrichment/region_encoder.onnx."""
    encoder, backbone_path = RegionEncoder(nn.Identity()), options.run_directory / "backbone.onnx"
    inputs = {"images": torch.randint(256, (2, INPUT_SIZE, INPUT_SIZE, 3), dtype=torch.uint8)}
    export_onnx(encoder, backbone_path, inputs, ["features"])
    session = open_session(backbone_path, options.thread_count)

    def extract_features(crops: Pixels) -> Floats:
        features: Floats = session.run(None, {"images": crops})[0]
        return features

    rows = read_image_rows(options.data_directory)
    dataset = load_or_compute(
        options.run_directory / "features.pickle",
        partial(_build_dataset, [row for row in rows if not is_held_out(row)], extract_features),
    )
    held_out = load_retrieval_set([row for row in rows if is_held_out(row)])
    held_out_features = torch.from_numpy(extract_features(held_out.crops))
    encoder.head = train_projection(
        dataset, options, lambda projection: held_out.measure_precision(projection(held_out_features).numpy())
    )
    export_onnx(encoder, options.model_directory / f"{MODEL_NAME}.onnx", inputs, ["embeddings"])
