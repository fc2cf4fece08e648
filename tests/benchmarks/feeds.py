"""The webhook's and the fetcher's speed, with no analysis: `python -m tests.benchmarks.feeds --help`."""

import base64
import random
import tempfile
import time
from contextlib import ExitStack, suppress

import httpx
import psutil
import typer

from figpoint_db.counters import Counters
from figpoint_workers.client import MAX_BATCH_EVENTS, Client
from tests.support.publisher import Publisher
from tests.support.servers import PostgresServer, RedisServer, wait_until
from tests.support.service import Service

SECRET = "whsec_" + base64.b64encode(bytes(32)).decode()


def measure_throughput(label, count, process, work):
    def get_cpu_seconds():
        return sum(psutil.Process(process.pid).cpu_times()[:2])

    before, start_time = get_cpu_seconds(), time.perf_counter()
    work()
    wall_seconds, cpu_seconds = time.perf_counter() - start_time, get_cpu_seconds() - before
    print(f"{label:<28}{count / wall_seconds:8,.0f} a second, {1000 * cpu_seconds / count:6.2f} ms of CPU each")


def is_ready(service):
    with suppress(httpx.TransportError):
        return service.get("/healthz").is_success


def count_downloads(service):
    with service.connections.database.read() as connection:
        return sum(count for name, count in Counters.load(connection).get_group("stage").items() if name[1] != "sum")


def main(events: int = 3000, image_kib: int = 30, downloads: int = 500, postgresql: bool = False):
    """One client sends signed batches, one after another. Every image differs, so each is written and synced."""
    generator = random.Random(0)
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        redis, publisher = stack.enter_context(RedisServer(f"{directory}/redis")), stack.enter_context(Publisher())
        settings = {"redis_url": redis.url, "webhook_secret": SECRET, "fetch_hosts": publisher.host, "fetch_rate": 1000}
        settings["database_url"] = stack.enter_context(PostgresServer()).new_database() if postgresql else None
        service = stack.enter_context(Service(directory, **settings))
        server = service.start_command("serve", "--port", service.port)
        wait_until(lambda: is_ready(service), interval=0.5)
        client = stack.enter_context(Client(service.url, secret=SECRET))

        def generate_images(count):
            return [b"\xff" + generator.randbytes(image_kib * 1024) for _ in range(count)]

        def build_url_events(name, urls):
            return [{"id": f"{name}-{n}", "image_url": url, "caption": "A cyst. " * 50} for n, url in enumerate(urls)]

        fetcher = service.start_command("fetcher")
        client.send(build_url_events("warm", [publisher.serve("/warm", b"\xff")]))
        wait_until(lambda: count_downloads(service))
        url_events = build_url_events(
            "fetch", [publisher.serve(f"/{n}", image) for n, image in enumerate(generate_images(downloads))]
        )

        def download():
            client.send(url_events)
            wait_until(lambda: count_downloads(service) > downloads, timeout=600, interval=0.2)

        measure_throughput(f"downloads of {image_kib} KiB", downloads, fetcher, download)
        service.stop_process(fetcher)

        print(f"batches of {MAX_BATCH_EVENTS}:")
        linked = build_url_events("link", [f"{publisher.url}/{n}" for n in range(events)])
        measure_throughput("events with image_url", events, server, lambda: client.send(linked))
        inline = [
            {"id": n, "image_base64": base64.b64encode(image).decode()}
            for n, image in enumerate(generate_images(events))
        ]
        measure_throughput(f"events with {image_kib} KiB inside", events, server, lambda: client.send(inline))


if __name__ == "__main__":
    typer.run(main)
