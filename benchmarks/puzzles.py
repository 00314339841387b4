"""`solve`: each hash at its best and worst offsets, long messages, the whole command, and SHA-1's peers.

The operations for each hash are counted at every offset of the nonce in a block, and the extremes are timed.
`python -m benchmarks.puzzles HASH [DEVICE]` times every offset instead.
"""

import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

from benchmarks import Figure, hashcat
from examples import hashcash
from powsmith.api import Job, Prefix, shared_engine
from powsmith.compiler.cost import CostModel
from powsmith.compiler.passes import Machine
from powsmith.compiler.passes.census import census
from powsmith.engine.measure import rates
from tests.support import POWSMITH

_BLOCKS = {"sha256": 64, "sha1": 64, "sha3-256": 136, "keccak256": 136, "blake2b": 128, "blake3": 64}
_BITS, _TURN = 30, 0.3
_HEADER = b"1:60:270102:alice@example.com::c2FsdHNhbHRzYWx0:"
# The hash, the nonce, the bytes before and after it, and the compressions that an attempt takes.
_JOBS = [
    ("sha256", "decimal", 23, 0, 1),
    ("sha256", "big", 1001, 0, 1),
    ("sha256", "decimal", 49, 0, 2),
    ("sha256", "decimal", 93, 290, 6),
    ("blake2b", "little", 37, 0, 1),
    ("blake2b", "decimal", 301, 1000, 9),
    ("blake3", "decimal", 1000, 1 << 20, 12),
]


def _at(hash: str, offset: int, lowest: bool) -> Prefix:
    """A search for the lowest starts at nine digits, where one of this difficulty spends its time."""
    return Prefix(bytes(offset), hash=hash, nonces=range(10**8, 2**53) if lowest else None)


def _first_job(challenge: Prefix, lowest: bool) -> Job:
    return next(challenge.parts(_BITS, lowest)).job


def _work(challenge: Prefix, lowest: bool) -> tuple[int, int]:
    """Loop iterations, and then the census, which counts a loop's body once even if it never runs."""
    job = _first_job(challenge, lowest)
    kernel = job.puzzle.trace(job.test.kind)
    *_, (_, final) = census(kernel.outputs[:1], Machine(ternary=True))
    return CostModel(kernel.nodes).of(lambda count: job.interpret([count])[0]).iterations, final.total()


def _solving_rate(device: str, challenge: Prefix, lowest: bool = False) -> float:
    """Of `solve` itself, once tuned: the best of five turns. A CPU runs one thread, as the peers do."""

    def turn() -> float:
        started, before = time.perf_counter(), sum(each.hashes for each in engine.stats())
        while (spent := time.perf_counter() - started) < _TURN:
            with suppress(TimeoutError):
                challenge.solve(_BITS, lowest=lowest, timeout=_TURN - spent, device=device, threads=1)
        return (sum(each.hashes for each in engine.stats()) - before) / spent

    with shared_engine(device, 1) as engine:
        engine.warm(_first_job(challenge, lowest))
        return max(turn() for _ in range(5))


def _offsets(device: str) -> Iterator[Figure]:
    for hash, block in _BLOCKS.items():
        for lowest in False, True:
            counts = {offset: _work(_at(hash, offset, lowest), lowest) for offset in range(block)}
            ranked = sorted(counts, key=counts.__getitem__)
            for rank, offset in ("best", ranked[0]), ("median", ranked[block // 2]), ("worst", ranked[-1]):
                rate = _solving_rate(device, _at(hash, offset, lowest), lowest)
                name = f"solve {hash}{' --lowest' if lowest else ''}, {rank} offset"
                yield Figure(name, rate, "H/s", f"offset {offset}")


def _jobs(device: str) -> Iterator[Figure]:
    for hash, encoding, before, after, blocks in _JOBS:
        job = Prefix(bytes(before), bytes(after), hash=hash, encoding=encoding).job(60)
        with shared_engine(device, 1) as engine:
            rate = sum(rates(engine, job, 0.5).values())
        name = f"Prefix {hash}, {before} bytes, {encoding} nonce, {after} bytes"
        yield Figure(name, rate, "H/s", f"{blocks} compression{'s' * (blocks > 1)} each")


def _seconds(cache: str, *arguments: str) -> float:
    started, environment = time.perf_counter(), os.environ | {"POWSMITH_CACHE": cache}
    subprocess.run([*POWSMITH, "solve", *arguments], stdout=subprocess.DEVNULL, env=environment, check=True)
    return time.perf_counter() - started


def _commands(device: str) -> Iterator[Figure]:
    for hash in _BLOCKS:
        for more in [], ["--lowest"]:
            arguments = ["--hash", hash, "--bits", "20", "--device", device, *more]
            with tempfile.TemporaryDirectory() as cache:
                cold, *warm = (_seconds(cache, *arguments, "--prefix", f"challenge {k}:") for k in range(6))
            name = " ".join(["powsmith solve", hash, *more])
            yield Figure(f"{name}, empty cache", cold, "s", "20 bits")
            yield Figure(name, statistics.median(warm), "s", "20 bits, median of 5")
        with tempfile.TemporaryDirectory() as cache, tempfile.NamedTemporaryFile() as file:
            file.write(os.urandom(16 << 20))
            file.flush()
            arguments = ["--hash", hash, "--bits", "20", "--device", device, "--prefix-file", file.name]
            _seconds(cache, *arguments)
            yield Figure(f"powsmith solve {hash}, a prefix of 16 MiB", _seconds(cache, *arguments), "s")


def _hashlib_rate(count: int = 1_000_000) -> float:
    """A fair loop: it goes on from the header's state, hashes one block and compares bytes."""
    primed, target, started = hashlib.sha1(_HEADER.ljust(64, b"0")), bytes(8), time.perf_counter()
    for counter in range(count):
        attempt = primed.copy()
        attempt.update(b"%d" % counter)
        if attempt.digest() < target:
            break
    return (counter + 1) / (time.perf_counter() - started)


def _sha1_beside_peers(device: str) -> Iterator[Figure]:
    stamps = hashcash.challenge(_HEADER)
    one_thread, loop = _solving_rate("cpu", stamps), _hashlib_rate()
    yield Figure("Hashcash example, one CPU thread", one_thread, "H/s")
    yield Figure("SHA-1, a hashlib loop", loop, "H/s")
    yield Figure("Hashcash example on one thread / hashlib", one_thread / loop, "x")
    ours = one_thread if device == "cpu" else _solving_rate(device, stamps)
    if device != "cpu":
        yield Figure(f"Hashcash example, {device}", ours, "H/s")
    for peer in hashcat("SHA-1", 100, device):
        yield peer
        yield Figure("Hashcash example / hashcat", ours / peer.value, "x")


def run(device: str) -> Iterator[Figure]:
    for figures in _offsets, _jobs, _commands, _sha1_beside_peers:
        yield from figures(device)


if __name__ == "__main__":
    hash, device = [*sys.argv[1:], "cpu"][:2]
    for offset in range(_BLOCKS[hash]):
        any_one, lowest = (_solving_rate(device, _at(hash, offset, flag), flag) for flag in (False, True))
        print(f"{offset:3} {any_one / 1e6:9.1f} MH/s, the lowest {lowest / 1e6:9.1f} MH/s", flush=True)
