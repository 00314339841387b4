"""How every suite measures: rates, calls, sweeps of difficulty and whole processes.

A CPU runs one thread, as the peers do. That leaves a core for the caller.
"""

import asyncio
import inspect
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from benchmarks import Figure
from powsmith.api import Job, shared_engine
from powsmith.engine.measure import rates
from powsmith.puzzles.algorithms import sample
from tests.support import POWSMITH

Call = Callable[[], object]
WORK_BITS = (3, *range(9, 40, 2))  # Of Nano's sweeps. A receive has 23 and a send 29.
_POINT_SECONDS, _HARDEST_SECONDS = 0.3, 1.0  # Of a sweep: each point's calls, and the hashing of its last.


def rate(device: str, job: Job, seconds: float = 0.3) -> float:
    """Hashes a second, once the kernel is tuned."""
    return sum(rates(shared_engine(device, 1), job, seconds).values())


def plain_rate(algorithm: str, device: str) -> float:
    """The same, leaving the device free for another process."""
    with shared_engine(device, 1):
        return rate(device, sample(algorithm))


def hashes(device: str) -> int:
    """That the device has done for this process so far."""
    return sum(each.hashes for each in shared_engine(device, 1).stats())


def in_turns(device: str, jobs: dict[str, Job], turns: int = 2) -> Iterator[Figure]:
    """Each job's rate beside the first's. The best turn counts, so that a busy moment harms neither."""
    (name, first), *others = jobs.items()
    yield Figure(name, rate(device, first), "H/s", "the plain rate")
    for name, job in others:
        pairs = [(rate(device, job, 0.1), rate(device, first, 0.1)) for _ in range(turns)]
        own, plain = map(max, zip(*pairs, strict=True))
        yield Figure(name, own, "H/s", f"{own / plain:.0%} of the plain rate", plain / own)


def seconds_of(call: Call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def times_of(call: Call, seconds: float) -> list[float]:
    """Of one call after another for so long, and of two at least. A coroutine is awaited."""

    async def main() -> list[float]:
        times, deadline = [], time.perf_counter() + seconds
        while (started := time.perf_counter()) < deadline or len(times) < 2:
            if inspect.iscoroutine(result := call()):
                await result
            times.append(time.perf_counter() - started)
        return times

    return asyncio.run(main())


def mean(name: str, times: Sequence[float]) -> Figure:
    error = statistics.stdev(times) / len(times) ** 0.5
    return Figure(name, statistics.mean(times) * 1e3, "ms", f"± {error * 1e3:.2g}, {len(times):,} calls")


def needed(expected: float, counted: float, solutions: int) -> float:
    """The hashes that each solution may fairly have taken.

    The device's own count takes luck out of the comparison. But it includes hashes that were wasted, so no
    more is allowed than bad luck explains: the mean and three standard errors.
    """
    return min(counted / solutions, expected * (1 + 3 / solutions**0.5))


def sweep(
    name: str,
    solve: Callable[[int], object],
    difficulties: Iterable[int],
    plain: float,
    count: Callable[[], float] | None,
) -> Iterator[Figure]:
    """The mean of `solve(bits)`, until that takes a second. The easiest gives the fixed cost of a call.

    `count` gives the hashes that the device has done so far.
    """
    fixed = None
    for bits in difficulties:
        if 2**bits / plain > _HARDEST_SECONDS:
            return
        before = count() if count else 0
        times = times_of(partial(solve, bits), _POINT_SECONDS)
        hashing = needed(2**bits, count() - before if count else math.inf, len(times)) / plain
        figure, taken = mean(f"{name}, 2^{bits}", times), statistics.mean(times)
        fixed = fixed or taken
        note = f"{figure.note}; hashing {2**bits / plain * 1e3:.3g}"
        yield figure._replace(note=note, slower=taken / (fixed + hashing))


def empty_caches(folder: str) -> dict[str, str]:
    """An environment in which our cache and the drivers' are in this folder."""
    return os.environ | dict.fromkeys(("POWSMITH_CACHE", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"), folder)


def one_thread(device: str) -> list[str]:
    """The options of a command that runs as `rate` does."""
    return ["--device", device, *(["--threads", "1"] if device == "cpu" else [])]


def process(*arguments: object, **options: Any) -> float:
    """The seconds of a whole `powsmith` command. The options are those of `subprocess.run`."""
    command = [*POWSMITH, *map(str, arguments)]
    return seconds_of(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True, **options))


def first_call(name: str, code: str) -> Figure:
    """Of a new interpreter, without its own start."""
    script = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    return Figure(name, statistics.median(times) * 1000, "ms", "median of 5")


def threshold(bits: int) -> str:
    """Nano's, for work that takes 2^bits hashes on average."""
    return f"{2**64 - 2 ** (64 - bits):016x}"


def header(bits: int) -> bytes:
    """A new block header whose own target is 2^(256 - bits)."""
    size, shift = divmod(256 - bits - 8, 8)
    return os.urandom(72) + (1 << 8 + shift).to_bytes(3, "little") + bytes([size + 3]) + bytes(4)


def hashcat(name: str, mode: int, device: str) -> Iterator[Figure]:
    """hashcat's own benchmark on the same kind of device, if it is installed and has a driver for that."""
    if not (program := shutil.which("hashcat")):
        return
    kind = "1" if device == "cpu" else "2"
    command = [program, "-b", "-m", str(mode), "-D", kind, "--machine-readable", "--quiet", "--force"]
    environment = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1"}
    output = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    if rows := [line.split(":") for line in output.splitlines() if line.count(":") == 5]:
        yield Figure(f"hashcat -m {mode}: {name}", max(float(row[-1]) for row in rows), "H/s")
