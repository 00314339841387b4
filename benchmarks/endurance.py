"""What wears a long-lived process out: interrupts at any moment, and ever new puzzles."""

import os
import random
import signal
import tempfile
import time
from collections.abc import Iterator

import psutil

from benchmarks import Figure
from powsmith import nano
from powsmith.api import Bytes, Engine, Job, Puzzle, shared_engine

COUNT = 20_000
_ROOT = "11" * 32


def interrupt(device: str, times: int) -> int:
    """Strike short calls with Ctrl-C. Gives the number of searches that are left running."""
    chance, engine = random.Random(1), shared_engine(device)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    nano.generate(_ROOT, 0, device=device)
    for _ in range(times):
        difficulty = 2**64 - 2 ** chance.choice([0, 48, 50, 52, 60])  # Endless, short, or solved inline.
        try:
            signal.setitimer(signal.ITIMER_REAL, 2 ** chance.uniform(-17, -9))
            # Python drops an exception that strikes a finalizer, and that call may be an endless one.
            deadline = time.monotonic() + 0.5
            while time.monotonic() < deadline:
                nano.generate(_ROOT, difficulty, device=device, timeout=0.5)
        except (KeyboardInterrupt, TimeoutError):
            pass
    nano.generate(_ROOT, 2**64 - 2**48, device=device, timeout=60)
    return sum(not search.done() for search in engine.scheduler.snapshot())


def _puzzles(device: str) -> Iterator[Figure]:
    process, marks = psutil.Process(), []
    with tempfile.TemporaryDirectory() as folder, Engine(device, threads=1) as engine:
        os.environ["POWSMITH_CACHE"] = folder
        for k in range(COUNT):
            puzzle = Puzzle("new", lambda a, k=k: Bytes.of([a.nonce ^ k], "big"), data_size=0, digest_size=4)
            assert engine.find(Job(puzzle, b"", 0), nonces=range(COUNT)).nonce == k
            if k in (COUNT // 10, COUNT - 1):
                marks.append((process.memory_info().rss / 2**20, len(process.memory_maps(grouped=False))))
        files = len(os.listdir(folder))  # noqa: PTH208
    (memory, maps), (later_memory, later_maps) = marks
    yield Figure(
        f"Memory after {COUNT:,} puzzles", later_memory, "MiB", f"{memory:.0f} after a tenth of them"
    )
    yield Figure("Memory maps", later_maps, "", f"{maps} after a tenth")
    yield Figure("Files in the cache", files, "")


def run(device: str) -> Iterator[Figure]:
    yield Figure(f"Searches left running by {COUNT:,} interrupts", interrupt(device, COUNT), "")
    if device == "cpu":
        yield from _puzzles(device)
