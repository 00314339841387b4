"""A two-node Ray cluster on loopback beside the same hardware used directly."""

import os
import statistics
import time
from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks import Figure
from benchmarks._timing import WORK_BITS, rate, sweep, threshold
from powsmith import nano
from powsmith.api import Engine, Job, shared_engine
from powsmith.devices.host import cores
from powsmith.engine.measure import rates
from powsmith.puzzles.algorithms import sample


def _rate(engine: Engine, job: Job) -> float:
    return sum(rates(engine, job, 1.5).values())


def _cancel_seconds(engine: Engine, job: Job) -> float:
    """From the call until every worker has answered that it has stopped."""
    search = engine.scan(job)
    time.sleep(0.13)
    started = time.perf_counter()
    search.cancel()
    while search.launches:
        time.sleep(0.0005)
    return time.perf_counter() - started


def _coordinator_seconds(engine: Engine, job: Job) -> float:
    """CPU time of all this process's threads for each launch. Launches are made short, to have many."""
    devices = [worker.device for worker in engine.working_on(job)]
    for device in devices:
        device.seconds = 0.004
    search = engine.scan(job)
    time.sleep(0.5)
    launches, used = sum(next(device.numbers) for device in devices), time.process_time()
    time.sleep(1.5)
    launches, used = sum(next(device.numbers) for device in devices) - launches, time.process_time() - used
    search.cancel()
    return used / (launches - len(devices))


def _work(bits: int) -> str:
    return nano.generate(os.urandom(32), threshold(bits), device="ray", threads=1)


def _through_ray(job: Job, local: float) -> Iterator[Figure]:
    with Engine("ray") as engine:
        remote = _rate(engine, job)
        yield Figure("Nano through Ray", remote, "H/s", f"{len(engine.stats())} workers on two nodes")
        yield Figure("Ray's share of the local rate", 100 * remote / local, "%", slower=local / remote)
        cancels = [1000 * _cancel_seconds(engine, job) for _ in range(10)]
        yield Figure("Cancel through Ray, median", statistics.median(cancels), "ms")
        yield Figure("Cancel through Ray, slowest of 10", max(cancels), "ms")
        launch = min(worker.device.seconds for worker in engine.working_on(job))
        cost = _coordinator_seconds(engine, job)
        yield Figure("Coordinator's CPU time for a slice", 1000 * cost, "ms")
        yield Figure("Workers that half a core can feed", launch / cost / 2, "", f"at {launch:g} s a slice")


def run(device: str) -> Iterator[Figure]:
    if not find_spec("ray"):
        return
    from tests.cluster.loopback import cluster

    job, on_cpu = sample("nano"), device == "cpu"
    with Engine(device) as engine:  # Before Ray starts, so that its own processes count against it.
        local, gpus = _rate(engine, job), 0 if on_cpu else len(engine.stats())
    first = cores() // 2 * on_cpu
    with cluster(first) as running, running.node((cores() - first) * on_cpu, gpus):
        yield from _through_ray(job, local)
        with shared_engine("ray", 1):
            # A worker that is stopped does not say how far it came, so the hashes cannot be counted.
            yield from sweep("generate", _work, WORK_BITS, rate("ray", job), count=None)
