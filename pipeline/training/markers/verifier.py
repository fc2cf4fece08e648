"""Training of the marker verifier on synthetic markers, distractors and the marker proposer's false positives."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from figpoint import models
from figpoint.draft import MarkerProposal
from figpoint.imaging import geometry
from figpoint.imaging.arrays import Pixels
from figpoint.methods.default.markers.arrow_verifier import COLOURS
from figpoint.methods.default.markers.marker_proposer import MARKER_KINDS, build_box, decode_marker_cells
from figpoint.methods.default.markers.marker_verifier import CROP_SIDE, compute_window, crop_window
from figpoint.methods.default.markers.proposals import propose_candidates
from figpoint.results import MarkerKind, Panel
from training.arrows.networks import PIXEL_CENTRE
from training.arrows.sources import SourceFigure
from training.core.loop import to_channels_last, train_model
from training.core.muon import Muon
from training.core.options import TrainingOptions
from training.core.quantisation import CALIBRATION_BATCH_COUNT, export_quantised
from training.markers.generator import SAMPLE_SIDE, MarkerSample, MarkerSampleGenerator, compute_marker_box
from training.markers.networks import MarkerVerifier
from training.synthesis.markers import DrawnMarker
from training.synthesis.polygons import rasterize_polygons
from training.synthesis.randomness import Random, choose_item
from training.synthesis.replay import Record, open_replay_buffer, to_tensors

STEP_COUNT = 11_000
BATCH_SIZE = 32
CHUNK_SIZE = 10  # new crops for each step
CHUNK_COUNT = 11_000  # 1.8 GB
VALIDATION_CROP_COUNT = 512
MIN_PROPOSAL_SCORE = 0.14
MAX_FALSE_POSITIVES = 4  # of one sample
MIN_POSITIVE_IOU = 0.45
MAX_NEGATIVE_IOU = 0.2
RECORD_DTYPE = np.dtype(
    [
        ("pixels", np.uint8, (CROP_SIDE, CROP_SIDE, 3)),
        ("class", np.int64),  # 0 for the background, or 1 plus the index of the kind
        ("colour", np.int64),
        ("mask", np.uint8, (CROP_SIDE, CROP_SIDE)),
    ]
)

type HardNegative = tuple[Pixels, MarkerProposal]


def match_marker(proposal: MarkerProposal, markers: list[DrawnMarker]) -> tuple[float, DrawnMarker | None]:
    """Return the IoU with `proposal` of the marker that overlaps it most, and that marker."""
    matches = [(geometry.compute_iou(proposal.box, compute_marker_box(marker)), marker) for marker in markers]
    return max(matches, key=lambda match: match[0], default=(0, None))


def mine_hard_negatives(backgrounds: list[SourceFigure]) -> list[HardNegative]:
    """Return the highest-scoring marker proposals in each of `backgrounds`, searched whole as in inference."""
    hard_negatives = []
    for source in backgrounds:
        candidates = propose_candidates(source.sample.pixels, [Panel(box=box) for box in source.panel_boxes])
        proposals = [candidate for candidate in candidates if isinstance(candidate, MarkerProposal)]
        hard_negatives += [(source.sample.pixels, proposal) for proposal in proposals[:MAX_FALSE_POSITIVES]]
    return hard_negatives


def sample_hard_negative(rng: Random, hard_negatives: list[HardNegative]) -> Record:
    """Return the record of one of `hard_negatives`, with a probability proportional to its score."""
    while True:
        pixels, proposal = choose_item(rng, hard_negatives)
        if rng.random() < proposal.score:
            return crop_window(pixels, compute_window(_jitter_proposal(rng, proposal, 0.04))), 0, 0, 0


def generate_records(
    generator: MarkerSampleGenerator, hard_negatives: list[HardNegative], rng: Random
) -> Iterator[Record]:
    """Yield the records of new samples, and one of `hard_negatives` for each, without end."""
    while True:
        sample = generator.generate_sample(rng)
        _, fine, coarse = models.run_model("default/proposer", pictures=sample.pixels[None])
        levels = models.run_model("default/marker_proposer", fine_features=fine, coarse_features=coarse)
        records = list(extract_records(rng, sample, decode_marker_cells(levels, MIN_PROPOSAL_SCORE)))
        records += [sample_hard_negative(rng, hard_negatives)] if hard_negatives else []
        rng.shuffle(records)  # a chunk may end within a sample
        yield from records


def extract_records(rng: Random, sample: MarkerSample, proposals: list[MarkerProposal]) -> Iterator[Record]:
    """Yield crops at the false positives among `proposals`, at some distractors, and at some markers."""
    false_positives = [
        proposal for proposal in proposals if match_marker(proposal, sample.markers)[0] < MAX_NEGATIVE_IOU
    ]
    distractors = [distractor for distractor in sample.distractors if rng.random() < 0.5]
    for proposal in false_positives[:MAX_FALSE_POSITIVES] + distractors:
        proposal = _jitter_proposal(rng, proposal, 0.04)
        is_visible = geometry.contains_point((0, 0, SAMPLE_SIDE, SAMPLE_SIDE), geometry.compute_centre(proposal.box))
        if is_visible and match_marker(proposal, sample.markers)[0] < MAX_NEGATIVE_IOU:
            yield crop_window(sample.pixels, compute_window(proposal)), 0, 0, 0
    for marker in sample.markers:
        is_asterisk = marker.kind == MarkerKind.ASTERISK
        if is_asterisk and rng.random() < 0.3:
            continue
        proposal = MarkerProposal(panel=0, kind=marker.kind, box=compute_marker_box(marker), score=1)
        match = max(proposals, key=lambda other: geometry.compute_iou(proposal.box, other.box), default=proposal)
        iou = geometry.compute_iou(proposal.box, match.box)
        if iou < MAX_NEGATIVE_IOU:  # the proposer misses it, usually because it is too faint
            continue
        if iou > MIN_POSITIVE_IOU and rng.random() < 0.5:
            proposal = replace(proposal, box=match.box)
        else:
            proposal = _jitter_proposal(rng, proposal, 0.11 if is_asterisk else 0.06)
        yield _build_positive_record(sample, marker, proposal)


def _jitter_proposal(rng: Random, proposal: MarkerProposal, sigma: float) -> MarkerProposal:
    """Return `proposal` with noise of `sigma` times its size added to its position and its size."""
    left, top, right, bottom = proposal.box
    x_noise, y_noise, width_noise, height_noise, size_noise = rng.normal(0, sigma, 5).tolist()
    x, y = left + (right - left) * (0.5 + x_noise), top + (bottom - top) * (0.5 + y_noise)
    width = (right - left) * math.exp(width_noise + size_noise)
    height = (bottom - top) * math.exp(height_noise + size_noise)
    return replace(proposal, box=build_box(x, y, width, height))


def _build_positive_record(sample: MarkerSample, marker: DrawnMarker, proposal: MarkerProposal) -> Record:
    window = compute_window(proposal)
    scale = CROP_SIDE / np.subtract(window[2:], window[:2])
    polygons = [(polygon + 0.5 - window[:2]) * scale - 0.5 for polygon in marker.polygons]
    mask = rasterize_polygons(polygons, (0, 0, CROP_SIDE, CROP_SIDE), 1) // 255
    return crop_window(sample.pixels, window), 1 + MARKER_KINDS.index(marker.kind), COLOURS.index(marker.colour), mask


def centre_crops(batch: dict[str, Tensor]) -> Tensor:
    """Return a network's channels-first input from a batch of records."""
    return batch["pixels"].permute(0, 3, 1, 2).float() - PIXEL_CENTRE


