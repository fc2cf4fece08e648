"""Trains the letter reader and the panel detector."""

from training.core.options import TrainingOptions
from training.panels.detector import train_detector
from training.panels.reader import train_reader


def run_recipe(options: TrainingOptions) -> None:
    """Write default/letter_reader.onnx, default/panel_finder.onnx and default/panel_voter.onnx."""
    train_reader(options)
    train_detector(options)
