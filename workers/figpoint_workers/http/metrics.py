"""Prometheus metrics. They are read from the database, so every HTTP process reports the whole service."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from figpoint.results import Stage
from figpoint_db import queries, webhooks
from figpoint_db.counters import BUCKET_SECONDS, Counters
from figpoint_db.jobs.ingestion import IngestionOutcome
from figpoint_db.monitoring import gauges, heartbeats
from figpoint_db.states import ANALYSIS_QUEUES, STATUSES, JobQueue
from figpoint_workers.health import DEPENDENCIES, ROLE_CONSEQUENCES, check_health
from figpoint_workers.runtime.connections import OUTAGE_ERRORS, Connections

QUEUES_BY_STEP = {"fetch": (JobQueue.FETCH,), "analysis": ANALYSIS_QUEUES}
OBJECT_TYPES = ("panels", "arrows", "markers", "regions")

# The metric, its counter key, its labels, the label values that are reported even at zero, and its help.
_COUNTERS = (
    ("events", "events", ["result"], tuple(IngestionOutcome), "Events recorded."),
    ("figures", "outcomes", ["outcome"], ("done", "failed", "retried", "interrupted"), "Runs ended."),
    ("failures", "failures", ["stage", "reason"], (), "Figures that failed permanently."),
    ("retries", "retries", ["stage", "reason"], (), "Runs that failed and were queued again."),
    ("captioned_figures", "captioned", ["arrows"], ("found", "missing"), "Figures whose captions name arrows."),
    ("webhook_attempts", "webhooks", ["outcome"], ("delivered", "retried", "failed"), "Outgoing webhook attempts."),
)


class ServiceCollector(Collector):
    """Collects every metric. Those of an unavailable dependency are omitted."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def collect(self) -> Iterator[Metric]:
        health = check_health(self._connections)
        yield _build_gauge("healthy", "1 if the health check finds no problem.", not health.problems)
        is_up = {name: not health.has_problem(name) for name in DEPENDENCIES}
        yield _build_labelled_gauge("dependency_up", "1 if it can be written.", "dependency", is_up)
        if is_up["database"]:
            is_missing = {role: health.has_problem(role) for role in ROLE_CONSEQUENCES}
            yield _build_labelled_gauge("role_missing", "1 if it is needed and not alive.", "role", is_missing)
            with suppress(*OUTAGE_ERRORS):
                yield from list(self._collect_database())
        if health.stream_lag is not None:  # a Redis that is full cannot be written, and must still be measured
            yield _build_gauge("stream_lag", "Events in the stream that are not ingested yet.", health.stream_lag)
            yield from self._collect_redis()

    def _collect_redis(self) -> Iterator[Metric]:
        with suppress(RedisError, KeyError):  # a hosted Redis may forbid INFO, or hide its limit
            memory = self._connections.redis.info("memory")
            yield _build_gauge("redis_memory_bytes", "Memory that Redis uses.", memory["used_memory"])
            yield _build_gauge("redis_memory_limit_bytes", "Redis's maxmemory, or 0 for none.", memory["maxmemory"])

    def _collect_database(self) -> Iterator[Metric]:
        with self._connections.database.read() as connection:
            status, counters = queries.get_status(connection), Counters.load(connection)
            process_counts = heartbeats.count_live_processes(connection)
            endpoints = webhooks.get_endpoint_statuses(connection)
            pending = {step: gauges.count_pending(connection, queues) for step, queues in QUEUES_BY_STEP.items()}
        yield _build_labelled_gauge(
            "ledger_figures",
            "Figures by status.",
            "status",
            {name: round(counters.get("status", name)) for name in STATUSES},
        )
        yield _build_labelled_gauge(
            "processes",
            "Processes with a recent heartbeat.",
            "role",
            dict.fromkeys(ROLE_CONSEQUENCES, 0) | process_counts,
        )
        yield _build_gauge("backlog", "Figures queued or running.", status["queued"] + status["running"])
        yield _build_labelled_gauge("pending_figures", "The backlog by the step that it waits for.", "step", pending)
        yield _build_gauge(
            "oldest_waiting_seconds", "Age of the oldest unfinished figure.", status["oldest_waiting_seconds"]
        )
        yield _build_gauge("paused", "1 while dispatch is paused.", status["paused"])
        stored_counts = {name: round(counters.get("stored", name)) for name in OBJECT_TYPES}
        yield _build_labelled_gauge("stored_objects", "Objects in the current results.", "type", stored_counts)
        yield from _build_webhook_gauges(endpoints)
        yield from _build_counters(counters)
        yield from _build_histograms(counters)


def _build_gauge(name: str, help_text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"figpoint_{name}", help_text, value=value)


def _build_labelled_gauge(name: str, help_text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"figpoint_{name}", help_text, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family


def _build_webhook_gauges(endpoints: Sequence[webhooks.EndpointStatus]) -> Iterator[Metric]:
    """The endpoints are summed, because their URLs can hold secrets and the metrics are open."""
    counts = {
        "pending": sum(endpoint.pending_count for endpoint in endpoints),
        "failed": sum(endpoint.failed_count for endpoint in endpoints),
    }
    yield _build_labelled_gauge("webhook_deliveries", "Undelivered outgoing webhooks.", "status", counts)
    age_seconds = max((endpoint.oldest_pending_seconds for endpoint in endpoints), default=0.0)
    yield _build_gauge("webhook_oldest_pending_seconds", "Age of the oldest pending webhook.", age_seconds)


def _build_counters(counters: Counters) -> Iterator[Metric]:
    for name, prefix, labels, zero_labels, help_text in _COUNTERS:
        family = CounterMetricFamily(f"figpoint_{name}", help_text, labels=labels)
        zeros: dict[tuple[str, ...], float] = {(value,): 0.0 for value in zero_labels}
        for label_values, amount in (zeros | counters.get_group(prefix)).items():
            family.add_metric(label_values, amount)
        yield family
    for name in OBJECT_TYPES:
        yield CounterMetricFamily(f"figpoint_{name}", f"{name.title()} detected.", value=counters.get("found", name))


def _build_histograms(counters: Counters) -> Iterator[Metric]:
    def add_histogram(family: HistogramMetricFamily, labels: list[str], *name: str) -> None:
        bounds = [*(str(float(bound)) for bound in BUCKET_SECONDS), "+Inf"]
        counts = accumulate(counters.get(*name, str(index)) for index in range(len(bounds)))
        family.add_metric(labels, list(zip(bounds, counts, strict=True)), counters.get(*name, "sum"))

    stages = HistogramMetricFamily("figpoint_stage_seconds", "Time in each stage.", labels=["stage"])
    for stage in Stage:
        add_histogram(stages, [stage], "stage", stage)
    yield stages
    for name, key, help_text in (
        ("fetch", ("stage", "fetch"), "Time to download and store an image."),
        ("latency", ("latency",), "Time from entering the database to the result."),
    ):
        family = HistogramMetricFamily(f"figpoint_{name}_seconds", help_text, labels=[])
        add_histogram(family, [], *key)
        yield family
