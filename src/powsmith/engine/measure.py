"""Each device's rate on a real search."""

import time
from concurrent.futures import wait

from powsmith.engine.engine import Engine
from powsmith.errors import DeviceError
from powsmith.puzzles import Job

_RAMP_SECONDS = 0.25  # For launches to grow to their full size, and clocks to rise.


def rates(engine: Engine, job: Job, seconds: float) -> dict[str, float]:
    """By name as for --device. Each rate runs from the end of one launch or batch to the end of another."""
    engine.warm(job)
    drivers = engine.working_on(job)
    began = time.perf_counter()
    marks = {driver: (began, driver.hashes) for driver in drivers}
    searches = [engine.scan(job, on_solution=lambda _: None)]
    measured: dict[str, float] = {}
    try:
        while marks:
            # A GPU gets through 2^32 nonces in half a second, so the next search waits behind this one.
            searches = [search for search in searches if not search.done() or search.result()]
            while len(searches) < 3:
                searches.append(engine.scan(job, on_solution=lambda _: None))
            wait(searches, 0.05, "FIRST_COMPLETED")
            for driver, (since, before) in list(marks.items()):
                now, hashes = driver.progress
                if driver.retired:
                    del marks[driver]
                elif began < now < began + _RAMP_SECONDS:
                    marks[driver] = now, hashes
                elif now > since + seconds and hashes > before:
                    name = driver.device.fleet or driver.device.name
                    measured[name] = measured.get(name, 0) + (hashes - before) / (now - since)
                    del marks[driver]
    finally:
        for search in searches:
            search.cancel()
    if not measured and (lost := [device for device in engine.stats() if device.retired]):
        raise DeviceError("; ".join(f"{device.name} is retired: {device.retired}" for device in lost))
    return measured
