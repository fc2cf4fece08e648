"""The recipe of the marker networks and their calibration."""

from training.core.models import use_trained_models
from training.core.options import TrainingOptions
from training.markers.calibration import calibrate_marker_score
from training.markers.generator import load_backgrounds
from training.markers.proposer import train_proposer
from training.markers.verifier import train_verifier


def run_recipe(options: TrainingOptions) -> None:
    """Train the marker proposer on the features of the arrow proposer in use, then the verifier, and calibrate."""
    held_out = load_backgrounds(options.data_directory, held_out=True)
    backgrounds = load_backgrounds(options.data_directory)
    train_proposer(options, backgrounds, held_out)
    with use_trained_models(options):
        train_verifier(options, backgrounds, held_out)
    with use_trained_models(options):
        calibrate_marker_score(held_out, options.model_directory / "default/marker_verifier.json")
