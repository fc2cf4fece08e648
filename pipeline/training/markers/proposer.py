"""Training of the marker proposer on the frozen features of the arrow proposer."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from figpoint import models
from figpoint.imaging.arrays import Floats, Mask
from figpoint.methods.default.markers.marker_proposer import MARKER_KINDS, STRIDES, TYPICAL_SIZES
from figpoint.results import MarkerKind
from training.arrows.features import FEATURE_MAPS, convert_feature_inputs
from training.arrows.proposer import compute_focal_loss
from training.arrows.sources import SourceFigure
from training.core.loop import to_channels_last, train_model
from training.core.muon import Muon
from training.core.options import TrainingOptions
from training.core.quantisation import CALIBRATION_BATCH_COUNT, export_quantised
from training.markers.generator import SAMPLE_SIDE, MarkerSample, MarkerSampleGenerator
from training.markers.networks import MarkerProposer
from training.synthesis.markers import DrawnMarker
from training.synthesis.randomness import Random
from training.synthesis.replay import Record, open_replay_buffer, to_tensors

STEP_COUNT = 3_500
BATCH_SIZE = 8
CHUNK_SIZE = 2  # new samples for each step
CHUNK_COUNT = 3_500  # 2 GB
VALIDATION_SAMPLE_COUNT = 64
# For each stride, the longer sides in pixels of the markers that it predicts, and of those that cause no loss.
POSITIVE_SIZES = ((0, 17), (13, 64), (50, np.inf))
IGNORED_SIZES = ((0, 24), (9, 90), (36, np.inf))
POSITIVE_RADIUS = 0.8  # cells from a marker's centre
IGNORE_RADIUS = 1.4  # cells
IGNORED = -1
CELL_COUNT = sum((SAMPLE_SIDE // stride) ** 2 for stride in STRIDES)
STROKE_GRID_SIDE = SAMPLE_SIDE // STRIDES[0]
RECORD_DTYPE = np.dtype(
    [
        *(
            (name, np.uint8, (SAMPLE_SIDE // stride, SAMPLE_SIDE // stride, channel_count))
            for name, (_, stride, channel_count) in FEATURE_MAPS.items()
        ),
        ("cells", np.float16, (5, CELL_COUNT)),
        ("strokes", np.uint8, (STROKE_GRID_SIDE, STROKE_GRID_SIDE)),
    ]
)


def encode_target_cells(markers: list[DrawnMarker]) -> list[Floats]:
    """Return the (5, rows, columns) training target for each stride.

    Channel 0 is 0 for the background, 1 plus the index of a marker's kind, or `IGNORED`. The others are the offsets and
    the sizes of `decode_marker_cells`.
    """
    levels, extents = [], [marker.extent.tolist() for marker in markers]
    for level, stride in enumerate(STRIDES):
        ys, xs = np.mgrid[: SAMPLE_SIDE // stride, : SAMPLE_SIDE // stride] + 0.5
        cells, min_distances = np.zeros((5, *xs.shape)), np.full(xs.shape, np.inf)
        for marker, (x, y, width, height) in zip(markers, extents, strict=True):
            if not IGNORED_SIZES[level][0] <= max(width, height) < IGNORED_SIZES[level][1]:
                continue
            x_offsets, y_offsets = (x + 0.5) / stride - xs, (y + 0.5) / stride - ys
            distances = np.hypot(x_offsets, y_offsets)
            is_nearest = (distances < IGNORE_RADIUS) & (distances < min_distances)
            min_distances[is_nearest] = distances[is_nearest]
            cells[0, is_nearest] = IGNORED
            log_sizes = np.log(np.array([width, height]) / TYPICAL_SIZES[level])
            cells[1:, is_nearest] = np.stack(np.broadcast_arrays(x_offsets, y_offsets, *log_sizes))[:, is_nearest]
            if POSITIVE_SIZES[level][0] <= max(width, height) < POSITIVE_SIZES[level][1]:
                cells[0, is_nearest & (distances < POSITIVE_RADIUS)] = 1 + MARKER_KINDS.index(marker.kind)
        levels.append(cells)
    return levels


def encode_target_strokes(markers: list[DrawnMarker]) -> Mask:
    """Return which cells at the smallest stride the stroke of a circle or a box crosses."""
    outlines = [marker.polygons[0] for marker in markers if marker.kind != MarkerKind.ASTERISK]
    points = [((outline + 0.5) // STRIDES[0]).astype(np.int32) for outline in outlines]
    return cv2.polylines(np.zeros((STROKE_GRID_SIDE, STROKE_GRID_SIDE), np.uint8), points, True, (1,))


def build_record(sample: MarkerSample) -> Record:
    """Return the arrow proposer's features of `sample`, and the training targets."""
    _, (fine_features,), (coarse_features,) = models.run_model("default/proposer", pictures=sample.pixels[None])
    cells = np.hstack([level.reshape(5, -1) for level in encode_target_cells(sample.markers)])
    return fine_features, coarse_features, cells, encode_target_strokes(sample.markers)


