"""Nano work through the library and the command, beside nanopy and nano-rspow where they are installed."""

import asyncio
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator

import psutil

from benchmarks import Figure
from powsmith import nano
from powsmith.engine import shared_engine
from powsmith.puzzles import nano as puzzle
from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_A, TRIVIAL, WORK_A, numbered_roots
from tests.support import POWSMITH


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _roots_for(seconds: float) -> Iterator[bytes]:
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        yield os.urandom(32)


def _mean(name: str, calls: Iterable[float]) -> Figure:
    times = list(calls)
    return Figure(name, statistics.mean(times) * 1000, "ms", f"mean of {len(times):,}")


def _first_call(name: str, code: str) -> Figure:
    script = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    return Figure(name, statistics.median(times) * 1000, "ms", "median of 5")


def _command(*arguments: str, stdin: str = "", env: dict[str, str] | None = None) -> float:
    command = [*POWSMITH, "nano", "work", *arguments]
    options = {"stdout": subprocess.DEVNULL, "env": os.environ | (env or {}), "check": True}
    return _seconds(lambda: subprocess.run(command, input=stdin.encode(), **options))


def _processes() -> Iterator[Figure]:
    """These name no device: choosing one is part of what they measure."""
    check = f"from powsmith import nano; nano.validate('{ROOT_A}', '{WORK_A}')"
    yield _first_call("import and one validate", check)
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (_command(ROOT_A, "-d", EASY, env={"POWSMITH_CACHE": cache}) for _ in range(6))
    yield Figure("nano work, whole process, empty cache", cold, "s", EASY)
    yield Figure("nano work, whole process", statistics.median(warm), "s", f"{EASY}, median of 5")
    roots = "\n".join(numbered_roots(100_000))
    yield Figure("nano work, 100,000 roots on stdin", _command("-d", TRIVIAL, stdin=roots), "s", TRIVIAL)


def _nanopy() -> Iterator[Figure]:
    try:
        from nanopy import ext
    except ImportError:
        return
    check = f"import nanopy; nanopy.ext.work_validate(0x{WORK_A}, bytes.fromhex('{ROOT_A}'), 1)"
    yield _first_call("nanopy: import and one validate", check)

    def generate(root: bytes, difficulty: str) -> float:
        return _seconds(lambda: ext.work_generate(root, int(difficulty, 16), os.urandom(128)))

    yield _mean("nanopy: trivial generate", (generate(root, TRIVIAL) for root in _roots_for(0.3)))

    # It counts no hashes. A call starts a thread for each of the machine's cores and waits until every
    # one has found work, so its processor time buys that many solutions, here of 2**15 hashes each.
    used = time.process_time()
    solutions = len([generate(root, "fffe000000000000") for root in _roots_for(2)]) * (os.cpu_count() or 1)
    rate = solutions * 2**15 / (time.process_time() - used)
    yield Figure("nanopy: one thread", rate / 1e6, "MH/s", f"from {solutions:,} solutions")


def _nano_rspow(device: str) -> Iterator[Figure]:
    """From the package nano-rspow-python, which chooses its own back end at the first call."""
    try:
        rspow = importlib.import_module("nano_rspow")
    except ImportError:
        return
    if device == "cpu":
        # It has no switch for the CPU, so hide the Vulkan and OpenGL drivers from it.
        os.environ.update(VK_DRIVER_FILES=os.devnull, __EGL_VENDOR_LIBRARY_FILENAMES=os.devnull)
        os.environ["RAYON_NUM_THREADS"] = "1"
    backend = rspow.backend_name()
    if (backend == "cpu") != (device == "cpu"):
        return
    name = f"nano-rspow on {backend}"

    def times(difficulty: str, seconds: float) -> Iterator[float]:
        for root in map(bytes.hex, _roots_for(seconds)):
            yield _seconds(lambda: rspow.generate_work_with_threshold(root, difficulty))  # noqa: B023

    rspow.generate_work_with_threshold(ROOT_A, TRIVIAL)
    yield _mean(f"{name}: trivial generate", times(TRIVIAL, 0.3))
    if backend == "cpu":
        # It counts no hashes. A solution here takes 2**15 on average.
        used = time.process_time()
        solutions = len(list(times("fffe000000000000", 2)))
        rate = solutions * 2**15 / (time.process_time() - used)
        yield Figure(f"{name}: one thread", rate / 1e6, "MH/s", f"from {solutions:,} solutions")
        return
    yield (receive := _mean(f"{name}: receive work", times(f"{nano.threshold('receive'):x}", 2)))
    if receive.value < 10:  # A send takes 64 times as long, and its search cannot be stopped.
        yield _mean(f"{name}: send work", times(f"{nano.threshold('send'):x}", 4))


async def _async_times(device: str) -> list[float]:
    times = []
    for root in _roots_for(2):
        started = time.perf_counter()
        await nano.generate_async(root, "receive", device=device)
        times.append(time.perf_counter() - started)
    return times


def _time_out(seconds: float, device: str) -> None:
    with contextlib.suppress(TimeoutError):
        nano.generate(ROOT_A, IMPOSSIBLE, timeout=seconds, device=device)


def _cancel_latency(device: str) -> float:
    """From the timeout until the device's count of hashes last moves."""
    stats = shared_engine(device).stats
    deadline = time.perf_counter() + 0.05
    _time_out(0.05, device)
    hashes, moved = None, 0.0
    while hashes is None or time.perf_counter() < moved + 0.1:
        if hashes != (hashes := sum(each.hashes for each in stats())):
            moved = time.perf_counter()
        time.sleep(0.001)
    return moved - deadline


def _processor_seconds() -> float:
    """WebGPU's child process counts too."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def _searches(device: str) -> Iterator[Figure]:
    engine = shared_engine(device)
    engine.warm(puzzle.job(bytes(32), nano.threshold()))

    def times(difficulty: str, seconds: float) -> Iterator[float]:
        for root in map(bytes.hex, _roots_for(seconds)):
            yield _seconds(lambda: nano.generate(root, difficulty, device=device))  # noqa: B023

    yield _mean("trivial generate", times(TRIVIAL, 0.3))
    yield _mean("receive work, generate", times("receive", 2))
    yield _mean("receive work, generate_async", asyncio.run(_async_times(device)))

    started = time.perf_counter()
    with contextlib.closing(nano.generate_many(_roots_for(60), "receive", device=device)) as works:
        count = next(n for n, _ in enumerate(works, 1) if time.perf_counter() > started + 2)
    yield Figure(
        "receive work, generate_many", count / (time.perf_counter() - started), "/s", f"{count} works"
    )

    yield Figure(
        "a timeout stops the device",
        max(_cancel_latency(device) for _ in range(5)) * 1000,
        "ms",
        "worst of 5",
    )

    hashes, used = sum(each.hashes for each in engine.stats()), _processor_seconds()
    seconds = _seconds(lambda: _time_out(2, device))
    load = (_processor_seconds() - used) / seconds
    rate = (sum(each.hashes for each in engine.stats()) - hashes) / seconds
    yield Figure("host load during a search", load * 100, "% of a core")
    yield Figure("rate during a search", rate / 1e6, "MH/s", f"{2**29 / rate:.3g} s for a send")


def run(device: str) -> Iterator[Figure]:
    yield from _processes()
    yield from _searches(device)
    yield from _nanopy()
    yield from _nano_rspow(device)
