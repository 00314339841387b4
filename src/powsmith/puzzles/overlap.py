"""Count the digests that meet several conditions. Their chances do not multiply: they may even exclude."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

from powsmith.puzzles.range_filters import Pairs


class Numbers(NamedTuple):
    """Those within any of the ranges that have the bits of `value` where `mask` has a bit."""

    ranges: Pairs  # No two overlap.
    mask: int = 0
    value: int = 0

    def __and__(self, other: "Numbers") -> "Numbers":
        if self.mask & other.mask & (self.value ^ other.value):
            return Numbers([])
        ranges = list(_common(self.ranges, other.ranges))
        return Numbers(ranges, self.mask | other.mask, self.value | other.value)

    def size(self) -> int:
        if not self.mask or not self.ranges:
            return sum(high + 1 - low for low, high in self.ranges)
        width = max(self.mask, self.ranges[-1][1] + 1).bit_length()
        free = [bit == "0" for bit in f"{self.mask:0{width}b}"]

        def place(number: int) -> int:
            """Among the numbers that fit the mask, in order, a number's place is its free bits."""
            return int("".join(compress(f"{number:0{width}b}", free)) or "0", 2)

        def fitting_below(limit: int) -> int:
            """From the limit's first bit that does not fit, either all endings are below it or none is."""
            masked = limit & self.mask
            ending = (1 << (masked ^ self.value).bit_length()) - 1
            return place(limit | ending) + 1 if masked > self.value else place(limit & ~ending)

        return sum(fitting_below(high + 1) - fitting_below(low) for low, high in self.ranges)


def _common(these: Pairs, those: Pairs) -> Iterator[tuple[int, int]]:
    i = j = 0
    while i < len(these) and j < len(those):
        low, high = max(these[i][0], those[j][0]), min(these[i][1], those[j][1])
        if low <= high:
            yield low, high
        if these[i][1] == high:
            i += 1
        else:
            j += 1
