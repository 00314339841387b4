"""`Prefix`: each hash at its best and worst offsets, long messages, and SHA-1 beside its peers.

The operations for each hash are counted at every offset of the nonce in a block, and the extremes are timed.
The part `every_offset` times them all, which takes too long for the suite.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from benchmarks import Figure
from benchmarks._timing import hashcat, hashes, rate
from examples import hashcash
from powsmith.api import Job, Prefix, shared_engine
from powsmith.compiler.cost import CostModel
from powsmith.compiler.passes import Machine
from powsmith.compiler.passes.census import census

_BLOCKS = {"sha256": 64, "sha1": 64, "sha3-256": 136, "keccak256": 136, "blake2b": 128, "blake3": 64}
_BITS, _TURN = 30, 0.15
_HEADER = b"1:60:270102:alice@example.com::c2FsdHNhbHRzYWx0:"
# The hash, the nonce, the bytes before and after it, and the compressions that an attempt takes.
_JOBS = [
    ("sha256", "decimal", 23, 0, 1),
    ("sha256", "decimal", 49, 0, 2),
    ("sha256", "decimal", 93, 290, 6),
    ("blake2b", "little", 37, 0, 1),
    ("blake2b", "decimal", 301, 1000, 9),
    ("sha256", "big", 1001, 0, 1),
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
    return CostModel(kernel.nodes).of(job.interpret).iterations, final.total()


def _solving_rate(device: str, challenge: Prefix, lowest: bool = False) -> float:
    """Of `solve` itself, once tuned: the best of three turns."""

    def turn() -> float:
        started, before = time.perf_counter(), hashes(device)
        while (spent := time.perf_counter() - started) < _TURN:
            with suppress(TimeoutError):
                challenge.solve(_BITS, lowest=lowest, timeout=_TURN - spent, device=device, threads=1)
        return (hashes(device) - before) / spent

    shared_engine(device, 1).warm(_first_job(challenge, lowest))
    return max(turn() for _ in range(3))


def _at_offsets(device: str, chosen: Callable[[list[int]], list[int]]) -> Iterator[Figure]:
    """`chosen` picks from the offsets, the cheapest first. Each is compared with its hash's best so far."""
    for hash, block in _BLOCKS.items():
        best = 0.0
        for lowest in False, True:
            work = {offset: _work(_at(hash, offset, lowest), lowest) for offset in range(block)}
            for offset in chosen(sorted(work, key=work.__getitem__)):
                solving = _solving_rate(device, _at(hash, offset, lowest), lowest)
                best = max(best, solving)
                name = f"solve {hash}{' --lowest' if lowest else ''}, offset {offset}"
                yield Figure(name, solving, "H/s", slower=best / solving)


def offsets(device: str) -> Iterator[Figure]:
    yield from _at_offsets(device, lambda ranked: [ranked[0], ranked[len(ranked) // 2], ranked[-1]])


def every_offset(device: str) -> Iterator[Figure]:
    yield from _at_offsets(device, list)


def lengths(device: str) -> Iterator[Figure]:
    for hash, encoding, before, after, blocks in _JOBS:
        job = Prefix(bytes(before), bytes(after), hash=hash, encoding=encoding).job(60)
        name = f"Prefix {hash}, {before} bytes, {encoding} nonce, {after} bytes"
        yield Figure(name, rate(device, job), "H/s", f"compressions: {blocks}")


def _hashlib_rate(count: int = 1_000_000) -> float:
    """A fair loop: it goes on from the header's state, hashes one block and compares bytes."""
    primed, target, started = hashlib.sha1(_HEADER.ljust(64, b"0")), bytes(8), time.perf_counter()
    for counter in range(count):
        attempt = primed.copy()
        attempt.update(b"%d" % counter)
        if attempt.digest() < target:
            break
    return (counter + 1) / (time.perf_counter() - started)


def sha1(device: str) -> Iterator[Figure]:
    ours = rate(device, next(hashcash.challenge(_HEADER).parts(48)).job, 1)
    yield Figure("Hashcash example", ours, "H/s")
    for peer in Figure("A hashlib loop: SHA-1", _hashlib_rate(), "H/s"), *hashcat("SHA-1", 100, device):
        yield peer._replace(note=f"ours is {ours / peer.value:.3g}x")


def run(device: str) -> Iterator[Figure]:
    for part in offsets, lengths, sha1:
        yield from part(device)
