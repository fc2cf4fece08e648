"""Input at and past the limits, against a worker under a memory cap."""

import io
import json
import struct
import zlib

import psutil
import pytest
from PIL import Image

from figpoint import limits
from figpoint_workers.protocol import events
from tests.support.figures import generate_figure
from tests.support.service import Service, build_event, encode_blank_image

CAP_BYTES = 1280 * 2**20  # of heap and other private memory, for each process


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("up"), max_attempts=2) as service:
        service.start_up()
        service.send_events(build_event("warm", generate_figure(0)[0]))
        service.wait_for_figure("warm")
        for process in service.list_processes():
            process.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        yield service


@pytest.fixture(scope="module")
def huge_tiff(service):
    """The hash of an uncompressed 10,000 x 10,000 RGB TIFF in the store."""
    file = io.BytesIO()
    image = Image.open(io.BytesIO(generate_figure(1)[0])).convert("RGB")
    image.resize((10_000, 10_000), Image.Resampling.NEAREST).save(file, "TIFF")
    sha256 = service.connections.store.put(file.getvalue())
    yield sha256
    (service.home / "store" / sha256[:2] / sha256).unlink()


def build_stored_event(figure_id, sha256):
    return json.dumps({"id": figure_id, "image_sha256": sha256})


def build_oversized_png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    png = encode_blank_image()
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_a_10000_pixel_square_tiff_is_analysed(service, huge_tiff):
    service.send_events(build_stored_event("huge", huge_tiff))
    huge = service.wait_for_figure("huge")
    assert (huge["status"], huge["attempts"], huge["result"]["width"]) == ("done", 1, 10_000)


def test_what_is_past_a_limit_is_rejected_at_its_first_attempt(service):
    oversize = service.home / "store" / "00" / ("0" * 64)
    oversize.parent.mkdir(exist_ok=True)
    with oversize.open("wb") as file:
        file.truncate(2 * CAP_BYTES)
    rejected = {
        "image_too_large": build_stored_event("image_too_large", oversize.name),
        "too_many_pixels": build_event("too_many_pixels", build_oversized_png(50_000, 50_000)),
        "caption_too_long": build_event("caption_too_long", caption="x" * (limits.MAX_CAPTION_CHARACTERS + 1)),
        "event_too_large": build_event("event_too_large", bytes(events.MAX_EVENT_BYTES * 3 // 4)),
    }
    service.send_events(*rejected.values())
    ends = {name: (service.wait_for_figure(name)["reason"], service.get_figure(name)["attempts"]) for name in rejected}
    assert ends == {name: (name, 1) for name in rejected}


def test_a_figure_that_does_not_fit_fails_alone_and_as_out_of_memory(service, huge_tiff):
    (process,) = service.find_role("worker").children()
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 150 * 2**20, CAP_BYTES))
    service.send_events(build_stored_event("too much", huge_tiff), build_event("small", generate_figure(2)[0]))
    assert (service.wait_for_figure("too much")["reason"], service.wait_for_figure("small")["status"]) == (
        "out_of_memory",
        "done",
    )
    assert process.is_running()
    process.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
