"""The training command: `python -m training MODEL --data DIRECTORY`."""

import argparse
import shutil
from pathlib import Path
from pkgutil import resolve_name

import torch

from figpoint.models.directory import SHIPPED_DIRECTORY, list_model_files
from training.core.loop import set_thread_count
from training.core.options import TrainingOptions

RECIPE_PATTERN = "*/recipe.py"  # each defines `run_recipe(options: TrainingOptions) -> None`


def parse_arguments(argument_list: list[str] | None) -> argparse.Namespace:
    """Parse `argument_list`, or the process's arguments if it is None."""
    parser = argparse.ArgumentParser("python -m training", description="Train a model. A repeated command resumes.")
    parser.add_argument(
        "model", choices=sorted(path.parent.name for path in Path(__file__).parent.glob(RECIPE_PATTERN))
    )
    parser.add_argument("--data", type=Path, required=True, help="the directory of labelled sets")
    parser.add_argument("--run-directory", type=Path, help="for checkpoints and model files (default: runs/MODEL)")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the numbers of samples and steps")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="the number of CPU cores to use")
    parser.add_argument("--install", action="store_true", help="replace the shipped model files with the trained ones")
    arguments = parser.parse_args(argument_list)
    if not arguments.data.is_dir():
        parser.error(f"--data is {arguments.data}, which is not a directory")
    return arguments


def main(argument_list: list[str] | None = None) -> None:
    """Run one model's recipe, and install its files if `--install` is given."""
    arguments = parse_arguments(argument_list)
    options = TrainingOptions(
        data_directory=arguments.data,
        run_directory=arguments.run_directory or Path("runs", arguments.model),
        scale=arguments.scale,
        device=arguments.device,
        thread_count=arguments.threads,
    )
    set_thread_count(options.thread_count)
    torch.manual_seed(0)
    resolve_name(f"training.{arguments.model}.recipe:run_recipe")(options)
    for name, path in list_model_files(options.model_directory).items():
        print(f"Wrote {path}")
        if arguments.install:
            print(f"Installed {shutil.copyfile(path, SHIPPED_DIRECTORY / name)}")


if __name__ == "__main__":
    main()
