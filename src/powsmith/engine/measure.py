"""Each device's rate on a real search."""

import time

from powsmith.engine.engine import Engine
from powsmith.engine.search import Search
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, Solution

_RAMP_SECONDS = 0.25  # For launches to grow to their full size, and clocks to rise.
_LONG_BATCH = 1.0  # Seconds. One that ends later is not worth leaving out for that.


def rates(engine: Engine, job: Job, seconds: float) -> dict[str, float]:
    """By name as for --device. Each rate runs from the end of one launch or batch to the end of another."""
    engine.warm(job)
    began = time.perf_counter()
    marks = {worker: (began, worker.hashes) for worker in engine.working_on(job)}
    queue, searches = engine.queue(), list[Search[list[Solution]]]()
    measured: dict[str, float] = {}
    try:
        while marks:
            # A GPU gets through 2^32 nonces in half a second, so the next search waits behind this one.
            while len(searches) < 3:
                searches.append(queue.scan(job, on_solution=lambda _: None))
            if searches[0].ends_within(0.05):
                searches.pop(0).result()
            for worker, (since, before) in list(marks.items()):
                now, hashes = worker.progress
                if worker.retired:
                    del marks[worker]
                elif since < began + _RAMP_SECONDS and since < now < began + _LONG_BATCH:
                    marks[worker] = now, hashes
                elif now > since + seconds and hashes > before:
                    name = worker.device.fleet or worker.device.name
                    measured[name] = measured.get(name, 0) + (hashes - before) / (now - since)
                    del marks[worker]
    finally:
        queue.cancel()
    if not measured and (lost := [device for device in engine.stats() if device.retired]):
        raise DeviceError("; ".join(f"{device.name} is retired: {device.retired}" for device in lost))
    return measured
