"""The prefix puzzle at lengths that nobody tuned for, and the SHA-1 example beside its peers."""

import hashlib
import time
from collections.abc import Iterator

from benchmarks import Figure, hashcat
from examples import hashcash
from powsmith.api import Engine, Job, Prefix
from powsmith.engine.measure import rates

_HEADER = b"1:60:270102:alice@example.com::c2FsdHNhbHRzYWx0:"
# The hash, the nonce, the bytes before and after it, and the compressions that an attempt takes.
_PREFIXES = [
    ("sha256", "decimal", 23, 0, 1),
    ("sha256", "big", 1001, 0, 1),
    ("sha256", "decimal", 57, 0, 2),
    ("sha256", "decimal", 93, 290, 6),
    ("blake2b", "little", 37, 0, 1),
    ("blake2b", "decimal", 301, 1000, 9),
]


def _rate(device: str, job: Job, seconds: float) -> float:
    """A CPU runs one thread, as the peers do."""
    with Engine(device, threads=1) as engine:
        return sum(rates(engine, job, seconds).values())


def _hashlib_rate(count: int = 1_000_000) -> float:
    """A fair loop: it goes on from the header's state, hashes one block and compares bytes."""
    primed, target, started = hashlib.sha1(_HEADER.ljust(64, b"0")), bytes(8), time.perf_counter()
    for counter in range(count):
        attempt = primed.copy()
        attempt.update(b"%d" % counter)
        if attempt.digest() < target:
            break
    return (counter + 1) / (time.perf_counter() - started)


def run(device: str) -> Iterator[Figure]:
    for hash, encoding, before, after, blocks in _PREFIXES:
        rate = _rate(device, Prefix(bytes(before), bytes(after), hash=hash, encoding=encoding).job(60), 0.5)
        name = f"Prefix {hash}, {before} bytes, {encoding} nonce, {after} bytes"
        yield Figure(name, rate, "H/s", f"{blocks} compression{'s' * (blocks > 1)} each")

    job = hashcash.job(_HEADER, 60)
    one_thread, loop = _rate("cpu", job, 1), _hashlib_rate()
    yield Figure("SHA-1 example, one CPU thread", one_thread, "H/s")
    yield Figure("SHA-1, a hashlib loop", loop, "H/s")
    yield Figure("SHA-1 example on one thread / hashlib", one_thread / loop, "x")
    ours = one_thread if device == "cpu" else _rate(device, job, 1)
    if device != "cpu":
        yield Figure(f"SHA-1 example, {device}", ours, "H/s")
    for peer in hashcat("SHA-1", 100, device):
        yield peer
        yield Figure("SHA-1 example / hashcat", ours / peer.value, "x")
