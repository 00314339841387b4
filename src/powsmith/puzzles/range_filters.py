"""The hot loop's test of a digest's top word against ranges: a few spans around them, or else a bitmap."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from powsmith.compiler.kernel import fetch
from powsmith.compiler.words import Word, select

Pairs = Sequence[tuple[int, int]]  # Ascending ranges. Both ends count.
_MOST_SPANS = 8
_RARE = 2**-10  # A filter that passes less costs no time in the full test.
_BITS_FOR_EACH, _MOST_BITS = 11, 23  # As powers of two. The largest bitmap has 1 MiB.


def filled(pairs: Pairs, count: int) -> Pairs:
    return [*pairs, *[pairs[-1]] * (count - len(pairs))]


class Spans(NamedTuple):
    """The data are each span's start and width."""

    spans: int

    @property
    def words(self) -> int:
        return 2 * self.spans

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


class Bitmap(NamedTuple):
    """The data have a bit for each value of the top `bits`, which is set if a range has such a digest."""

    bits: int

    @property
    def words(self) -> int:
        return 1 << self.bits - 5

    def trace(self, top: Word, start: Word) -> Word:
        place = top >> 32 - self.bits
        word = fetch(start + (place >> 5))
        for distance in 16, 8, 4, 2, 1:  # Words shift only by constants.
            word = select(place & distance == 0, word, word >> distance)
        return word & 1 != 0

    def around(self, tops: Pairs) -> tuple[bytes, float]:
        digits, shift = bytearray(b"0" * (1 << self.bits)), 32 - self.bits
        for low, high in tops:
            first, end = low >> shift, (high >> shift) + 1
            digits[first:end] = b"1" * (end - first)
        bitmap = int(digits[::-1], 2)
        return bitmap.to_bytes(4 * self.words, "little"), bitmap.bit_count() / len(digits)


def filter_for(tops: Pairs) -> Spans | Bitmap:
    """Spans cost less, but around many scattered ranges they pass nearly every digest."""
    steps = (len(tops) - 1).bit_length()
    spans = Spans(min(1 << steps, _MOST_SPANS))
    if len(tops) <= _MOST_SPANS or (passing := spans.around(tops)[1]) < _RARE:
        return spans
    bitmap = Bitmap(min(steps + _BITS_FOR_EACH, _MOST_BITS))
    return bitmap if 4 * bitmap.around(tops)[1] < passing else spans
