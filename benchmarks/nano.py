"""Nano's real difficulties and the cost of a long search, beside nanopy and nano-rspow if installed."""

import contextlib
import importlib
import os
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import psutil

from benchmarks import Figure
from benchmarks._timing import first_call, hashes, mean, rate, seconds_of, threshold, times_of
from powsmith import nano
from powsmith.puzzles.algorithms import sample
from tests.nano.facts import IMPOSSIBLE, ROOT_A, TRIVIAL, WORK_A

_RATE_BITS = 15  # The peers count no hashes, so their rates come from many solutions of this difficulty.


def _root() -> str:
    return os.urandom(32).hex()


def _generate(generate, difficulty, device):
    return generate(_root(), difficulty, device=device, threads=1)


def levels(device: str) -> Iterator[Figure]:
    plain = rate(device, sample("nano"))
    yield Figure("plain rate", plain, "H/s")
    cases = [
        ("trivial", TRIVIAL, nano.generate, 0.3),
        ("receive", "receive", nano.generate, 1),
        ("receive", "receive", nano.generate_async, 1),
    ]
    if plain > 2**29:  # Slower than that, a few sends say nothing of their mean.
        cases.append(("send", "send", nano.generate, 6))
    for name, difficulty, generate, seconds in cases:
        times = times_of(partial(_generate, generate, difficulty, device), seconds)
        yield mean(f"{name} work, {generate.__name__}", times)
    roots = [_root() for _ in range(int(2 * plain / 2**23) + 1)]
    seconds = seconds_of(lambda: list(nano.generate_many(roots, "receive", device=device, threads=1)))
    yield Figure("receive work, generate_many", len(roots) / seconds, "/s", f"{len(roots):,} works")


def _time_out(seconds: float, device: str) -> None:
    with contextlib.suppress(TimeoutError):
        nano.generate(ROOT_A, IMPOSSIBLE, timeout=seconds, device=device, threads=1)


def _cancel_latency(device: str) -> float:
    """From the timeout until the device's count of hashes last moves."""
    deadline = time.perf_counter() + 0.05
    _time_out(0.05, device)
    counted, moved = hashes(device), time.perf_counter()
    while time.perf_counter() < moved + 0.1:
        time.sleep(0.001)
        if (now := hashes(device)) != counted:
            counted, moved = now, time.perf_counter()
    return moved - deadline


def _processor_seconds() -> float:
    """WebGPU's child process counts too."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def host(device: str) -> Iterator[Figure]:
    plain = rate(device, sample("nano"))
    before, used = hashes(device), _processor_seconds()
    seconds = seconds_of(lambda: _time_out(2, device))
    load, searching = (_processor_seconds() - used) / seconds, (hashes(device) - before) / seconds
    yield Figure("host load during a search", load * 100, "% of a core")
    yield Figure("rate during a search", searching, "H/s", slower=plain / searching)
    worst = max(_cancel_latency(device) for _ in range(5))
    yield Figure("a timeout stops the device", worst * 1000, "ms", "worst of 5")


def _one_thread(name: str, generate, solutions_each: int = 1) -> Figure:
    used = time.process_time()
    solutions = solutions_each * len(times_of(partial(generate, threshold(_RATE_BITS)), 2))
    plain = solutions * 2**_RATE_BITS / (time.process_time() - used)
    return Figure(f"{name}: one thread", plain, "H/s", f"from {solutions:,} solutions")


def _nanopy() -> Iterator[Figure]:
    from nanopy import ext

    def generate(difficulty: str) -> None:
        ext.work_generate(os.urandom(32), int(difficulty, 16), os.urandom(128))

    check = f"import nanopy; nanopy.ext.work_validate(0x{WORK_A}, bytes.fromhex('{ROOT_A}'), 1)"
    yield first_call("nanopy: import and one validate", check)
    yield mean("nanopy: trivial work", times_of(partial(generate, TRIVIAL), 0.3))
    # A call starts a thread for each of the machine's cores, and waits until every one has found work.
    yield _one_thread("nanopy", generate, os.cpu_count() or 1)


def _nano_rspow(device: str) -> Iterator[Figure]:
    """From the package nano-rspow-python, which chooses its own back end at the first call."""
    if device == "cpu":
        # It has no switch for the CPU, so hide the Vulkan and OpenGL drivers from it.
        os.environ.update(VK_DRIVER_FILES=os.devnull, __EGL_VENDOR_LIBRARY_FILENAMES=os.devnull)
        os.environ["RAYON_NUM_THREADS"] = "1"
    rspow = importlib.import_module("nano_rspow")
    backend = rspow.backend_name()
    if (backend == "cpu") != (device == "cpu"):
        return
    name = f"nano-rspow on {backend}"

    def generate(difficulty: str) -> None:
        rspow.generate_work_with_threshold(_root(), difficulty)

    generate(TRIVIAL)
    yield mean(f"{name}: trivial work", times_of(partial(generate, TRIVIAL), 0.3))
    if backend == "cpu":
        yield _one_thread(name, generate)
        return
    yield (receive := mean(f"{name}: receive work", times_of(partial(generate, threshold(23)), 2)))
    if receive.value < 10:  # A send takes 64 times as long, and its search cannot be stopped.
        yield mean(f"{name}: send work", times_of(partial(generate, threshold(29)), 6))


def peers(device: str) -> Iterator[Figure]:
    if find_spec("nanopy"):
        yield from _nanopy()
    if find_spec("nano_rspow"):
        yield from _nano_rspow(device)


def run(device: str) -> Iterator[Figure]:
    for part in levels, host, peers:
        yield from part(device)
