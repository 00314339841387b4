"""Hash rates of the built-in puzzles, beside `hashlib` and hashcat. A CPU runs one thread, as they do."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import Figure, hashcat
from powsmith.engine import Engine
from powsmith.engine.measure import rates
from powsmith.puzzles import algorithms, sha256d, webcash

USUAL = ("nano", "sha256d", "sha256d+roll", "webcash", "scrypt", "scrypt-jane:9", "scrypt-jane:14")
UNTUNED = ("scrypt:16", "scrypt:16384", "scrypt-jane:4", "scrypt-jane:12")


def _in_a_loop(function: Callable[[], object]) -> float:
    started, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < 0.3:
        count += len([function() for _ in range(200)])
    return count / seconds


def run(device: str) -> Iterator[Figure]:
    header = os.urandom(80)
    jobs = {name: algorithms.sample(name) for name in (*USUAL, *UNTUNED)} | {
        "sha256d, 4 versions": sha256d.job(header, 0, 0x6000),
        "sha256d, one hit in 2^20": sha256d.job(header, 1 << 236),
        "webcash, 2,000 given prefixes": webcash.job([b"%0640d" % k for k in range(2000)], 0),
    }
    for name, job in jobs.items():
        with Engine(device, threads=1) as engine:
            yield Figure(name, sum(rates(engine, job, 1).values()), "H/s")
    peers = {
        "BLAKE2b": lambda: hashlib.blake2b(header[:40], digest_size=8).digest(),
        "SHA-256d": lambda: hashlib.sha256(hashlib.sha256(header).digest()).digest(),
        "scrypt": partial(hashlib.scrypt, header, salt=header, n=1024, r=1, p=1, dklen=32),
    }
    for name, function in peers.items():
        yield Figure(f"hashlib loop: {name}", _in_a_loop(function), "H/s")
    for name, mode in ("BLAKE2b", 600), ("SHA-256", 1400):
        yield from hashcat(name, mode, device)
