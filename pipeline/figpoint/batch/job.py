"""One figure of a batch. Any error becomes its result."""

import hashlib
import threading
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from figpoint import models
from figpoint.errors import describe_failure
from figpoint.exports.names import build_file_stem
from figpoint.exports.overlay import draw_overlay
from figpoint.figure import Figure
from figpoint.imaging.decoding import DecodedImage, ImageDecoder
from figpoint.pipeline import run_pipeline
from figpoint.results import Failure, Method, Result, ResultStatus, Stage

FIGURE_TIMEOUT_SECONDS = 300.0  # to read and analyse one figure; the largest take a few seconds
OVERLAY_JPEG_QUALITY = 90


class FigureLoader(threading.local):
    """Reads figures' files. Each thread keeps a multi-page file open between pages, so that n pages cost O(n)."""

    def __init__(self) -> None:
        self._cached_file: tuple[object, str, ImageDecoder] | None = None

    def open_file(self, figure: Figure) -> tuple[str, ImageDecoder]:
        """Return the SHA-256 of the figure's file, and its decoder."""
        if self._cached_file and figure.page > 1 and self._cached_file[0] == figure.read:
            return self._cached_file[1:]
        self._cached_file = None
        data = figure.read()
        sha256, decoder = hashlib.sha256(data).hexdigest(), ImageDecoder(data)
        if figure.page > 1:
            self._cached_file = figure.read, sha256, decoder
        return sha256, decoder


_worker_loader = FigureLoader()  # used only in the pool's processes, which end with the batch


@dataclass(frozen=True, kw_only=True)
class Job:
    """A figure to analyse. `earlier_result` is an earlier run's result with the same id."""

    figure: Figure
    method: Method
    earlier_result: Result | None = None
    overlay_directory: Path | None = None

    def analyze_figure(self) -> Result:
        """Return the figure's result, reusing `earlier_result` if it is still valid, and draw its overlay."""
        result, image = self._compute_result()
        if self.overlay_directory and result.status == ResultStatus.DONE:
            image = image or _worker_loader.open_file(self.figure)[1].decode_page(self.figure.page)
            path = self.overlay_directory / f"{build_file_stem(result.id)}.jpg"
            draw_overlay(result, image.pixels).save(path, quality=OVERLAY_JPEG_QUALITY)
        return result

    def build_crash_result(self, timed_out: bool) -> Result:
        """Return the failed result of a figure whose process was killed twice."""
        reason, message = "worker_lost", "The figure killed its process twice. It may have run out of memory."
        if timed_out:
            reason, message = "timeout", f"The figure took more than {FIGURE_TIMEOUT_SECONDS:g} seconds, twice."
        failure = Failure(stage="unknown", reason=reason, message=message)
        return replace(self.figure.build_metadata(self.method), status=ResultStatus.FAILED, error=failure)

    def _reuse_earlier_result(self, metadata: Result) -> Result | None:
        earlier = self.earlier_result
        expected = (ResultStatus.DONE, metadata.sha256, metadata.caption, self.method, models.get_versions(self.method))
        if not earlier or (earlier.status, earlier.sha256, earlier.caption, earlier.method, earlier.models) != expected:
            return None
        return replace(
            earlier, **{name: getattr(metadata, name) for name in ("article", "license", "license_id", "source")}
        )

    def _compute_result(self) -> tuple[Result, DecodedImage | None]:
        metadata = self.figure.build_metadata(self.method)
        stages = ["fetch"]
        try:
            sha256, decoder = _worker_loader.open_file(self.figure)
            metadata = replace(metadata, sha256=sha256)
            if reused_result := self._reuse_earlier_result(metadata):
                return reused_result, None
            stages.append(Stage.SPLIT)
            image = decoder.decode_page(self.figure.page)
            del decoder  # an uncompressed TIFF's bytes are larger than everything that follows
            return run_pipeline(image, metadata, stages.append), image
        except Exception as error:
            return replace(metadata, status=ResultStatus.FAILED, error=describe_failure(error, str(stages[-1]))), None
