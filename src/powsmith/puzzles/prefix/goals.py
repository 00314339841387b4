"""What a prefix puzzle's digest is asked to be: a number of leading zero bits, or any condition."""

from powsmith.compiler.message import Order
from powsmith.puzzles.base import Puzzle
from powsmith.puzzles.conditions import Condition, Mask
from powsmith.puzzles.criteria import Criterion
from powsmith.text import hex_digits

Goal = int | Condition


def target(goal: Goal, puzzle: Puzzle) -> int | Condition:
    return goal if isinstance(goal, Condition) else puzzle.zero_bits(goal)


class StartsWith(Condition):
    """The digest, written in hex, starts with these digits."""

    def __init__(self, digits: str) -> None:
        self.digits = hex_digits(digits, "the digest's start")

    def fitted(self, size: int, order: Order) -> Criterion:
        if not 0 < len(self.digits) <= 2 * size:
            raise ValueError(f"the digest's start must be 1 to {2 * size} hex digits, not {len(self.digits)}")
        mask, value = (text.ljust(2 * size, "0") for text in ("f" * len(self.digits), self.digits))
        return Mask(bytes.fromhex(mask), bytes.fromhex(value)).fitted(size, order)