def generate_records(generator: MarkerSampleGenerator, rng: Random) -> Iterator[Record]:
    """Yield the records of new samples, without end."""
    while True:
        yield build_record(generator.generate_sample(rng))


def select_inputs(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the network's channels-first inputs from a batch of records."""
    return {name: batch[name].permute(0, 3, 1, 2).float() for name in FEATURE_MAPS}


def compute_losses(model: MarkerProposer, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the losses on `batch`. Ignored cells have a box loss, since their scores may be high."""
    levels, features = model.predict_cells(**select_inputs(batch))
    outputs = torch.cat([level.flatten(2) for level in levels], dim=2).float()
    stroke_logits = model.stroke_head(features)[:, 0].float() - 3
    classes, boxes, kind_count = batch["cells"][:, :1], batch["cells"][:, 1:].float(), len(MARKER_KINDS)
    is_positive = classes == torch.arange(1, kind_count + 1, device=classes.device)[:, None]
    box_weights = (classes > 0) + 0.25 * (classes == IGNORED)
    errors = functional.smooth_l1_loss(outputs[:, kind_count:], boxes, reduction="none", beta=0.05) * box_weights
    return {
        "kind": 2 * compute_focal_loss(outputs[:, :kind_count], is_positive, (classes != IGNORED) & ~is_positive),
        "stroke": 6 * functional.binary_cross_entropy_with_logits(stroke_logits, batch["strokes"].float()),
        "offset": 0.7 * errors[:, :2].sum() / box_weights.sum().clamp(min=1),
        "size": 1.2 * errors[:, 2:].sum() / box_weights.sum().clamp(min=1),
    }


def train_proposer(options: TrainingOptions, backgrounds: list[SourceFigure], held_out: list[SourceFigure]) -> None:
    """Train the marker proposer, and write `default/marker_proposer.onnx`."""
    model = to_channels_last(MarkerProposer().to(options.device))
    validation_records = islice(
        generate_records(MarkerSampleGenerator(held_out), np.random.default_rng(0)),
        options.scale_count(VALIDATION_SAMPLE_COUNT),
    )
    validation_batch = to_tensors(np.array(list(validation_records), RECORD_DTYPE), options.device)
    with open_replay_buffer(
        partial(generate_records, MarkerSampleGenerator(backgrounds)),
        RECORD_DTYPE,
        options,
        chunk_size=CHUNK_SIZE,
        chunk_count=options.scale_count(CHUNK_COUNT),
    ) as sample_batch:
        train_model(
            model,
            lambda _: compute_losses(model, sample_batch(BATCH_SIZE)),
            step_count=options.scale_count(STEP_COUNT),
            checkpoint=options.run_directory / "marker_proposer.pt",
            learning_rate=8e-3,
            build_optimizer=Muon,
            validate=lambda: {
                f"held_out_{name}": loss.item() for name, loss in compute_losses(model, validation_batch).items()
            },
        )
        inputs = [select_inputs(sample_batch(BATCH_SIZE)) for _ in range(CALIBRATION_BATCH_COUNT)]
    path = options.model_directory / "default/marker_proposer.onnx"
    output_names = [f"cells_{stride}" for stride in STRIDES]
    export_quantised(model, path, inputs, output_names, free_axes=(0, 2, 3), float_layers=("/heads",))
    convert_feature_inputs(path)
