"""A seeded sequence of new figures, revisions and deletions, and the final state that it must produce."""

import json
import struct
import zlib
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

import figpoint
from figpoint.region_fields import derive_region_fields
from figpoint_workers.runtime.store import compute_sha256
from tests.support.figures import generate_figure
from tests.support.service import build_deletion_event, build_event

DISTINCT_IMAGE_COUNT = 199  # every file differs, but the expected results need only this many analyses
CORRUPT_INTERVAL = 50  # of this many new figures, one has a truncated file
REVISION_PROBABILITY = 0.1  # of each further event, for each new figure
DELETION_PROBABILITY = 0.05
RESEND_PROBABILITY = 0.03
RECENT_FIGURE_COUNT = 4  # half of the revisions and deletions hit the latest figures, which are in flight


@dataclass(frozen=True)
class SourceFile:
    """The `number`th generated file."""

    number: int
    is_corrupt: bool

    @property
    def caption(self):
        return _generate_figure(self.number % DISTINCT_IMAGE_COUNT)[1]

    @property
    def data(self):
        """The PNG, made unique by a comment chunk after its header."""
        png, chunk = _generate_figure(self.number % DISTINCT_IMAGE_COUNT)[0], b"tEXtComment\0%d" % self.number
        png = png[:33] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:]
        return png[: len(png) // 2] if self.is_corrupt else png

    @property
    def sha256(self):
        return compute_sha256(self.data)


_generate_figure = cache(generate_figure)


@cache
def _analyze_figure(number):
    return figpoint.analyze(*_generate_figure(number))


class Workload:
    """Events are (JSON, the `SourceFile` that it adds to the store or None)."""

    def __init__(self, generator):
        self._generator = generator
        self._file_count = 0
        self._settled_ids = set()
        self.files = {}  # by figure id, the file of each revision
        self.deleted_ids = set()
        self.resend_count = 0

    def generate_events(self, figure_count):
        """Return the events of `figure_count` new figures, mixed with revisions, deletions and resends.

        Call it only when all earlier events have ended.
        """
        self._settled_ids = set(self.files)
        events = []
        for _ in range(figure_count):
            events.append(self.add_figure(is_corrupt=len(self.files) % CORRUPT_INTERVAL == CORRUPT_INTERVAL - 1))
            if self._generator.random() < REVISION_PROBABILITY and (figure_id := self.choose_figure()):
                # A failed revision keeps the previous result, which is certain to exist only if it has settled.
                is_corrupt = figure_id in self._settled_ids and self._generator.random() < 0.3
                events.append(self._add_revision(figure_id, is_corrupt))
            if self._generator.random() < DELETION_PROBABILITY and (figure_id := self.choose_figure()):
                self.deleted_ids.add(figure_id)
                events.append((build_deletion_event(figure_id), None))
            if self._generator.random() < RESEND_PROBABILITY and self.deleted_ids:
                figure_id = self._generator.choice(sorted(self.deleted_ids))
                self.resend_count += 1
                events.append((build_event(figure_id, self.files[figure_id][-1].data), None))
        return events

    def add_figure(self, is_corrupt=False):
        """Return the event of one new figure."""
        figure_id = str(len(self.files))
        self.files[figure_id] = []
        return self._add_revision(figure_id, is_corrupt)

    def choose_figure(self):
        """Return a random figure's id, or None if that figure is deleted."""
        first = self._generator.choice([0, max(len(self.files) - RECENT_FIGURE_COUNT, 0)])
        figure_id = str(self._generator.randrange(first, len(self.files)))
        return None if figure_id in self.deleted_ids else figure_id

    def _add_revision(self, figure_id, is_corrupt):
        self._file_count += 1
        self._settled_ids.discard(figure_id)
        self.files[figure_id].append(file := SourceFile(self._file_count, is_corrupt))
        return build_event(figure_id, file.data, caption=file.caption), file

    def build_expected_result(self, figure_id):
        """Return the library's result for the figure's last valid file, or None if it has had none."""
        files = self.files[figure_id]
        if not (valid_files := [file for file in files if not file.is_corrupt]):
            return None
        result = _analyze_figure(valid_files[-1].number % DISTINCT_IMAGE_COUNT)
        result = replace(result, id=figure_id, sha256=valid_files[-1].sha256, stale=files[-1].is_corrupt)
        return json.loads(derive_region_fields(result).to_json())
