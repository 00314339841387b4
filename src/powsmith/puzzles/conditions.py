"""What a digest must be like. A condition is job data: a new one of a known kind compiles nothing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial

from powsmith.compiler.message import Bytes, Order
from powsmith.compiler.words import Word, u32
from powsmith.puzzles import criteria
from powsmith.puzzles.criteria import Criterion

MAX_RANGES = 1 << 16


class Condition(ABC):
    """`a & b` asks for both. The best solution is then the best by the first that ranks them."""

    @abstractmethod
    def fitted(self, size: int, order: Order) -> Criterion:
        """For digests of `size` bytes, which are numbers in this order."""

    def __and__(self, other: "Condition") -> "Condition":
        return _Both(self, other) if isinstance(other, Condition) else NotImplemented


class AtMost(Condition):
    """The digest, as a number in the puzzle's order, is at most this. Lower is better."""

    def __init__(self, number: int) -> None:
        self.number = number

    def fitted(self, size: int, order: Order) -> Criterion:
        return criteria.Bound(self.number, size, order, least=False)


class AtLeast(Condition):
    """The digest, as a number in the puzzle's order, is at least this. Higher is better."""

    def __init__(self, number: int) -> None:
        self.number = number

    def fitted(self, size: int, order: Order) -> Criterion:
        return criteria.Bound(self.number, size, order, least=True)


class Mask(Condition):
    """Where `mask` has a bit, the digest has that of `value`. Both are as long as the digest."""

    def __init__(self, mask: bytes, value: bytes) -> None:
        if not isinstance(mask, bytes | bytearray) or not isinstance(value, bytes | bytearray):
            raise ValueError("a Mask takes bytes: use bytes.fromhex() or int.to_bytes()")
        if len(mask) != len(value) or int.from_bytes(value) & ~int.from_bytes(mask):
            raise ValueError("a Mask's value must be as long as its mask, and have no bit outside it")
        self.mask, self.value = bytes(mask), bytes(value)

    def fitted(self, size: int, order: Order) -> Criterion:
        if len(self.mask) != size:
            raise ValueError(f"the Mask has {len(self.mask)} bytes, and the digest {size}")
        return criteria.Masked(self.mask, self.value)


def _is_range(pair: object) -> bool:
    if not isinstance(pair, tuple | list) or [type(end) for end in pair] != [int, int]:
        return False
    return bool(0 <= pair[0] <= pair[1])


class Ranges(Condition):
    """The digest, as a number in the puzzle's order, is within any of these. Both ends count."""

    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        pairs = list(ranges)
        if not 0 < len(pairs) <= MAX_RANGES:
            raise ValueError(f"Ranges takes 1 to {MAX_RANGES:,} ranges, not {len(pairs):,}")
        if not all(map(_is_range, pairs)):
            raise ValueError("each of the Ranges is a pair of numbers, (low, high), with 0 <= low <= high")
        self.ranges: list[tuple[int, int]] = []
        for low, high in sorted((low, high) for low, high in pairs):
            if self.ranges and low <= self.ranges[-1][1] + 1:
                self.ranges[-1] = self.ranges[-1][0], max(high, self.ranges[-1][1])
            else:
                self.ranges.append((low, high))

    def fitted(self, size: int, order: Order) -> Criterion:
        if self.ranges[-1][1] >> 8 * size:
            raise ValueError(f"the Ranges must end within the digest's {8 * size} bits")
        return criteria.Within(self.ranges, size, order)


class Score(Condition):
    """`function(digest)`, a 32-bit word, is at least this. Higher is better.

    The function is traced like a hash, and picks the kernel: make it once and keep it. With `data`, it is
    called as `function(digest, data)`. `probability(at_least)` is the share of digests that score so much.
    Without it, that is sampled.
    """

    def __init__(
        self,
        function: Callable[..., Word],
        at_least: int,
        probability: Callable[[int], float] | None = None,
        data: bytes = b"",
    ) -> None:
        if not callable(function) or not isinstance(at_least, int) or not 0 <= at_least < 1 << 32:
            raise ValueError("a Score takes a function of the digest, and a number of 32 bits")
        if not (probability is None or callable(probability)) or not isinstance(data, bytes | bytearray):
            raise ValueError("a Score's probability is a function of the score, and its data are bytes")
        self.function, self.at_least, self.probability, self.data = function, at_least, probability, data

    def fitted(self, size: int, order: Order) -> Criterion:
        return criteria.Scored(self.function, self.at_least, self.probability, bytes(self.data), size)


def _zero_bytes(digest: Bytes) -> Word:
    """Adding 7f to a byte's low seven bits carries into its top bit unless all of them are zero."""
    ones = u32(0)
    for word in (digest + b"\xff" * (-len(digest) % 4)).words(32, "little"):
        ones += (~((word & 0x7F7F7F7F) + 0x7F7F7F7F | word) & 0x80808080) >> 7
    return ones * 0x01010101 >> 24


def _chance_of_zero_bytes(size: int, least: int) -> float:
    return sum(math.comb(size, k) * 255 ** (size - k) for k in range(least, size + 1)) / (1 << 8 * size)


class ZeroBytes(Score):
    """At least this many of the digest's bytes are zero, anywhere."""

    def __init__(self, count: int) -> None:
        super().__init__(_zero_bytes, count)

    def fitted(self, size: int, order: Order) -> Criterion:
        if self.at_least > size:
            raise ValueError(f"a digest of {size} bytes cannot have {self.at_least} zero bytes")
        return criteria.Scored(_zero_bytes, self.at_least, partial(_chance_of_zero_bytes, size), b"", size)


class _Both(Condition):
    def __init__(self, first: Condition, second: Condition) -> None:
        self._parts = first, second

    def fitted(self, size: int, order: Order) -> Criterion:
        first, second = (part.fitted(size, order) for part in self._parts)
        ranker = second if first.rank(bytes(size)) is None else first
        hot, other = (second, first) if second.passing < first.passing else (first, second)
        both = criteria.Both(hot, other, 0 if ranker is hot else 1, size, order)
        if not both.candidates:  # Its search would go through every nonce.
            raise ValueError("the conditions contradict each other: no digest meets them all")
        return both
