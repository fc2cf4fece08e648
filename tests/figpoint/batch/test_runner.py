import os
import threading
from dataclasses import replace

import pytest

from figpoint import models, pipeline
from figpoint.batch.job import FigureLoader
from figpoint.batch.runner import run_batch
from figpoint.exports import read_results
from figpoint.inputs import Figure
from figpoint.readers import InMemoryFile
from figpoint.results import Panel
from tests.support.files import build_tiff, encode_blank_image

FIGURES = [Figure(id=name, read=InMemoryFile(encode_blank_image()), caption=name) for name in "abc"]


@pytest.fixture
def pop_analysed_captions(tmp_path, monkeypatch):
    """Stub the stages, and return a function that gives the captions analysed since its last call."""
    log = tmp_path / "log"
    log.touch()

    def split_panels(pixels, draft):
        with log.open("a") as file:
            file.write(draft.caption)
        if draft.caption == "!":
            raise RuntimeError("a bug")
        return type(draft)(method=draft.method, caption=draft.caption, panels=(Panel(box=(0, 0, 9, 9)),))

    def pop_captions():
        captions = log.read_text()
        log.write_text("")
        return captions

    monkeypatch.setattr(pipeline, "STAGES", {"split": split_panels})
    return pop_captions


def run_and_check(figures, directory, **options):
    results = list(run_batch(figures, directory / "out", process_count=1, **options))
    assert list(read_results(directory / "out/results.jsonl")) == results
    return results


def test_unexpected_error_fails_one_figure_which_is_retried(tmp_path, pop_analysed_captions):
    figures = [replace(FIGURES[0], caption="!"), FIGURES[1]]
    failed, done = run_and_check(figures, tmp_path)
    assert (failed.error.reason, failed.error.message, done.status) == ("internal_error", "RuntimeError: a bug", "done")
    run_and_check(figures, tmp_path)
    assert pop_analysed_captions() == "!b!"


def exit_process():
    os._exit(1)


def block_forever():
    threading.Event().wait()


@pytest.mark.parametrize(("read", "reason"), [(exit_process, "worker_lost"), (block_forever, "timeout")])
def test_crash_or_timeout_of_only_figure_is_a_failure(tmp_path, monkeypatch, read, reason):
    monkeypatch.setattr("figpoint.batch.runner.FIGURE_TIMEOUT_SECONDS", 1 if read is block_forever else 60)
    (result,) = run_and_check([Figure(id="a", read=read)], tmp_path)
    assert result.error.reason == reason


def test_two_interruptions_lose_no_result(tmp_path, pop_analysed_captions):
    complete = run_and_check(FIGURES, tmp_path)
    results = tmp_path / "out/results.jsonl"
    results.write_bytes(results.read_bytes()[:-40])
    interrupted = run_batch(FIGURES[:1], tmp_path / "out")
    next(interrupted)
    interrupted.close()
    pop_analysed_captions()
    assert run_and_check(FIGURES, tmp_path) == complete
    assert pop_analysed_captions() == "c"


def test_changed_file_or_caption_is_reanalysed_and_other_fields_are_updated(tmp_path, pop_analysed_captions):
    run_and_check(FIGURES, tmp_path)
    pop_analysed_captions()
    a, b, c = FIGURES
    changed = [
        replace(a, read=InMemoryFile(encode_blank_image("blue"))),
        replace(b, caption="B"),
        replace(c, license="CC0"),
    ]
    assert run_and_check(changed, tmp_path)[2].license == "CC0"
    assert pop_analysed_captions() == "aB"


@pytest.mark.parametrize("change", ["method", "code"])
def test_results_of_another_pipeline_are_not_reused(tmp_path, pop_analysed_captions, monkeypatch, change):
    run_and_check(FIGURES, tmp_path)
    pop_analysed_captions()
    if change == "code":
        monkeypatch.setattr(models, "get_versions", lambda method: {"code": "newer"})
    run_and_check(FIGURES, tmp_path, method="classic" if change == "method" else "default")
    assert pop_analysed_captions() == "abc"


def test_reused_results_get_overlays(tmp_path, pop_analysed_captions):
    run_and_check(FIGURES, tmp_path)
    run_and_check(FIGURES, tmp_path, draw_overlays=True)
    assert (pop_analysed_captions(), len(list((tmp_path / "out/overlays").glob("*.jpg")))) == ("abc", 3)


def test_earlier_results_stay_until_a_run_completes(tmp_path, pop_analysed_captions):
    earlier_results = run_and_check(FIGURES, tmp_path)
    interrupted = run_batch(FIGURES, tmp_path / "out", method="classic")
    next(interrupted)
    interrupted.close()
    assert list(read_results(tmp_path / "out/results.jsonl")) == earlier_results
    pop_analysed_captions()
    run_and_check(FIGURES, tmp_path, method="classic")
    assert pop_analysed_captions() == "bc"


def test_multi_page_file_is_read_twice_at_most():
    data, reads = build_tiff("red", "lime", "blue", "white"), []

    def read_file():
        reads.append(None)
        return data

    loader = FigureLoader()
    decoders = [loader.open_file(Figure(id="a", read=read_file, page=page))[1] for page in (1, 2, 3, 4)]
    assert (len(reads), decoders[2].decode_page(3).pixels[0, 0].tolist()) == (2, [0, 0, 255])
