"""One fault of each kind but the long outages, divided between the two databases."""

import pytest

from tests.faults.injectors import FAULTS, LONG_OUTAGE_SECONDS
from tests.faults.verification import run_faults
from tests.support.fixtures import postgres

__all__ = ["postgres"]

FIGURE_COUNT = 100
SHORT_FAULTS = [name for name in FAULTS if f"{LONG_OUTAGE_SECONDS} s" not in name and "PostgreSQL" not in name]

pytestmark = pytest.mark.timeout(900)


def check_outcome(violations, statistics):
    assert {kind: ids for kind, ids in violations.items() if ids} == {}
    assert min(statistics["revisions"], statistics["deletions"], statistics["resends_after_deletion"]) > 0
    assert statistics["statuses"]["done"] > FIGURE_COUNT * 0.7


def test_faults_on_sqlite_lose_repeat_and_restore_nothing(tmp_path):
    check_outcome(*run_faults(tmp_path, FIGURE_COUNT, SHORT_FAULTS[::2], seed=1))


def test_faults_on_postgresql_lose_repeat_and_restore_nothing(tmp_path, postgres):
    fault_names = [*SHORT_FAULTS[1::2], "PostgreSQL restarted"]
    check_outcome(*run_faults(tmp_path, FIGURE_COUNT, fault_names, postgres=postgres, seed=2))
