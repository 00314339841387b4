"""The hot loop's test of a digest's top word against ranges: a few spans around them, or else buckets."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from powsmith.compiler.kernel import fetch
from powsmith.compiler.words import Word

Pairs = Sequence[tuple[int, int]]  # Ascending ranges. Both ends count.
_MOST_SPANS = 8
_RARE = 2**-10  # A filter that passes less costs no time in the full test.
_BUCKETS_FOR_EACH, _MOST_BUCKETS = 3, 18  # As powers of two. The most take 1 MiB.


def filled(pairs: Pairs, count: int) -> Pairs:
    return [*pairs, *[pairs[-1]] * (count - len(pairs))]


class Spans(NamedTuple):
    """The data are each span's start and width."""

    spans: int

    @property
    def words(self) -> int:
        return 2 * self.spans

    @property
    def index_bits(self) -> int:
        return 0

    def trace(self, top: Word, start: Word) -> Word:
        near = top - fetch(start, 0) <= fetch(start, 1)
        for k in range(1, self.spans):
            near |= top - fetch(start, 2 * k) <= fetch(start, 2 * k + 1)
        return near

    def around(self, tops: Pairs) -> tuple[bytes, float]:
        """Its data, and the share of digests that it passes."""
        widest_gaps = sorted(range(1, len(tops)), key=lambda k: tops[k - 1][1] - tops[k][0])
        cuts = sorted(widest_gaps[: self.spans - 1])
        spans = [(tops[a][0], tops[b - 1][1]) for a, b in pairwise([0, *cuts, len(tops)])]
        data = b"".join(struct.pack("<2I", low, high - low) for low, high in filled(spans, self.spans))
        return data, min(1, sum(high - low + 1 for low, high in spans) / 2**32)


class Buckets(NamedTuple):
    """The top `bits` pick a word of the data, which tells of the ranges' digests that start so.

    Its upper half says which of their next bits can be 1, and its lower half which can be 0. So a bucket with
    one narrow range passes hardly anything else.
    """

    bits: int

    @property
    def words(self) -> int:
        return 1 << self.bits

    @property
    def index_bits(self) -> int:
        """Of the top, which say where the full test's bisection starts."""
        return self.bits - _BUCKETS_FOR_EACH

    @property
    def _next_bits(self) -> int:
        return min(16, 32 - self.bits)

    @property
    def _all(self) -> int:
        return (1 << self._next_bits) - 1

    def trace(self, top: Word, start: Word) -> Word:
        following = (top << self.bits) >> (32 - self._next_bits)
        needed = (following << 16) | (following ^ self._all)
        bucket = fetch(start + (top >> (32 - self.bits)))
        return (needed & ~bucket) == 0

    def _word(self, low: int, high: int) -> int:
        """For next bits from `low` to `high`. From the first in which those differ, all can be either."""
        either = (1 << (low ^ high).bit_length()) - 1
        can_be_one, can_be_zero = low | either, (low ^ self._all) | either
        return (can_be_one << 16) | can_be_zero

    def around(self, tops: Pairs) -> tuple[bytes, float]:
        words, unused = [0] * self.words, 32 - self.bits - self._next_bits
        for low, high in tops:
            first, start = divmod(low >> unused, self._all + 1)
            last, end = divmod(high >> unused, self._all + 1)
            for bucket in range(first, last + 1):
                words[bucket] |= self._word(
                    start if bucket == first else 0, end if bucket == last else self._all
                )
        passed = sum(1 << (word >> 16 & word).bit_count() for word in words if word)
        return struct.pack(f"<{self.words}I", *words), passed / 2 ** (32 - unused)


def filter_for(tops: Pairs) -> Spans | Buckets:
    """Spans cost less, but around many scattered ranges they pass nearly every digest."""
    steps = (len(tops) - 1).bit_length()
    spans = Spans(min(1 << steps, _MOST_SPANS))
    if len(tops) <= _MOST_SPANS or (passing := spans.around(tops)[1]) < _RARE:
        return spans
    buckets = Buckets(min(steps + _BUCKETS_FOR_EACH, _MOST_BUCKETS))
    return buckets if 4 * buckets.around(tops)[1] < passing else spans
