"""A list of figures to a directory of results and exports."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2

from figpoint import models
from figpoint.batch.checkpoint import VERSION_FILE_NAME, open_checkpoint
from figpoint.batch.job import FIGURE_TIMEOUT_SECONDS, FigureLoader, Job
from figpoint.batch.pool import map_in_processes
from figpoint.errors import FigureError
from figpoint.exports import Filter, Format, export, read_results
from figpoint.exports.directories import ErrorHandler
from figpoint.exports.formats import check_output_path
from figpoint.exports.names import is_generated_name
from figpoint.figure import Figure
from figpoint.imaging.arrays import Pixels
from figpoint.results import Method, Result

RESULTS_FILE_NAME = "results.jsonl"
OVERLAY_DIRECTORY_NAME = "overlays"
EXPORT_NAMES = {
    Format.JSONL: "filtered.jsonl",
    Format.COCO: "coco.json",
    Format.PARQUET: "results.parquet",
    Format.CROPS: "crops",
    Format.IMAGES: "coco-images",
    Format.GROUNDING: "grounding",
}
_IMAGE_DIRECTORY_NAMES = (OVERLAY_DIRECTORY_NAME, EXPORT_NAMES[Format.CROPS], EXPORT_NAMES[Format.IMAGES])


def check_output_directory(output_directory: Path, formats: Iterable[Format]) -> None:
    """Raise `FileExistsError` if a run that exports `formats` would replace a file that figpoint did not write."""
    results_path = output_directory / RESULTS_FILE_NAME
    if results_path.is_file() and results_path.stat().st_size and not (output_directory / VERSION_FILE_NAME).exists():
        raise FileExistsError(f"{results_path} was not written by `figpoint analyze`.")
    check_output_path(results_path, Format.JSONL)
    for format in formats:
        check_output_path(output_directory / EXPORT_NAMES[format], format)


def is_generated_image(output_directory: Path, path: str) -> bool:
    """Return whether `path` is an overlay or an exported image under `output_directory`, and so is no input."""
    if not is_generated_name(Path(path).name):
        return False
    return Path(path).parent.resolve() in ((output_directory / name).resolve() for name in _IMAGE_DIRECTORY_NAMES)


def run_batch(
    figures: Sequence[Figure],
    output_directory: Path,
    *,
    method: Method = Method.DEFAULT,
    process_count: int | None = None,
    draw_overlays: bool = False,
) -> Iterator[Result]:
    """Analyse the figures into results.jsonl, in order, and yield each result once it is written.

    An earlier run's result is reused if the figure's file and caption, the method and the pipeline are unchanged.

    Args:
        figures: Figures with unique ids.
        output_directory: It is created if necessary.
        method: The implementation of the stages.
        process_count: By default, one for each core.
        draw_overlays: Whether to draw each result in the subdirectory `overlays`.
    """
    cv2.setNumThreads(0)  # figures, not operations, are spread over the cores
    overlay_directory = output_directory / OVERLAY_DIRECTORY_NAME if draw_overlays else None
    (overlay_directory or output_directory).mkdir(parents=True, exist_ok=True)
    with open_checkpoint(output_directory / RESULTS_FILE_NAME, models.get_pipeline_version(method)) as checkpoint:
        jobs = (
            Job(
                figure=figure,
                method=method,
                earlier_result=checkpoint.get_result(figure.id),
                overlay_directory=overlay_directory,
            )
            for figure in figures
        )
        for result in map_in_processes(
            Job.analyze_figure,
            jobs,
            process_count=min(process_count or os.process_cpu_count() or 1, len(figures)) or 1,
            timeout_seconds=FIGURE_TIMEOUT_SECONDS,
            on_crash=Job.build_crash_result,
        ):
            checkpoint.append_result(result)
            yield result


def export_batch(
    figures: Sequence[Figure],
    output_directory: Path,
    format: Format,
    result_filter: Filter,
    *,
    thread_count: int | None = None,
    on_error: ErrorHandler | None = None,
) -> Path:
    """Export the results that `run_batch` wrote, and return the export's path. See `export` for the arguments."""
    figures_by_id = {figure.id: figure for figure in figures}
    loader = FigureLoader()

    def load_pixels(result: Result) -> Pixels:
        figure = figures_by_id[result.id]
        sha256, decoder = loader.open_file(figure)
        if sha256 != result.sha256:
            raise FigureError("changed_file", "The file has changed since it was analysed.")
        return decoder.decode_page(figure.page, max_side=None).pixels

    path = output_directory / EXPORT_NAMES[format]
    export(
        read_results(output_directory / RESULTS_FILE_NAME),
        format,
        path,
        pixels=load_pixels,
        result_filter=result_filter,
        thread_count=thread_count or os.process_cpu_count() or 1,
        on_error=on_error,
        overwrite=True,
    )
    return path
