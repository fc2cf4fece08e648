"""The options of a training run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """What every recipe receives.

    Attributes:
        data_directory: The labelled sets, one subdirectory each.
        run_directory: Where caches, checkpoints and the trained model files are written.
        scale: A factor on the recipe's numbers of samples and steps.
        device: The torch device to train on.
        thread_count: The number of CPU cores that the run may use.
    """

    data_directory: Path
    run_directory: Path
    scale: float = 1.0
    device: str = "cpu"
    thread_count: int = 1

    @property
    def model_directory(self) -> Path:
        """The trained files, in the layout that `FIGPOINT_MODEL_DIRECTORY` takes, such as default/outliner.onnx."""
        return self.run_directory / "models"

    def scale_count(self, count: int) -> int:
        """Return a number of samples or steps multiplied by `scale`, and at least 1."""
        return max(1, round(count * self.scale))
