"""Tempo's masters of virtual addresses (TIP-1022)."""

from typing import NamedTuple

from powsmith.puzzles import Solution
from powsmith.puzzles import tempo as puzzle
from powsmith.puzzles.conditions import Mask
from powsmith.salts.goal import Goal
from powsmith.salts.values import Hex, read_address, read_word


class Master(NamedTuple):
    salt: str  # 0x and 64 digits.
    master_id: str  # 0x and 8 digits.


class _Work:
    condition = Mask(b"\xff" * 4 + bytes(4), bytes(8))
    expected = 2.0**32

    def matches(self, digest: bytes) -> bool:
        return not any(digest[:4])

    def beyond(self, digest: bytes) -> None:
        """No salt is better than another."""


def _read_master(address: Hex) -> bytes:
    master = read_address(address, "the master's address")
    if not any(master):
        raise ValueError("Tempo does not register the zero address")
    if master[4:14] == b"\xfd" * 10:
        raise ValueError("Tempo does not register a virtual address as a master")
    if master.startswith(b"\x20\xc0" + bytes(10)):
        raise ValueError("Tempo does not register a TIP-20 token as a master")
    return master


def tempo_master_id(address: Hex, salt: Hex | int) -> str:
    """Raises ValueError if the salt lacks the work."""
    digest = puzzle.digest(_read_master(address), read_word(salt, "the salt"))
    if not _Work().matches(digest):
        raise ValueError("this salt does not register this address: their hash lacks four zero bytes")
    return "0x" + digest[4:].hex()


def tempo(address: Hex) -> Goal[Master]:
    """A salt with which this address can register."""
    master = _read_master(address)

    def result(stem: bytes, solution: Solution) -> Master:
        salt = puzzle.PLACE.salt(stem, solution.nonce)
        return Master("0x" + salt.hex(), tempo_master_id(master, salt))

    return Goal(_Work(), lambda stem, target: puzzle.job(master, stem, target), result)
