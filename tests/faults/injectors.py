"""The faults. Each starts on an idle service with events prepared, and returns the time at which the fault ended."""

import time
from functools import partial

from figpoint_workers.runtime import stream
from tests.faults.harness import LEASE_SECONDS, WORKER_COUNT
from tests.support.servers import wait_until

LEASE_EXPIRY_SECONDS = LEASE_SECONDS + 2
LONG_OUTAGE_SECONDS = 12  # longer than a task retries a write


def kill_pool_process(harness):
    harness.saturate_workers()
    harness.generator.choice(harness.list_pool_processes()).kill()
    return time.time()


def kill_role(command, harness):
    process = harness.find_role(command)
    if command == "intake":
        harness.send_events()
        time.sleep(harness.generator.uniform(0, 0.05))
    else:
        harness.saturate_workers()
    process.kill()
    return time.time()


def kill_up(harness):
    harness.saturate_workers()
    harness.up_process.kill()
    harness.up_process.wait()
    kill_time = time.time()
    harness.up_process = harness.service.start_up(workers=WORKER_COUNT)
    return kill_time


def suspend_pool_process(harness):
    """The other process finishes the figure, and then the suspended one continues its own chain to `persist`."""
    process, finished_count = harness.hold_figure(), harness.count_finished_runs()
    harness.service.suspend_process(process)
    suspension_time = time.time()
    harness.release_figure()
    wait_until(lambda: harness.count_finished_runs() > finished_count, interval=0.25)
    dropped_count = harness.service.log.count("result dropped")
    process.resume()
    wait_until(lambda: harness.service.log.count("result dropped") > dropped_count, interval=0.25)
    return suspension_time


def suspend_roles(commands, harness):
    main_processes = [harness.find_role(command) for command in commands]
    processes = [process for main_process in main_processes for process in (main_process, *main_process.children())]
    harness.saturate_workers()
    for process in processes:
        process.suspend()
    harness.send_events()
    time.sleep(LEASE_EXPIRY_SECONDS)
    for process in processes:
        process.resume()
    return time.time()


def kill_redis(seconds, load, harness):
    if load == "saturated":
        harness.saturate_workers()
    elif load == "partly busy":
        harness.hold_figure()
    harness.redis_server.kill()
    if harness.generator.random() < 0.5:  # the blocked stage ends during the outage, or else after it
        harness.release_figure()
    time.sleep(seconds)
    harness.redis_server.start()
    harness.release_figure()
    return time.time()


def flush_redis(harness):
    harness.saturate_workers()
    wait_until(lambda: stream.get_lag(harness.redis) == 0, interval=0.01)  # losing the stream is outside the promise
    harness.redis.flushall()
    return time.time()


def fill_redis(harness):
    harness.saturate_workers()
    harness.redis.config_set("maxmemory", 1)
    time.sleep(LEASE_EXPIRY_SECONDS)
    harness.redis.config_set("maxmemory", 0)
    return time.time()


def restart_postgres(harness):
    harness.saturate_workers()
    harness.postgres.kill()
    harness.send_events()
    time.sleep(harness.generator.choice([0, LEASE_EXPIRY_SECONDS, LONG_OUTAGE_SECONDS]))
    harness.postgres.start()
    return time.time()


def fill_store(harness):
    """A file that is about to be written is a link to a device that has no space."""
    harness.saturate_workers()
    harness.unsent_events.append(event := harness.workload.add_figure())
    path = harness.store_directory / event[1].sha256[:2] / event[1].sha256
    path.parent.mkdir(exist_ok=True)
    path.symlink_to("/dev/full")
    error_count = harness.service.log.count("No space left")
    harness.send_events()
    wait_until(lambda: harness.service.log.count("No space left") > error_count, interval=0.25)
    path.unlink()
    return time.time()


def block_store(harness):
    """A regular file replaces the directory, which stops even root from reading or writing."""
    harness.saturate_workers()
    moved_directory = harness.store_directory.rename(harness.directory / "moved")
    harness.store_directory.touch()
    harness.send_events()
    time.sleep(LEASE_EXPIRY_SECONDS)
    harness.store_directory.unlink()
    moved_directory.rename(harness.store_directory)
    return time.time()


def kill_several(harness):
    """Each fault occurs while the service recovers from the previous one."""
    targets = [harness.find_role("intake"), harness.find_role("dispatch"), harness.redis_server]
    targets.append(harness.generator.choice(harness.list_pool_processes()))
    harness.generator.shuffle(targets)
    harness.saturate_workers()
    for target in targets:
        target.kill()
        time.sleep(harness.generator.uniform(0, 0.5))
    harness.redis_server.start()
    return time.time()


# These may cost a figure that was inside a stage an attempt.
CRASHES = {
    "pool process killed": kill_pool_process,
    "worker killed": partial(kill_role, "worker"),
    "up killed": kill_up,
    "pool process suspended": suspend_pool_process,
    "worker suspended": partial(suspend_roles, ["worker"]),
    "several killed": kill_several,
}
# These must cost none.
OUTAGES = {
    "intake killed": partial(kill_role, "intake"),
    "dispatcher killed": partial(kill_role, "dispatch"),
    "notifier killed": partial(kill_role, "notifier"),
    "intake and dispatcher suspended": partial(suspend_roles, ["intake", "dispatch"]),
    **{
        f"Redis killed for {seconds} s, {load}": partial(kill_redis, seconds, load)
        for seconds in (1, LONG_OUTAGE_SECONDS)
        for load in ("idle", "partly busy", "saturated")
    },
    "Redis flushed": flush_redis,
    "Redis out of memory": fill_redis,
    "PostgreSQL restarted": restart_postgres,
    "store full": fill_store,
    "store unwritable": block_store,
}
FAULTS = CRASHES | OUTAGES
