"""Uniswap v4 reads a hook's permissions from the low 14 bits of its address."""

import logging
import re
from collections.abc import Iterable
from typing import TypeAlias

from powsmith.salts.values import read_number

Flags: TypeAlias = int | str | Iterable[str]

_log = logging.getLogger(__name__)

BITS = 14
# The constants of Hooks.sol, less their ending `_FLAG`.
HOOK_FLAGS = {
    "BEFORE_INITIALIZE": 1 << 13,
    "AFTER_INITIALIZE": 1 << 12,
    "BEFORE_ADD_LIQUIDITY": 1 << 11,
    "AFTER_ADD_LIQUIDITY": 1 << 10,
    "BEFORE_REMOVE_LIQUIDITY": 1 << 9,
    "AFTER_REMOVE_LIQUIDITY": 1 << 8,
    "BEFORE_SWAP": 1 << 7,
    "AFTER_SWAP": 1 << 6,
    "BEFORE_DONATE": 1 << 5,
    "AFTER_DONATE": 1 << 4,
    "BEFORE_SWAP_RETURNS_DELTA": 1 << 3,
    "AFTER_SWAP_RETURNS_DELTA": 1 << 2,
    "AFTER_ADD_LIQUIDITY_RETURNS_DELTA": 1 << 1,
    "AFTER_REMOVE_LIQUIDITY_RETURNS_DELTA": 1 << 0,
}


def _plain(name: str) -> str:
    """One spelling for `Hooks.AFTER_SWAP_RETURNS_DELTA_FLAG` and the permission `afterSwapReturnDelta`."""
    letters = re.sub("[_-]", "", name.upper())
    return letters.removeprefix("HOOKS.").removesuffix("FLAG").replace("RETURNS", "RETURN")


def _flag(word: str) -> int:
    if re.fullmatch("(0x)?[0-9a-f]+", word, re.IGNORECASE):
        if int(word, 16) >> BITS:
            raise ValueError(f"hook flags are read as hex and end at 0x3fff, so {word:.50} is too large")
        if re.fullmatch("[1-9][0-9]+", word):
            _log.warning("hook flags are read as hex: if %s is decimal, write %#x", word, int(word))
        return int(word, 16)
    names = {_plain(name): name for name in HOOK_FLAGS}
    if _plain(word) not in names:
        import difflib

        [nearest] = difflib.get_close_matches(_plain(word)[:50], names, n=1, cutoff=0)
        raise ValueError(f"{word[:50]!a} is no hook flag: the nearest is {names[nearest]}")
    return HOOK_FLAGS[names[_plain(word)]]


def read_flags(flags: Flags) -> int:
    """A number, or names and hex, apart by commas, bars or spaces, or as Solidity's `uint160(A | B)`."""
    if isinstance(flags, int):
        number = read_number(flags, "the hook flags", 0, (1 << BITS) - 1)
    else:
        text = flags if isinstance(flags, str) else " ".join(flags)
        words = re.findall(r"[^\s,|+();]+", text.replace("uint160(", "("))
        if not words:
            raise ValueError("the hook flags are empty: for a hook with no permissions, give 0")
        number = 0
        for word in words:
            number |= _flag(word)
    for name, flag in HOOK_FLAGS.items():
        action = name.removesuffix("_RETURNS_DELTA")
        if number & flag and not number & HOOK_FLAGS[action]:
            _log.warning("no pool takes a hook that has %s without %s", name, action)
    return number
