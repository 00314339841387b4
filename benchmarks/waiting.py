"""What a caller of the library waits for beyond the hashing: at any difficulty, in any number, and cold."""

import asyncio
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import Figure
from benchmarks._timing import (
    WORK_BITS,
    empty_caches,
    hashes,
    header,
    needed,
    plain_rate,
    rate,
    seconds_of,
    sweep,
    threshold,
    times_of,
)
from powsmith import grind, nano, salts
from powsmith.api import Prefix, solve
from powsmith.puzzles.algorithms import sample
from powsmith.puzzles.nano import job as nano_job

_RAMP = """
import sys, time
from powsmith.engine import Engine
from powsmith.puzzles import algorithms

search = Engine(sys.argv[1], threads=1).solve(algorithms.sample(sys.argv[2]))
while time.time() < float(sys.argv[3]):
    print(time.time(), search.hashes)
    time.sleep(0.05)
"""


def _work(generate, device, bits):
    return generate(os.urandom(32), threshold(bits), device=device, threads=1)


def works(device: str) -> Iterator[Figure]:
    for generate in nano.generate, nano.generate_async:
        solve, plain = partial(_work, generate, device), rate(device, sample("nano"))
        yield from sweep(generate.__name__, solve, WORK_BITS, plain, partial(hashes, device))


def _swept(device, name, job, difficulties, solve) -> Iterator[Figure]:
    """The job gives the plain rate."""
    plain, solve = rate(device, job), partial(solve, device=device, threads=1)
    for bits in difficulties:  # A difficulty may have a kernel of its own.
        if 2**bits < plain / 100:
            times_of(partial(solve, bits), 0)
    yield from sweep(name, solve, difficulties, plain, partial(hashes, device))


def _grind(algorithm, bits, **on):
    return grind(header(bits), algorithm, **on)


def headers(device: str) -> Iterator[Figure]:
    for algorithm in "sha256d", "scrypt":
        difficulties = range(2, 29, 2)  # Past these, all of a header's nonces may fail.
        yield from _swept(
            device, f"grind {algorithm}", sample(algorithm), difficulties, partial(_grind, algorithm)
        )


def _solve(lowest, bits, **on):
    return Prefix(os.urandom(16).hex().encode()).solve(bits, lowest=lowest, **on)


def prefixes(device: str) -> Iterator[Figure]:
    for name, lowest in ("Prefix.solve", False), ("Prefix.solve, lowest", True):
        job = next(Prefix(bytes(32), nonces=range(10**14, 2**53)).parts(44, lowest)).job
        yield from _swept(device, name, job, range(4, 40, 2), partial(_solve, lowest))


def _lowest(bits, **on):
    return solve(nano_job(os.urandom(32), int(threshold(bits), 16)), lowest=True, **on)


def lowest(device: str) -> Iterator[Figure]:
    yield from _swept(device, "solve, lowest", sample("nano"), range(4, 40, 2), _lowest)


def _goal(bits: int) -> salts.Goal:
    return salts.create2(init_code_hash=bytes(32), starts_with="c" * (bits // 4))


def addresses(device: str) -> Iterator[Figure]:
    ways = {
        "salt, find": lambda bits, **on: _goal(bits).find(**on),
        "salt, find_async": lambda bits, **on: _goal(bits).find_async(**on),
    }
    for name, find in ways.items():
        yield from _swept(device, name, _goal(48).job(), range(4, 40, 4), find)


def _in_one_call(device: str, bits: int, count: int, _: int) -> None:
    roots = (os.urandom(32) for _ in range(count))
    list(nano.generate_many(roots, threshold(bits), device=device, threads=1))


def _on_threads(device: str, bits: int, count: int, callers: int) -> None:
    def caller(_: int) -> None:
        for _ in range(count // callers):
            _work(nano.generate, device, bits)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(caller, range(callers)))


def _in_tasks(device: str, bits: int, count: int, callers: int) -> None:
    async def caller() -> None:
        for _ in range(count // callers):
            await _work(nano.generate_async, device, bits)

    async def main() -> None:
        await asyncio.gather(*(caller() for _ in range(callers)))

    asyncio.run(main())


def batches(device: str) -> Iterator[Figure]:
    """Many works at once, beside the hashing and the fixed cost of as many blocking calls."""
    plain = rate(device, sample("nano"))
    fixed = statistics.mean(times_of(partial(_work, nano.generate, device, 3), 0.1))
    ways = {
        "generate_many": (_in_one_call, 1),
        "4 threads": (_on_threads, 4),
        "64 threads": (_on_threads, 64),
        "4 tasks": (_in_tasks, 4),
        "64 tasks": (_in_tasks, 64),
        "512 tasks": (_in_tasks, 512),
    }
    for bits in range(3, round(math.log2(plain / 500)), 4):
        count = 512 * math.ceil(0.1 / (fixed + 2**bits / plain) / 512)
        for name, (way, callers) in ways.items():
            before = hashes(device)
            each = seconds_of(partial(way, device, bits, count, callers)) / count
            ideal = fixed + needed(2**bits, hashes(device) - before, count) / plain
            yield Figure(f"{name}, 2^{bits}", 1 / each, "/s", f"{count:,} works", each / ideal)


def ramp(device: str) -> Iterator[Figure]:
    for name in "sha256d+roll", "nano", "create2":
        full = plain_rate(name, device)
        with tempfile.TemporaryDirectory() as folder:
            started = time.time()
            command = [sys.executable, "-c", _RAMP, device, name, str(started + 6)]
            lines = subprocess.check_output(command, env=empty_caches(folder), text=True).splitlines()
        samples = [(float(at) - started, int(done)) for at, done in map(str.split, lines)]
        windows = zip(samples, samples[5:], strict=False)
        shares = [(at, (later - done) / (end - at) / full) for (at, done), (end, later) in windows]
        reached = next((at for at, share in shares if share >= 0.9), math.inf)
        end, done = samples[-1]
        note = f"the first {end:.0f} s fall {end - done / full:.2f} s of hashing short"
        yield Figure(f"{name}: to 90% of the full rate, cache empty", reached, "s", note)


def run(device: str) -> Iterator[Figure]:
    for part in works, headers, prefixes, addresses, batches, ramp:
        yield from part(device)
