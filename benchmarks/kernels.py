"""Hash rates: of each puzzle, at each N, with each kind of condition, and at each density of hits."""

import hashlib
import os
import random
import statistics
import timeit
from collections.abc import Iterator
from functools import partial

from benchmarks import Figure
from benchmarks._timing import hashcat, in_turns, rate, seconds_of
from powsmith import api
from powsmith.api import AtLeast, AtMost, Mask, Ranges, Score, StartsWith, ZeroBytes
from powsmith.puzzles import nano, sha256d, webcash
from powsmith.puzzles.algorithms import sample

_USUAL = "nano", "sha256d", "sha256d+roll", "webcash", "scrypt", "scrypt-jane:9", "scrypt-jane:14"
_HEADER = bytes(range(80))


def usual(device: str) -> Iterator[Figure]:
    for name in _USUAL:
        yield Figure(name, rate(device, sample(name), 1), "H/s")


def rows(device: str) -> Iterator[Figure]:
    """Few rows share less of the work on a nonce."""
    prefixes = {count: [b"%0640d" % k for k in range(count)] for count in (2000, 64, 8, 1)}
    jobs = {f"webcash, {count:,} given prefixes": webcash.job(some, 0) for count, some in prefixes.items()}
    for bits in 16, 4, 2, 1:
        jobs[f"sha256d, {2**bits:,} versions"] = sha256d.job(_HEADER, 0, 2**bits - 1 << 13)
    for name, job in jobs.items():
        yield Figure(name, rate(device, job), "H/s")


def memory(device: str) -> Iterator[Figure]:
    """A step should take no longer than it does at the next larger N. The least N gives the fixed cost."""
    families = (
        {2**power: f"scrypt:{2**power}" for power in (1, 17, 14, 12, 10, 7, 4)},
        {2 << nfactor: f"scrypt-jane:{nfactor}" for nfactor in (0, 16, 14, 12, 10, 7, 4)},
    )
    for names in families:
        fixed, larger_step = None, None
        for n, name in names.items():
            each = 1 / rate(device, sample(name))
            slower = each / (fixed + n * larger_step) if larger_step else 1
            larger_step = (each - fixed) / n if fixed else None
            fixed = fixed or each
            yield Figure(name, 1 / each, "H/s", f"{each / n * 1e9:.3g} ns for each of N", slower)


def _first_word(digest: api.Bytes) -> api.Word:
    return digest.words(32, "big")[0]


def _ranges(count: int, width: int = 1 << 190) -> Ranges:
    """Scattered, and by default too narrow to be hit."""
    chance = random.Random(count)
    starts = [chance.randrange((1 << 256) - width) for _ in range(count)]
    return Ranges((start, start + width) for start in starts)


def conditions(device: str) -> Iterator[Figure]:
    """On one block of SHA-256, which is quick enough to show the cost of a test."""
    last, scattered = bytes(26) + b"\xff" * 6, b"\x11" * 32
    kinds = {
        "AtMost": AtMost(1 << 200),
        "Mask, last bytes": Mask(last, last),
        "Mask, scattered bits": Mask(scattered, scattered),
        "ZeroBytes": ZeroBytes(12),
        "4 Ranges": _ranges(4),
        "64 Ranges": _ranges(64),
        "65,536 Ranges": _ranges(65_536),
        "65,536 Ranges, one hit in 2^20": _ranges(65_536, 1 << 220),
        "AtLeast": AtLeast((1 << 256) - (1 << 200)),
        "StartsWith": StartsWith("c0ffee123456"),
        "Score": Score(_first_word, 2**32 - 1, lambda least: 1 - least / 2**32),
        "StartsWith & ZeroBytes": StartsWith("c") & ZeroBytes(12),
    }
    challenge = api.Prefix(b"challenge:")
    yield from in_turns(device, {name: challenge.job(condition) for name, condition in kinds.items()})


def densities(device: str) -> Iterator[Figure]:
    """A scan should take its hashing, and the host's check of each hit."""
    plain, on = rate(device, sample("nano")), {"device": device, "threads": 1}
    for bits in 1, *range(4, 29, 3):
        job = nano.job(os.urandom(32), 2**64 - 2 ** (64 - bits))
        check = statistics.median(timeit.repeat(partial(job.check, 0, 0), number=1000)) / 1000
        ideal = 1 / plain + check / 2**bits
        nonces = range(int(0.15 / ideal))
        each = min(seconds_of(partial(api.scan, job, nonces=nonces, **on)) for _ in range(2)) / len(nonces)
        note = f"{1 / each / 2**bits:,.0f} hits a second"
        yield Figure(f"scan, one hit in 2^{bits}", 1 / each, "H/s", note, each / ideal)
    job, nonces = nano.job(os.urandom(32), 0), range(int(0.3 * plain))
    each = seconds_of(partial(api.best, job, nonces=nonces, **on)) / len(nonces)
    yield Figure("best, where all nonces solve", 1 / each, "H/s", slower=each * plain)


def peers(device: str) -> Iterator[Figure]:
    loops = {
        "BLAKE2b": lambda: hashlib.blake2b(_HEADER[:40], digest_size=8).digest(),
        "SHA-256d": lambda: hashlib.sha256(hashlib.sha256(_HEADER).digest()).digest(),
        "scrypt": partial(hashlib.scrypt, _HEADER, salt=_HEADER, n=1024, r=1, p=1, dklen=32),
    }
    for name, function in loops.items():
        count, seconds = timeit.Timer(function).autorange()
        yield Figure(f"hashlib loop: {name}", count / seconds, "H/s")
    for name, mode in ("BLAKE2b", 600), ("SHA-256", 1400):
        yield from hashcat(name, mode, device)


def run(device: str) -> Iterator[Figure]:
    for part in usual, rows, memory, conditions, densities, peers:
        yield from part(device)
