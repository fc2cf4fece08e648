"""The recipe of `python -m training classic`."""

from training.classic.blstm import train_blstm
from training.classic.outlines import load_outlines
from training.classic.selector import train_selector
from training.core.options import TrainingOptions


def run_recipe(options: TrainingOptions) -> None:
    """Train the two BLSTMs and the selector."""
    outlines = load_outlines(options)
    train_blstm(options, outlines, "npen", hidden_size=32, step_count=10_000)
    train_blstm(options, outlines, "radon", hidden_size=64, step_count=7_000)
    train_selector(options)
