"""What a caller waits for beyond the hashing: at every difficulty, and from a process's start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks import Figure
from powsmith import nano
from powsmith.engine import Engine, shared_engine
from powsmith.engine.measure import rates
from powsmith.puzzles import algorithms

_ROOT = "718CC2121C3E641059BC1C2CFC45666C99E8AE922F7A807B7D07B62C995D79E2"
_RAMP = """
import sys, time
from powsmith.engine import Engine
from powsmith.puzzles import algorithms

search = Engine(sys.argv[1], threads=1).solve(algorithms.sample("sha256d+roll"))
while time.time() < float(sys.argv[2]):
    print(time.time(), search.hashes)
    time.sleep(0.05)
"""


def _difficulties(device: str) -> Iterator[Figure]:
    rate = sum(rates(shared_engine(device, 1), algorithms.sample("nano"), 0.5).values())
    for bits in (*range(9, 20, 2), *range(20, 28)):
        hashing, times = 2**bits / rate, list[float]()
        if hashing > 0.015:
            break
        while len(times) < min(1000, 3 / hashing):
            root, started = os.urandom(32), time.perf_counter()
            nano.generate(root, 2**64 - 2 ** (64 - bits), device=device, threads=1)
            times.append(time.perf_counter() - started)
        error = statistics.stdev(times) / len(times) ** 0.5
        note = f"± {error * 1e3:.2g}; hashing alone {hashing * 1e3:.3g} ms"
        yield Figure(f"nano.generate of 2^{bits} hashes, mean", statistics.mean(times) * 1e3, "ms", note)


def _cold(folder: str) -> dict[str, str]:
    """Neither our cache nor a driver's has anything."""
    return os.environ | dict.fromkeys(("POWSMITH_CACHE", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"), folder)


def _process(environment: dict[str, str], *options: str, cores: int | None = None) -> float:
    def confine() -> None:
        if cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    command, started = (
        [sys.executable, "-m", "powsmith", "nano", "work", _ROOT, *options],
        time.perf_counter(),
    )
    subprocess.run(command, env=environment, check=True, capture_output=True, preexec_fn=cores and confine)
    return time.perf_counter() - started


def _processes(device: str) -> Iterator[Figure]:
    options = ["--device", device, *(["-d", "receive"] if device == "cpu" else [])]
    cold = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            cold.append(_process(_cold(folder), *options))
    yield Figure("nano work, whole process, cache empty", statistics.median(cold), "s", "median of 3")
    warm = [_process(dict(os.environ), *options) for _ in range(5)]
    yield Figure("nano work, whole process, warm", statistics.median(warm), "s", "median of 5")
    if device != "cpu":
        usual = [_process(dict(os.environ), cores=2) for _ in range(5)]
        yield Figure(
            "The same with default devices and two cores", statistics.median(usual), "s", "median of 5"
        )


def _ramp(device: str) -> Iterator[Figure]:
    with Engine(device, threads=1) as engine:
        [full] = rates(engine, algorithms.sample("sha256d+roll"), 0.5).values()
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        command = [sys.executable, "-c", _RAMP, device, str(started + 6)]
        lines = subprocess.run(command, env=_cold(folder), capture_output=True, text=True).stdout.splitlines()
    samples = [(float(at) - started, int(hashes)) for at, hashes in map(str.split, lines)]
    shares = [
        (a[0], (b[1] - a[1]) / (b[0] - a[0]) / full) for a, b in zip(samples, samples[5:], strict=False)
    ]
    reached = next((at for at, share in shares if share >= 0.9), float("inf"))
    later = [share for at, share in shares if at >= reached] or [0]
    note = f"then {statistics.mean(later):.0%} on average while it is tuned, and {min(later):.0%} at worst"
    yield Figure("From the start to 90% of the full rate, cache empty", reached, "s", note)


def run(device: str) -> Iterator[Figure]:
    yield from _difficulties(device)
    yield from _processes(device)
    yield from _ramp(device)
