"""Thresholds by name, and multipliers. Work is valid when its value is at least the threshold."""

import math
from typing import NamedTuple

from powsmith.text import hex_number, printable

_VALUES = 1 << 64


class Network(NamedTuple):
    """A network's thresholds. `send` is the highest, so it suits every block, and multipliers refer to it."""

    send: int
    receive: int
    epoch1: int

    def multiplier(self, threshold: int) -> float:
        # The node divides doubles. Dividing the integers would round once less and differ in the last digit.
        return float(_VALUES - self.send) / float(_VALUES - threshold)


NETWORKS = {
    "nano": Network(0xFFFFFFF800000000, 0xFFFFFE0000000000, 0xFFFFFFC000000000),
    "nano-beta": Network(0xFFFFF00000000000, 0xFFFFE00000000000, 0xFFFFF00000000000),
    "nano-dev": Network(0xFFC0000000000000, 0xF000000000000000, 0xFE00000000000000),
    "banano": Network(0xFFFFFE0000000000, 0xFFFFFE0000000000, 0xFFFFFE0000000000),
}

# The node's own names for Nano's networks. The test network has the live thresholds.
_NODE_NAMES = {"live": "nano", "test": "nano", "beta": "nano-beta", "dev": "nano-dev"}
_LEVELS = {
    "send": "send",
    "change": "send",
    "receive": "receive",
    "open": "receive",
    "epoch": "receive",
    "epoch1": "epoch1",
}


def network_named(name: str) -> Network:
    key = str(name).strip().lower()
    network = NETWORKS.get(_NODE_NAMES.get(key, key))
    if network is None:
        raise ValueError(f"unknown network '{printable(key, 40)}': use one of {', '.join(NETWORKS)}")
    return network


def number(given: str | int, what: str) -> int:
    """A 64-bit number given as an `int` or as up to 16 hex digits."""
    if type(given) is not int:
        return hex_number(given, what, 64)  # type: ignore[arg-type]  # It refuses whatever is not text.
    if not 0 <= given < _VALUES:
        raise ValueError(f"{what} must be from 0 to 2**64 - 1")
    return given


def threshold(difficulty: str | int = "send", network: str = "nano") -> int:
    """The threshold for a kind of block ("send", "receive", ...) on `network`, or the one given outright."""
    levels = network_named(network)
    if not isinstance(difficulty, str):
        return number(difficulty, "difficulty")
    if level := _LEVELS.get(difficulty.strip().lower()):
        return int(getattr(levels, level))
    try:
        return number(difficulty, "difficulty")
    except ValueError:
        choices = f"{', '.join(_LEVELS)} or up to 16 hex digits"
        raise ValueError(f"unknown difficulty '{printable(difficulty, 40)}': use {choices}") from None


def to_multiplier(difficulty: str | int, network: str = "nano") -> float:
    """How many times as many hashes `difficulty` takes as a send on `network`."""
    return network_named(network).multiplier(threshold(difficulty, network))


def from_multiplier(multiplier: float, network: str = "nano") -> int:
    """The threshold that takes `multiplier` times as many hashes as a send, kept within 64 bits."""
    if not isinstance(multiplier, int | float) or not 0 < multiplier < math.inf:
        raise ValueError("multiplier must be a positive number")
    solving_values = (_VALUES - network_named(network).send) / multiplier
    return _VALUES - int(min(max(solving_values, 1), _VALUES))