def compute_losses(model: MarkerVerifier, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the losses on `batch`. Only markers have a colour and a mask loss."""
    kinds, colours, masks = (output.float() for output in model(centre_crops(batch)))
    weights = (batch["class"] > 0) / (batch["class"] > 0).sum().clamp(min=1)
    mask_losses = functional.binary_cross_entropy_with_logits(masks, batch["mask"].float(), reduction="none")
    return {
        "kind": 4 * functional.cross_entropy(functional.pad(kinds, (1, 0)), batch["class"]),
        "colour": 0.4 * (functional.cross_entropy(colours, batch["colour"], reduction="none") * weights).sum(),
        "mask": 8 * (mask_losses.mean(dim=(1, 2)) * weights).sum(),
    }


def train_verifier(options: TrainingOptions, backgrounds: list[SourceFigure], held_out: list[SourceFigure]) -> None:
    """Train the verifier on the marker proposer in use, and write `default/marker_verifier.onnx`."""
    model = to_channels_last(MarkerVerifier().to(options.device))
    validation_records = islice(
        generate_records(MarkerSampleGenerator(held_out), mine_hard_negatives(held_out), np.random.default_rng(0)),
        options.scale_count(VALIDATION_CROP_COUNT),
    )
    validation_batch = to_tensors(np.array(list(validation_records), RECORD_DTYPE), options.device)
    with open_replay_buffer(
        partial(generate_records, MarkerSampleGenerator(backgrounds), mine_hard_negatives(backgrounds)),
        RECORD_DTYPE,
        options,
        chunk_size=CHUNK_SIZE,
        chunk_count=options.scale_count(CHUNK_COUNT),
        seed=1,
    ) as sample_batch:
        train_model(
            model,
            lambda _: compute_losses(model, sample_batch(BATCH_SIZE)),
            step_count=options.scale_count(STEP_COUNT),
            checkpoint=options.run_directory / "marker_verifier.pt",
            learning_rate=5e-3,
            weight_decay=0.05,
            build_optimizer=Muon,
            validate=lambda: {
                f"held_out_{name}": loss.item() for name, loss in compute_losses(model, validation_batch).items()
            },
        )
        inputs = [{"crops": centre_crops(sample_batch(BATCH_SIZE))} for _ in range(CALIBRATION_BATCH_COUNT)]
    export_quantised(
        model,
        options.model_directory / "default/marker_verifier.onnx",
        inputs,
        ["kinds", "colours", "masks"],
        float_layers=("/head", "/Split"),
        centres={"crops": PIXEL_CENTRE},
    )
