"""Users' own puzzles: the prefix puzzle at lengths nobody tuned for, and the SHA-1 example beside its peers."""

import hashlib
import shutil
import subprocess
import time
from collections.abc import Iterator

from benchmarks import Figure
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


def _rate(device: str, job: Job, seconds: float, threads: int | None = None) -> float:
    with Engine(device, threads=threads) as engine:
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


def _hashcat(device: str) -> float | str:
    """Its rate on the first device of that kind, or why there is none."""
    kind = "1" if device == "cpu" else "2"
    command = ["hashcat", "-b", "-m", "100", "-D", kind, "--machine-readable", "--quiet"]
    try:
        finished = subprocess.run(command, capture_output=True, text=True, timeout=180)
    except subprocess.TimeoutExpired as error:
        return str(error)
    # A result is DEVICE:MODE:...:HASHES_PER_SECOND.
    results = [line.split(":") for line in finished.stdout.splitlines() if line.split(":")[1:2] == ["100"]]
    return float(results[0][-1]) if results else " ".join((finished.stderr or finished.stdout).split())[:200]


def run(device: str) -> Iterator[Figure]:
    for hash, encoding, before, after, blocks in _PREFIXES:
        rate = _rate(device, Prefix(bytes(before), bytes(after), hash=hash, encoding=encoding).job(60), 0.5)
        name = f"Prefix {hash}, {before} bytes, {encoding} nonce, {after} bytes"
        yield Figure(name, rate, "H/s", f"{blocks} compression{'s' * (blocks > 1)} each")

    job = hashcash.job(_HEADER, 60)
    one_thread, loop = _rate("cpu", job, 1, threads=1), _hashlib_rate()
    yield Figure("SHA-1 example, one CPU thread", one_thread, "H/s")
    yield Figure("SHA-1, a hashlib loop", loop, "H/s")
    yield Figure("SHA-1 example on one thread / hashlib", one_thread / loop, "x")
    whole = _rate(device, job, 1)
    yield Figure(f"SHA-1 example, {device}", whole, "H/s")
    if shutil.which("hashcat"):
        if isinstance(peer := _hashcat(device), str):
            yield Figure("SHA-1, hashcat -m 100", float("nan"), "H/s", f"it did not run: {peer}")
        else:
            yield Figure("SHA-1, hashcat -m 100", peer, "H/s")
            yield Figure("SHA-1 example / hashcat", whole / peer, "x")
