"""A nonce's digits, shared out between the rows and the lanes of a job.

Each axis's digits are written as text once for many hashes, and the inner loop only merges the two where they
meet in a word. If a block ends where they meet, all of that block's work leaves the inner loop as well.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from powsmith.compiler.message import Bytes, decimal
from powsmith.compiler.words import Word, select
from powsmith.puzzles.base import Attempt

Encoding = Literal["decimal", "big", "little"]
IN_A_WORD: dict[Encoding, int] = {"decimal": 9, "big": 4, "little": 4}  # Digits or bytes.
LANE_DIGITS = 6  # The fewest that give each thread of a large GPU a nonce.
GROWING_DIGITS = 15


def numbers_of(encoding: Encoding, size: int) -> range:
    """All that are written with this many digits or bytes."""
    if encoding != "decimal":
        return range(256**size)
    return range(10 ** (size - 1) if size > 1 else 0, 10**size)


def overlap(a: range, b: range) -> range:
    start = max(a.start, b.start)
    return range(start, max(start, min(a.stop, b.stop)))


class Counter(NamedTuple):
    """A number of `size` digits or bytes. The lanes count the `low` ones, and the rows the `high` ones before
    those, from `first` on; or the other way round, if `swapped`. Any digits before both are the job's."""

    encoding: Encoding
    size: int
    high: int
    low: int
    first: int = 0
    swapped: bool = False

    @classmethod
    def whole(cls, encoding: Encoding, size: int, beyond: int) -> "Counter":
        """One job for all the numbers of a size. `beyond` of the digits lie past the end of a block."""
        low = min(IN_A_WORD[encoding], size - 1)
        if encoding != "decimal":
            return cls(encoding, size, size - low, low)
        if max(LANE_DIGITS, size - 9) <= beyond < low:
            low = beyond
        return cls(encoding, size, size - low, low, first=10 ** (size - low - 1))

    @classmethod
    def ascending(cls, size: int, most_low: int = 2) -> "Counter":
        """Decimal, with the last few digits as rows: even a short run of numbers then has both axes."""
        low = min(most_low, 2, max(0, size - LANE_DIGITS))
        return cls("decimal", size, min(9, size - low), low, swapped=True)

    @classmethod
    def quickest(cls, size: int, beyond: int) -> "Counter":
        """Decimal, in any order: the axes meet at the block's end if that leaves enough for the lanes."""
        if 0 < beyond < LANE_DIGITS <= size - beyond:
            return cls("decimal", size, min(9, size - beyond), beyond, swapped=True)
        low = beyond if LANE_DIGITS <= beyond <= 9 else min(size, 9, max(LANE_DIGITS, size - 3))
        return cls("decimal", size, min(9, size - low), low)

    @property
    def _base(self) -> int:
        return 10 if self.encoding == "decimal" else 256

    @property
    def lead(self) -> int:
        """How many digits are the job's."""
        return self.size - self.high - self.low

    @property
    def _lows(self) -> int:
        return int(self._base**self.low)

    @property
    def span(self) -> int:
        """The numbers that share the job's digits."""
        return int(self._base ** (self.high + self.low))

    @property
    def rows_and_nonces(self) -> tuple[int, int]:
        highs = self.span // self._lows - self.first
        return (self._lows, highs) if self.swapped else (highs, self._lows)

    def number(self, origin: int, row: int, nonce: int) -> int:
        """`origin` is the job's digits, followed by zeros."""
        high, low = (nonce, row) if self.swapped else (row, nonce)
        return origin + (self.first + high) * self._lows + low

    def cover(self, numbers: range) -> Iterator[tuple[int, range, range]]:
        """Origins, rows and nonces that give just these numbers. Each area's are above the earlier ones'."""
        at = numbers.start
        while at < numbers.stop:
            origin = at - at % self.span
            left = min(numbers.stop, origin + self.span) - at
            high, low = divmod(at - origin - self.first * self._lows, self._lows)
            width = min(left, self._lows - low)
            height = left // width if width == self._lows else 1
            highs, lows = range(high, high + height), range(low, low + width)
            yield (origin, lows, highs) if self.swapped else (origin, highs, lows)
            at += height * width

    def encoded(self, number: int) -> bytes:
        """As a kernel writes it: always `size` long."""
        if self.encoding == "decimal":
            return b"%0*d" % (self.size, number % 10**self.size)
        return number.to_bytes(self.size, self.encoding)

    def traced(self, attempt: Attempt) -> Bytes:
        """The high and the low digits."""
        high, low = (
            (attempt.nonce, attempt.row) if self.swapped else (attempt.row + self.first, attempt.nonce)
        )
        if self.encoding == "decimal":
            return decimal(high, self.high) + decimal(low, self.low)
        if self.encoding == "big":
            return Bytes.of([high], "big")[4 - self.high :] + Bytes.of([low], "big")[4 - self.low :]
        return Bytes.of([low], "little")[: self.low] + Bytes.of([high], "little")[: self.high]


class Growing(NamedTuple):
    """The digits of `Counter.ascending` for every size up to `width`, in one kernel: the size is job data.

    Each axis's digits are written at full width and then moved left over their leading zeros. They are values
    from 0 to 9, and the job's message has "0" in each place, so the bytes that they leave change nothing.
    """

    width: int
    rows_from: int = 0  # The rows' digits never come before this place, where a block ends.

    def counter(self, size: int) -> Counter:
        return Counter.ascending(size, most_low=max(0, size - self.rows_from))

    def traced(self, attempt: Attempt, size: Word, low: Word) -> list[Bytes]:
        """The lane's digits and the row's, apart, so that each is moved once for many hashes."""
        lanes, rows = (
            _ending_at(size - low, decimal(attempt.nonce, 9)),
            _ending_at(size, decimal(attempt.row, 2)),
        )
        return [lanes[: self.width], bytes(self.rows_from) + rows[self.rows_from : self.width]]


def _ending_at(end: Word, digits: Bytes) -> Bytes:
    """The digits' values, among 16 bytes. Words shift only by constants, so it is a step for each bit."""
    words = [word & 0x0F0F0F0F for word in (bytes(16 - len(digits)) + digits).words(32, "big")]
    for step in 1, 2, 4, 8:
        moved = (Bytes.of(words, "big")[step:] + bytes(step)).words(32, "big")
        words = [select((16 - end) & step != 0, new, old) for new, old in zip(moved, words, strict=True)]
    return Bytes.of(words, "big")
