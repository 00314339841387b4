"""Whole processes: easy work from a cold and a warm start, and long outputs beside the library's."""

import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import Figure
from benchmarks._timing import empty_caches, first_call, header, plain_rate, process, seconds_of, threshold
from powsmith import api, nano, salts
from tests.nano.facts import ROOT_A, WORK_A, numbered_roots

_CODE, _ME, _KEY = "0x6001600155", "0x" + "11" * 20, "1" * 32
_HASHES = "sha256", "sha1", "sha3-256", "keccak256", "blake2b", "blake3"
_SEARCHES = {
    "nano work": f"nano work {ROOT_A} -d {threshold(16)}",
    "salt create2 --hook-flags": f"salt create2 -i {_CODE} --hook-flags beforeSwap",
    "grind": f"grind {header(18).hex()}",
    "grind -a scrypt": f"grind -a scrypt {header(10).hex()}",
    "grind -a scrypt-jane:4": f"grind -a scrypt-jane:4 {header(10).hex()}",
    "genesis": f"genesis --message news --pubkey 02{'11' * 32} --time 1 --bits 1f00ffff",
    "salt create3": f"salt create3 -d {_ME} -s c0de",
    "salt createx": f"salt createx --caller {_ME} -s c0de",
    "salt safe": f"salt safe -d {_ME} -i {_CODE} --initializer 00 -s 5afe",
    "salt solana": f"salt solana --base {_KEY} --owner {_KEY} -e abc",
    **{
        f"solve --hash {hash}{order}": f"solve --hash {hash}{order} --prefix challenge: --bits 18"
        for hash in _HASHES
        for order in ("", " --lowest")
    },
}
_OTHERS = {
    "nano validate": f"nano validate {ROOT_A} {WORK_A} -d receive",
    **{
        f"hash {name}": f"hash {name} {header(32).hex()}"
        for name in ("sha256d", "scrypt", "scrypt-jane:10", "scrypt-jane:21")
    },
}


def _on(device: str) -> list[str]:
    """The CPU is not named, since finding that easy work needs no other device is part of the wait."""
    return [] if device == "cpu" else ["--device", device]


def _cold_and_warm(name: str, *arguments: str) -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        cold, *warm = (process(*arguments, env=empty_caches(folder)) for _ in range(4))
    return Figure(name, statistics.median(warm), "s", f"median of 3; with an empty cache {cold:.2f}")


def _two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def sends(device: str) -> Iterator[Figure]:
    if plain_rate("nano", device) < 2**32:  # The luck of a few searches would hide the start.
        return
    yield _cold_and_warm("nano work, a send", "nano", "work", ROOT_A, "--device", device)
    if sys.platform == "linux":
        times = [process("nano", "work", ROOT_A, preexec_fn=_two_cores) for _ in range(5)]
        yield Figure("The same with default devices and two cores", statistics.median(times), "s")


def starts(device: str) -> Iterator[Figure]:
    for name, command in _SEARCHES.items():
        yield _cold_and_warm(name, *command.split(), *_on(device))
    for name, command in _OTHERS.items():
        yield _cold_and_warm(name, *command.split())


def imports(device: str) -> Iterator[Figure]:
    calls = {
        "nano.validate": f"from powsmith import nano; nano.validate('{ROOT_A}', '{WORK_A}')",
        "Prefix.verify": "from powsmith.api import Prefix; Prefix(b'a').verify(1, 20)",
        "create2_address": f"from powsmith import salts; salts.create2_address(1, init_code='{_CODE}')",
    }
    for name, code in calls.items():
        yield first_call(f"Import and one {name}", code)


def _roots(device, bits, count):
    roots = numbered_roots(count)
    command = partial(process, "nano", "work", "-d", threshold(bits), input="\n".join(roots).encode())
    return command, lambda: list(nano.generate_many(roots, threshold(bits), device=device))


def _salts(device, bits, count, seed=None):
    digits, start = "c" * (bits // 4), [] if seed is None else ["--seed", seed]
    command = partial(process, "salt", "create2", "-q", "-i", _CODE, "-s", digits, "--count", count, *start)
    goal = salts.create2(init_code=_CODE, starts_with=digits)
    return command, lambda: list(goal.stream(count, seed=seed, device=device))


def _scan(device, bits, count):
    nonces = count << bits
    command = partial(process, "scan", "nano", ROOT_A, "--target", threshold(bits), "--count", nonces)
    job = api.algorithm("nano").job([bytes.fromhex(ROOT_A)], int(threshold(bits), 16))
    return command, lambda: api.scan(job, nonces=range(nonces), device=device)


def outputs(device: str) -> Iterator[Figure]:
    """Each should take what the library does, and the start of a command that prints one line."""
    ways = {
        "nano work": (_roots, [(3, 1000), (3, 100_000), (12, 10_000), (16, 2000), (20, 200)]),
        "salt --count": (_salts, [(4, 1000), (4, 30_000), (12, 5000), (16, 1000)]),
        "salt --count --seed": (partial(_salts, seed=1), [(4, 30_000), (12, 5000), (16, 1000)]),
        "scan": (_scan, [(1, 50_000), (1, 500_000), (6, 500_000), (12, 30_000), (18, 500)]),
    }
    for name, (way, cases) in ways.items():
        for bits, count in cases:
            command, library = way(device, bits, 1)
            library()
            start = min(command("--device", device) for _ in range(2))
            command, library = way(device, bits, count)
            taken, called = command("--device", device), seconds_of(library)
            note = f"the library {called:.2f}, the start {start:.2f}"
            yield Figure(f"{name}, {count:,} lines at 2^{bits}", taken, "s", note, taken / (start + called))


def large_inputs(device: str) -> Iterator[Figure]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(os.urandom(16 << 20))
        file.flush()
        for hash in _HASHES:
            command = "solve", "--hash", hash, "--bits", "18", "--prefix-file", file.name, *_on(device)
            yield _cold_and_warm(f"solve --hash {hash}, a prefix of 16 MiB", *command)
    for count in 10, 100:
        prefixes = [os.urandom(512).hex() for _ in range(count)]
        command = "scan", "webcash", *prefixes, "--target", "f" * 64, "--best", *_on(device)
        yield _cold_and_warm(f"scan --best, {count} Webcash prefixes", *command)


def run(device: str) -> Iterator[Figure]:
    for part in imports, sends, starts, outputs, large_inputs:
        yield from part(device)
