"""Training of the 5-5-1 network that selects a panel count."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from figpoint import captions
from figpoint.imaging.arrays import Grey
from figpoint.methods.classic.panels.selector import Estimates, compute_features, estimate_splits
from figpoint.methods.classic.panels.splitting import is_illustration
from training.core.export import export_onnx
from training.core.loop import train_model
from training.core.options import TrainingOptions
from training.datasets.rows import load_image, read_train_rows
from training.synthesis.randomness import Random, choose_item, choose_weighted

STEP_COUNT = 3000
GRID_COUNT = 400  # composed figures; the real compound ones are few
NO_LETTERS = 0.35  # the fraction of composed figures whose caption gives no count
MISCOUNTED = 0.08  # and the fraction whose caption is one off
BY_ROW = 0.15  # and the fraction with one letter for each row of images
SHARPNESS = 6.0  # how steeply the output passes from one choice to the next, in the loss


def train_selector(options: TrainingOptions) -> None:
    """Train the network on the CPU, print its training accuracy and export it as classic/selector.onnx."""
    torch.manual_seed(0)
    examples = list(_generate_examples(options, np.random.default_rng(0)))
    inputs = torch.from_numpy(np.array([compute_features(estimates) for estimates, _ in examples]))
    correct = torch.tensor([list_correct_choices(estimates, count) for estimates, count in examples])
    model = nn.Sequential(nn.Linear(5, 5, bias=False), nn.Tanh(), nn.Linear(5, 1))  # the fifth input is the bias
    nn.init.constant_(model.get_parameter("2.bias"), 2.5)

    def compute_losses(_: Random) -> dict[str, Tensor]:
        return {
            "negative_log_likelihood": -((_compute_choice_probabilities(model(inputs)) * correct).sum(dim=1) + 0.02)
            .log()
            .mean()
        }

    train_model(
        model,
        compute_losses,
        step_count=options.scale_count(STEP_COUNT),
        checkpoint=options.run_directory / "selector.pt",
        learning_rate=0.03,
        weight_decay=0,
        mixed_precision=False,
    )
    choices = _compute_choice_probabilities(model(inputs)).argmax(dim=1, keepdim=True)
    print(f"correct on {correct.gather(1, choices).float().mean():.1%} of {len(examples)} training figures")
    print(f"always taking the caption's count: {correct[:, 2].float().mean():.1%}")
    export_onnx(model, options.model_directory / "classic/selector.onnx", {"features": inputs}, ["choice"])


def list_correct_choices(estimates: Estimates, count: int) -> list[bool]:
    """Return whether each of the outputs 1 to 4 is correct for `count` panels. 3 and 4 give the same split."""
    first, second = len(estimates.low_variance[-1]) == count, len(estimates.gray_drop[-1]) == count
    nearest = estimates.count == count or not (first or second)
    return [first, second, nearest, nearest]


def _compute_choice_probabilities(outputs: Tensor) -> Tensor:
    """Return a differentiable approximation of rounding each output to 1, 2, 3 or 4."""
    below = torch.sigmoid(SHARPNESS * (torch.tensor([1.5, 2.5, 3.5]) - outputs))
    return torch.diff(below, prepend=torch.zeros_like(outputs), append=torch.ones_like(outputs))


def _generate_examples(options: TrainingOptions, rng: Random) -> Iterator[tuple[Estimates, int]]:
    """Yield the estimates for regular figures, each with its true panel count."""
    single_panels = []
    for name in "figures", "plates", "arrows", "clean", "backgrounds":
        rows = read_train_rows(options.data_directory, name)
        for row in rows[: options.scale_count(len(rows))]:
            grey = cv2.cvtColor(load_image(row), cv2.COLOR_RGB2GRAY)
            count = len(row["panels"]) if "panels" in row else row.get("panel_count", int(name == "backgrounds"))
            if not count or is_illustration(grey):
                continue
            estimates = estimate_splits(grey, max(len(captions.list_panel_labels(row.get("caption"))), 1))
            yield estimates, count
            if count == 1:
                single_panels.append(cv2.resize(grey, (256, 256), interpolation=cv2.INTER_AREA))
            else:
                yield replace(estimates, count=1), count
    for _ in range(options.scale_count(GRID_COUNT)):
        grey, row_count, column_count = _compose_grid(rng, single_panels)
        if row_count > 1 and rng.random() < BY_ROW:
            yield estimate_splits(grey, row_count), row_count
            continue
        count = row_count * column_count
        caption_count = count + choose_item(rng, (-1, 1)) * (rng.random() < MISCOUNTED)
        yield estimate_splits(grey, 1 if rng.random() < NO_LETTERS else caption_count), count


def _compose_grid(rng: Random, images: list[Grey]) -> tuple[Grey, int, int]:
    """Return a grid of images with white, black or no gutters, and its row and column counts."""
    rows, columns = choose_weighted(rng, {(1, 2): 8, (2, 1): 2, (1, 3): 3, (2, 2): 5, (2, 3): 2, (3, 2): 1, (3, 3): 1})
    gutter_level, gutter = choose_weighted(
        rng, {(255, int(rng.integers(2, 14))): 6, (0, int(rng.integers(2, 8))): 1, (0, 0): 3}
    )
    height, widths = int(rng.integers(180, 300)), (rng.normal(250, choose_item(rng, (0, 35)), columns)).astype(int)
    cells = [[cv2.resize(choose_item(rng, images), (int(width), height)) for width in widths] for _ in range(rows)]
    grid = np.block([[np.pad(cell, (gutter, 0), constant_values=gutter_level) for cell in row] for row in cells])
    _, jpeg = cv2.imencode(".jpg", grid[gutter:, gutter:], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)), rows, columns
