import re
from pathlib import Path

import pytest

from figpoint_workers.http.metrics import ServiceCollector
from figpoint_workers.runtime.connections import Connections
from figpoint_workers.settings import Settings

REFERENCE = Path(__file__).parents[3] / "docs/reference/metrics.md"


@pytest.fixture
def collector(tmp_path, redis_server):
    connections = Connections(Settings(home=tmp_path, redis_url=redis_server.url))
    yield ServiceCollector(connections)
    connections.database.close()


def test_the_reference_lists_exactly_the_metrics_that_are_served(collector):
    served = {family.name + ("_total" if family.type == "counter" else "") for family in collector.collect()}
    first_cells = " ".join(
        re.findall(r"^\| (`\w[^|]*)\|", REFERENCE.read_text().partition("## Reference")[2], re.MULTILINE)
    )
    assert served == {f"figpoint_{name}" for name in re.findall(r"\w+", first_cells)}


def test_a_redis_that_forbids_info_still_counts_as_up(collector, redis_server):
    with redis_server.client() as client:
        client.execute_command("ACL SETUSER default -info")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in collector.collect()
        for sample in family.samples
    }
    assert samples["figpoint_dependency_up", "redis"] == 1
    assert samples["figpoint_stream_lag",] == 0
    assert ("figpoint_redis_memory_bytes",) not in samples
