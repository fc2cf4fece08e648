import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint.errors import FigureError
from figpoint_workers.protocol import events
from figpoint_workers.runtime import ingestion
from figpoint_workers.runtime.store import compute_sha256


def parse_submission(**fields):
    return ingestion.build_submission(events.parse_event(json.dumps(fields).encode()))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"image_url": "u"}, "`id`"),
        ({"id": " ", "image_url": "u"}, "`id`"),
        ({"id": "é" * 1001, "image_url": "u"}, "`id`"),
        ({"id": "a\0", "image_url": "u"}, "`id`"),
        ({"id": "a"}, "has none"),
        ({"id": "a", "image_url": "u", "pmcid": "PMC1"}, "`image_url` and `pmcid`"),
        ({"id": "a", "image_url": "u", "caption": 3}, "caption"),
        ({"id": "a", "image_sha256": "../figpoint.db"}, "image_sha256"),
        ({"id": "a", "image_base64": "not base64!"}, "image_base64"),
        ({"id": "a", "error": {"reason": "a/b", "message": ""}}, "reason"),
        ({"id": "a", "pmcid": "PMC1", "caption": "x" * 2**20}, "limit"),
        ({"id": "a", "image_url": "file:///figures/a.png"}, "`image_url`"),
        ({"id": "a", "image_url": "/figures/a.png"}, "`image_url`"),
        ({"id": "a", "image_url": "http://publisher.test:99999/a.png"}, "`image_url`"),
        ({"id": "a", "article_url": "http://publisher.test/a\r\nHost: other"}, "`article_url`"),
        ({"id": "a", "pmcid": "PMC1/../PMC2"}, "`pmcid`"),
        ({"id": "a", "pmcid": "PMC1", "source": {"version": 2**63}}, "version"),
        ({"id": "a", "pmcid": "PMC1", "source": {"year": -(2**40)}}, "year"),
        ({"type": "figure.deleted"}, "`id`"),
    ],
)
def test_a_bad_event_is_rejected_with_its_cause(fields, named):
    with pytest.raises(FigureError, match=named):
        parse_submission(**fields)


def test_the_ways_to_send_one_image_are_the_same_event():
    data = bytes(range(256))
    wrapped = base64.encodebytes(data).decode()
    forms = [
        {"image_base64": wrapped, "image_url": "", "unknown": 1, "type": ["figure.created"]},
        {"image_base64": "data:image/png;base64," + wrapped.replace("\n", "")},
        {"image_sha256": compute_sha256(data).upper()},
    ]
    assert len({parse_submission(id="a", **form).fingerprint for form in forms}) == 1


def test_a_byte_order_mark_and_a_numeric_id_are_read():
    event = events.parse_event(b'\xef\xbb\xbf{"id": 7, "pmcid": "PMC1"}')
    submission = ingestion.build_submission(event)
    assert (submission.id, submission.reference) == ("7", {"pmcid": "PMC1"})


def test_the_ways_to_write_a_pmcid_are_the_same_event():
    assert len({parse_submission(id="a", pmcid=form).fingerprint for form in ("PMC12", "pmc12 ", "12", 12)}) == 1


@given(st.binary() | st.text().map(lambda text: f'{{"id": "{text}"}}'.encode()) | st.just(b'{"x":' + b"[" * 100_000))
def test_any_invalid_event_raises_a_figure_error_and_gives_no_unusable_id(body):
    with pytest.raises(FigureError):
        events.parse_event(body)
    event_id = events.parse_event_id(body)
    assert event_id is None or (event_id.strip() and "\0" not in event_id)
