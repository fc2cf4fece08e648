"""The recipe of the arrow networks and their calibration."""

from training.arrows.calibration import calibrate_arrow_score
from training.arrows.proposer import train_proposer
from training.arrows.sources import load_sources
from training.arrows.verifier import train_verifier
from training.core.models import use_trained_models
from training.core.options import TrainingOptions


def run_recipe(options: TrainingOptions) -> None:
    """Train the proposer and the verifier, and calibrate the score."""
    sources, held_out = load_sources(options.data_directory), load_sources(options.data_directory, held_out=True)
    train_proposer(options, sources, held_out)
    train_verifier(options, sources, held_out)
    with use_trained_models(options):
        calibrate_arrow_score(held_out, options.model_directory / "default/verifier.json")
