"""The rate of each scheme and each kind of pattern, and `cast create2`."""

import re
import shutil
import subprocess
from collections.abc import Iterator

from benchmarks import Figure
from benchmarks._timing import in_turns, rate
from powsmith import salts

_ME = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"
_CODE = "0x6001600155"
_PLAIN = {"starts_with": "c0ffee123456"}
_KEYS = {"base": bytes(range(32)), "owner": bytes(range(32, 64))}

_SCHEMES = {
    "CREATE2": salts.create2(init_code=_CODE, **_PLAIN),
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


def schemes(device: str) -> Iterator[Figure]:
    for name, goal in _SCHEMES.items():
        yield Figure(name, rate(device, goal.job(), 1), "H/s")


def patterns(device: str) -> Iterator[Figure]:
    goals = {f"CREATE2, {name}": salts.create2(init_code=_CODE, **each) for name, each in _PATTERNS.items()}
    yield from in_turns(device, {name: goal.job() for name, goal in goals.items()})


def solana(device: str) -> Iterator[Figure]:
    goals = {f"Solana, {name}": salts.solana(**_KEYS, **each) for name, each in _SOLANA_PATTERNS.items()}
    yield from in_turns(device, {name: goal.job() for name, goal in goals.items()})


def _cast_rate(cast: str) -> float:
    """Without a random start it counts up from zero, so its salt says how many it tried."""
    command = [cast, "create2", "-i", _CODE, "-s", "c0ffee", "--no-random", "-j", "1"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    took, unit, salt = re.search(r"in ([\d.]+)(m?s).*Salt: 0x(\w+)", output, re.DOTALL).groups()
    return int.from_bytes(bytes.fromhex(salt)[-8:], "little") / float(took) * (1000 if unit == "ms" else 1)


def peers(device: str) -> Iterator[Figure]:
    if device == "cpu" and (cast := shutil.which("cast")):
        turns = [(rate(device, _SCHEMES["CREATE2"].job(), 1), _cast_rate(cast)) for _ in range(3)]
        ours, theirs = map(max, zip(*turns, strict=True))
        yield Figure("cast create2", theirs, "H/s", f"ours is {ours / theirs:.3g}x")


def run(device: str) -> Iterator[Figure]:
    for part in schemes, patterns, solana, peers:
        yield from part(device)
