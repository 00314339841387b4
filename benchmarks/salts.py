"""The rate of each scheme and each kind of pattern, `cast create2`, and a whole easy command."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks import Figure
from powsmith import salts
from powsmith.engine import Engine
from powsmith.engine.measure import rates

_ME = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"
_CODE = "0x6001600155"
_PLAIN = {"starts_with": "c0ffee123456"}
_KEYS = {"base": bytes(range(32)), "owner": bytes(range(32, 64))}
_TURNS = 3

_SCHEMES = {
    "CREATE3": salts.create3(deployer=_ME, **_PLAIN),
    "CreateX CREATE2": salts.createx(init_code=_CODE, caller=_ME, **_PLAIN),
    "CreateX CREATE3": salts.createx(caller=_ME, **_PLAIN),
    "Safe": salts.safe(deployer=_ME, init_code=_CODE, initializer=b"setup", **_PLAIN),
    "Tempo": salts.tempo(_ME),
}
# Each is as hard as a search that someone would wait for on a GPU. The first of a table is its plain rate.
_PATTERNS = {
    "prefix": _PLAIN,
    "suffix": {"ends_with": "c0ffee123456"},
    "both ends": {"starts_with": "c0de1", "ends_with": "2beef"},
    "scattered digits": {"matching": "1XXX2XXX3XXX4XXX5XXX6XXX7XXX8XXX9XXXaXXX"},
    "case-sensitive": {"starts_with": "DeAdBeEf", "ends_with": "A", "case_sensitive": True},
    "hook flags and a prefix": {"starts_with": "c0ffee", "hook_flags": "beforeSwap"},
    "zero bytes": {"zero_bytes": 7},
    "leading zeros and zero bytes": {"leading_zeros": 3, "zero_bytes": 6},
}
_SOLANA_PATTERNS = {
    "prefix": {"starts_with": "Ab3defgh"},
    "prefix in either case": {"starts_with": "abcdefgh", "ignore_case": True},
    "suffix": {"ends_with": "Ab3defgh"},
    "suffix in either case": {"ends_with": "abcdefgh", "ignore_case": True},
    "both ends in either case": {"starts_with": "abcd", "ends_with": "efgh", "ignore_case": True},
}


def _rate(engine: Engine, goal: salts.Goal, seconds: float) -> float:
    return sum(rates(engine, goal.job(), seconds).values())


def _in_turns(engine: Engine, scheme: str, goals: dict[str, salts.Goal]) -> Iterator[Figure]:
    """The best of each one's turns, so that a busy moment counts against none."""
    turns = [{name: _rate(engine, goal, 0.2) for name, goal in goals.items()} for _ in range(_TURNS)]
    best = {name: max(turn[name] for turn in turns) for name in goals}
    for name, rate in best.items():
        yield Figure(f"{scheme}, {name}", rate, "H/s", f"{rate / best['prefix']:.0%} of the plain rate")


def _cast_rate(cast: str) -> float:
    """Without a random start it counts up from zero, so its salt says how many it tried."""
    command = [cast, "create2", "-i", _CODE, "-s", "c0ffee", "--no-random", "-j", "1"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    took, unit, salt = re.search(r"in ([\d.]+)(m?s).*Salt: 0x(\w+)", output, re.DOTALL).groups()
    return int.from_bytes(bytes.fromhex(salt)[-8:], "little") / float(took) * (1000 if unit == "ms" else 1)


def _whole_command() -> Iterator[Figure]:
    """It names no device: choosing one is part of what it measures."""
    command = [sys.executable, "-m", "powsmith", "salt", "create2", "-i", _CODE, "--hook-flags", "beforeSwap"]
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(8):
            started = time.perf_counter()
            subprocess.run(
                command, stdout=subprocess.DEVNULL, env=os.environ | {"POWSMITH_CACHE": cache}, check=True
            )
            times.append(time.perf_counter() - started)
    yield Figure("salt create2 --hook-flags, empty cache", times[0], "s")
    yield Figure("salt create2 --hook-flags", statistics.median(times[1:]), "s", "median of 7")


def run(device: str) -> Iterator[Figure]:
    """A CPU runs one thread, as `cast` does."""
    with Engine(device, threads=1) as engine:
        goals = {name: salts.create2(init_code=_CODE, **pattern) for name, pattern in _PATTERNS.items()}
        yield from _in_turns(engine, "CREATE2", goals)
        if device == "cpu" and (cast := shutil.which("cast")):
            turns = [(_rate(engine, goals["prefix"], 1), _cast_rate(cast)) for _ in range(_TURNS)]
            ours, theirs = map(max, zip(*turns, strict=True))
            yield Figure("cast create2", theirs, "H/s")
            yield Figure("CREATE2 / cast", ours / theirs, "x")
        for name, goal in _SCHEMES.items():
            yield Figure(name, _rate(engine, goal, 1), "H/s")
        goals = {name: salts.solana(**_KEYS, **pattern) for name, pattern in _SOLANA_PATTERNS.items()}
        yield from _in_turns(engine, "Solana", goals)
    if device == "cpu":
        yield from _whole_command()
