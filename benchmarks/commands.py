"""Whole processes and single calls of `grind`, `hash` and `scan`: cold and warm, small and large."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

import powsmith
from benchmarks import Figure
from tests.support import POWSMITH


def _header(bits: str) -> str:
    return (os.urandom(72) + bytes.fromhex(bits)[::-1] + bytes(4)).hex()


def run(device: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:

        def seconds(*arguments: str) -> float:
            started = time.perf_counter()
            environment = os.environ | {"POWSMITH_CACHE": cache}
            subprocess.run([*POWSMITH, *arguments], stdout=subprocess.DEVNULL, env=environment, check=True)
            return time.perf_counter() - started

        # These name no device: choosing one is part of what they measure.
        for algorithm, bits in ("sha256d", "1e3ea75f"), ("scrypt", "1f3fffff"), ("scrypt-jane:4", "1f3fffff"):
            cold, *warm = (seconds("grind", "-a", algorithm, _header(bits)) for _ in range(8))
            yield Figure(f"grind {algorithm}, empty cache", cold, "s", f"bits {bits}")
            yield Figure(f"grind {algorithm}", statistics.median(warm), "s", f"bits {bits}, median of 7")
        yield Figure("hash sha256d", seconds("hash", "sha256d", _header("1d00ffff")), "s")
        for nfactor in 10, 21:
            times = [seconds("hash", f"scrypt-jane:{nfactor}", _header("1d00ffff")) for _ in range(2)]
            yield Figure(f"hash scrypt-jane:{nfactor}", times[1], "s")

        scan = ("scan", "--device", device)
        seconds(*scan, "nano", "11" * 32, "--target", "f" * 16, "--count", "1")
        for count in 10**5, 10**6:
            took = seconds(*scan, "nano", "11" * 32, "--target", "8" + "0" * 15, "--count", str(count))
            yield Figure(f"scan {count:,} nonces, of which half solve", took, "s")
        seconds(*scan, "webcash", "00" * 64, "--target", "0", "--count", "1")
        for count in 10, 100:
            prefixes = [os.urandom(512).hex() for _ in range(count)]
            took = seconds(*scan, "webcash", *prefixes, "--target", "f" * 64, "--best")
            yield Figure(f"scan --best, {count} Webcash prefixes", took, "s")

    for bits in "207fffff", "1e3ea75f":
        times = []
        for _ in range(50):
            header, started = bytes.fromhex(_header(bits)), time.perf_counter()
            powsmith.grind(header, device=device)
            times.append(time.perf_counter() - started)
        yield Figure("powsmith.grind()", statistics.mean(times[1:]) * 1000, "ms", f"bits {bits}, mean of 49")
