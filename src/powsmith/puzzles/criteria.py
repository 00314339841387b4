"""Conditions, fitted to one puzzle's digest. `conditions` has the classes that users make.

A criterion's `kind` picks the kernel, and its `data` go with each job. A kind traces two tests: a cheap
filter for the hot loop, which every solution passes, and the exact test. Each lays out its data so that
zeros are as good as never met, which gives tuning a search without hits.
"""

import struct
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

from powsmith.compiler.kernel import fetch, fetch_bytes
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes, Order
from powsmith.compiler.words import Word, select, u32
from powsmith.errors import PuzzleError
from powsmith.puzzles.overlap import Numbers
from powsmith.puzzles.range_filters import Buckets, Pairs, Spans, filled, filter_for

Tests = tuple[Word, Word]  # The filter, and the exact test.
_SAMPLES = 512  # Random digests, to estimate the chance of a score.


class Kind(NamedTuple):
    function: Callable[..., Tests]  # Of the digest, where the data start, and the parameters.
    parameters: tuple[Any, ...]

    def trace(self, digest: Bytes, start: Word) -> Tests:
        return self.function(digest, start, *self.parameters)


class Criterion(ABC):
    kind: Kind
    data: bytes  # Whole words.
    probability: float  # That a random digest meets it.
    passing: float  # That a random digest passes its filter.
    scoring: float = 1  # That it reaches the scores that are asked for, of which `numbers` knows nothing.

    @abstractmethod
    def holds(self, digest: bytes) -> bool: ...

    @abstractmethod
    def loosened(self, digests: Sequence[bytes]) -> "Criterion":
        """One of the same kind that some of these digests meet, and about half of them if possible."""

    @abstractmethod
    def numbers(self, order: Order) -> Numbers:
        """The digests that may meet it, as numbers in the puzzle's order."""

    def rank(self, digest: bytes) -> int | None:
        """Lower is better. None if no solution is better than another."""
        return None

    def tightened(self, digest: bytes) -> "Criterion":
        """One of the same kind that better solutions still meet, and worse ones do not."""
        return self


def _packed(number: int, size: int) -> bytes:
    """A number as wide as a digest, as `_words` reads one."""
    padded = number.to_bytes(size) + bytes(-size % 4)
    return struct.pack(f"<{len(padded) // 4}I", *struct.unpack(f">{len(padded) // 4}I", padded))


def _words(digest: Bytes, order: Order) -> list[Word]:
    """The digest as a number: the top word first, and zeros below the last byte."""
    zeros = bytes(-len(digest) % 4)
    return (digest + zeros).words(32, order) if order == "big" else (zeros + digest).words(32, order)[::-1]


def _at_most(left: Sequence[Word], right: Sequence[Word]) -> Word:
    result = left[-1] <= right[-1]
    for x, y in zip(left[-2::-1], right[-2::-1], strict=True):
        result = (x < y) | (x == y) & result
    return result


def _trace_bound(digest: Bytes, start: Word, order: Order, least: bool) -> Tests:
    """A lower bound is kept inverted. That is undone once for each job, and not for each hash."""
    words = _words(digest, order)
    bound = [fetch(start, k) for k in range(len(words))]
    if not least:
        return words[0] <= bound[0], _at_most(words, bound)
    bound = [~word for word in bound]
    bound[-1] &= -1 << 8 * (-len(digest) % 4)
    return words[0] >= bound[0], _at_most(bound, words)


class Bound(Criterion):
    """The digest, as a number, is at most the bound, or at `least`."""

    def __init__(self, bound: int, size: int, order: Order, least: bool) -> None:
        values = 1 << 8 * size
        if not isinstance(bound, int) or not 0 <= bound < values:
            raise ValueError(f"the target must be a number of {8 * size} bits")
        self._size, self._order = size, order
        self._flip = values - 1 if least else 0  # Inverting every bit makes a lower bound an upper one.
        self._worst = bound ^ self._flip
        self.kind, self.data = Kind(_trace_bound, (order, least)), _packed(self._worst, size)
        self.probability = (self._worst + 1) / values
        self.passing = max(self.probability, 2**-32)

    def rank(self, digest: bytes) -> int:
        return int.from_bytes(digest, self._order) ^ self._flip

    def holds(self, digest: bytes) -> bool:
        return self.rank(digest) <= self._worst

    def numbers(self, order: Order) -> Numbers:
        best, worst = self._flip, self._worst ^ self._flip
        return Numbers([(min(best, worst), max(best, worst))])

    def tightened(self, digest: bytes) -> Criterion:
        return Bound(int.from_bytes(digest, self._order), self._size, self._order, bool(self._flip))

    def loosened(self, digests: Sequence[bytes]) -> Criterion:
        return self.tightened(sorted(digests, key=self.rank)[len(digests) // 2])


def _trace_mask(digest: Bytes, start: Word, hot: int) -> Tests:
    words = (digest + bytes(-len(digest) % 4)).words(32, "little")
    wrong = [(word ^ fetch(start, 2 * k)) & ~fetch(start, 2 * k + 1) for k, word in enumerate(words)]
    return wrong[hot] == 0, reduce(or_, wrong) == 0


class Masked(Criterion):
    """The filter tests the `hot` word: by default, the one with the most bits in the mask."""

    def __init__(self, mask: bytes, value: bytes, hot: int | None = None) -> None:
        self._size, self._mask, self._value = len(mask), _little(mask), _little(value)
        places = range(0, 8 * len(mask), 32)
        masks = [self._mask >> place & 0xFFFFFFFF for place in places]
        self._hot = max(range(len(masks)), key=lambda k: masks[k].bit_count()) if hot is None else hot
        self.kind = Kind(_trace_mask, (self._hot,))
        pairs = [(self._value >> place & 0xFFFFFFFF, ~self._mask >> place & 0xFFFFFFFF) for place in places]
        self.data = b"".join(struct.pack("<2I", *pair) for pair in pairs)
        self.probability, self.passing = 0.5 ** self._mask.bit_count(), 0.5 ** masks[self._hot].bit_count()

    def holds(self, digest: bytes) -> bool:
        return _little(digest) & self._mask == self._value

    def numbers(self, order: Order) -> Numbers:
        mask, value = (int.from_bytes(self._bytes(bits), order) for bits in (self._mask, self._value))
        return Numbers([(0, (1 << 8 * self._size) - 1)], mask, value)

    def _bytes(self, bits: int) -> bytes:
        return bits.to_bytes(self._size, "little")

    def loosened(self, digests: Sequence[bytes]) -> Criterion:
        """One bit for the filter, and one that only the exact test sees."""
        other = 0 if self._hot else 8 * self._size - 1
        mask = 2 << 32 * self._hot | 1 << other
        return Masked(self._bytes(mask), self._bytes(_little(digests[0]) & mask), self._hot)


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _trace_ranges(digest: Bytes, start: Word, order: Order, near: Spans | Buckets) -> Tests:
    """The data are the filter's, the steps of a bisection, an index of where it starts, and the ranges."""
    words, index = _words(digest, order), start + near.words + 2
    passes = near.trace(words[0], start)
    earliest = fetch(index + (words[0] >> 32 - near.index_bits)) if near.index_bits else u32(0)

    def end(number: Word, which: int) -> list[Word]:
        first = index + (1 << near.index_bits) + number * (2 * len(words))
        return [fetch(first, which * len(words) + k) for k in range(len(words))]

    def halve(_: Word, state: list[Word]) -> list[Word]:
        found, step = state
        return [select(_at_most(end(found + step, 0), words), found + step, found), step >> 1]

    found, _ = repeat(fetch(start, near.words), halve, [earliest, fetch(start, near.words + 1)])
    return passes, _at_most(end(found, 0), words) & _at_most(words, end(found, 1))


def _bisection(tops: Pairs, bits: int) -> tuple[list[int], int]:
    """For each value of the top `bits`, the last range that starts below it. And the steps from there."""
    lows = [low >> 32 - bits for low, _ in tops]
    index = [max(0, bisect_left(lows, value) - 1) for value in range((1 << bits) + 1)]
    return index[:-1], max(after - before for before, after in pairwise(index)).bit_length()


class Within(Criterion):
    """The `ranges` are ascending and apart. The filter tests whether the top word is `near` one."""

    def __init__(self, ranges: Pairs, size: int, order: Order, near: Spans | Buckets | None = None) -> None:
        self._ranges, self._size, self._order = ranges, size, order
        tops = [(low >> 8 * size - 32, high >> 8 * size - 32) for low, high in ranges]
        self._near = near or filter_for(tops)
        self.kind = Kind(_trace_ranges, (order, self._near))
        head, self.passing = self._near.around(tops)
        index, steps = _bisection(tops, self._near.index_bits)
        ends = [_packed(end, size) for pair in filled(ranges, index[-1] + (1 << steps)) for end in pair]
        bisection = struct.pack(f"<{2 + len(index)}I", steps, 1 << steps >> 1, *index)
        self.data = b"".join([head, bisection, *ends])
        self.probability = sum(high - low + 1 for low, high in ranges) / (1 << 8 * size)

    def holds(self, digest: bytes) -> bool:
        value = int.from_bytes(digest, self._order)
        after = bisect_right(self._ranges, value, key=lambda pair: pair[0])
        return after > 0 and value <= self._ranges[after - 1][1]

    def numbers(self, order: Order) -> Numbers:
        return Numbers(self._ranges)

    def loosened(self, digests: Sequence[bytes]) -> Criterion:
        """Of each four digests in order, the first two."""
        values = sorted({int.from_bytes(digest, self._order) for digest in digests})
        pairs = [values[start : start + 2] for start in range(0, len(values), 4)]
        return Within([(pair[0], pair[-1]) for pair in pairs], self._size, self._order, self._near)


def _score(function: Callable[..., Word], digest: Bytes, data: Bytes) -> Word:
    try:
        score = function(digest, data) if len(data) else function(digest)
    except PuzzleError:
        raise
    except Exception as error:
        raise PuzzleError(f"a Score's function raised {type(error).__name__}: {error}") from error
    if not isinstance(score, Word) or score.bits != 32:
        raise PuzzleError("a Score's function must return a 32-bit word: use u32(), or select(test, 1, 0)")
    return score


def _trace_score(digest: Bytes, start: Word, function: Callable[..., Word], data_size: int) -> Tests:
    enough = _score(function, digest, fetch_bytes(start + 1, data_size)) >= ~fetch(start)
    return enough, enough


@lru_cache(maxsize=64)
def _score_on_ints(function: Callable[..., Word], size: int, data_size: int) -> Callable[[bytes], int]:
    from powsmith.compiler.interpreter import on_ints

    def traced(words: list[Word]) -> list[Word]:
        both = Bytes.of(words, "little")
        return [_score(function, both[:size], both[size : size + data_size])]

    layout = struct.Struct(f"<{-(-(size + data_size) // 4)}I")
    compiled = on_ints(traced, layout.size // 4, 32)
    return lambda both: compiled(*layout.unpack(both.ljust(layout.size, b"\0")))[0]


class Scored(Criterion):
    def __init__(
        self,
        function: Callable[..., Word],
        least: int,
        chance: Callable[[int], float] | None,
        data: bytes,
        size: int,
    ) -> None:
        self._function, self._least, self._chance, self._own, self._size = function, least, chance, data, size
        self._score = _score_on_ints(function, size, len(data))
        self.kind = Kind(_trace_score, (function, len(data)))
        self.data = struct.pack("<I", ~least & 0xFFFFFFFF) + data + bytes(-len(data) % 4)
        probability = chance(least) if chance else self._sampled()
        # The user's formula may leave the range. Below zero, a search for the lowest would never start.
        self.probability = self.passing = self.scoring = min(max(0.0, probability), 1.0)

    def _sampled(self) -> float:
        """What no sample meets is taken for rare. If it is not, slices overflow and are halved."""
        from random import Random

        source = Random(0)
        return sum(self.holds(source.randbytes(self._size)) for _ in range(_SAMPLES)) / _SAMPLES or 2**-32

    def _at_least(self, least: int) -> Criterion:
        """The user's probability may know nothing of this score, such as one past the highest there is."""
        least = min(least, 0xFFFFFFFF)
        with suppress(Exception):
            return Scored(self._function, least, self._chance, self._own, self._size)
        return Scored(self._function, least, None, self._own, self._size)

    def rank(self, digest: bytes) -> int:
        return -self._score(digest + self._own)

    def holds(self, digest: bytes) -> bool:
        return -self.rank(digest) >= self._least

    def numbers(self, order: Order) -> Numbers:
        return Numbers([(0, (1 << 8 * self._size) - 1)])

    def tightened(self, digest: bytes) -> Criterion:
        """Equal scores are common, and would keep the host busy."""
        return self._at_least(1 - self.rank(digest))

    def loosened(self, digests: Sequence[bytes]) -> Criterion:
        scores = sorted(-self.rank(digest) for digest in digests)
        above_all = [score for score in scores[len(scores) // 2 :] if score > scores[0]]
        return self._at_least(above_all[0] if above_all else scores[0])


def _trace_both(digest: Bytes, start: Word, first: Kind, second: Kind) -> Tests:
    """The data are where the second's data start, and then each one's."""
    hot, exact = first.trace(digest, start + 1)
    return hot, exact & second.trace(digest, start + fetch(start))[1]


class Both(Criterion):
    """The first one's filter serves. Solutions are ranked by the part with the number `ranking`.

    Bounds, ranges and masks are counted exactly. A score is taken to be independent of the rest.
    """

    def __init__(self, first: Criterion, second: Criterion, ranking: int, size: int, order: Order) -> None:
        self._parts, self._ranking, self._size, self._order = (first, second), ranking, size, order
        self.kind = Kind(_trace_both, (first.kind, second.kind))
        self.data = struct.pack("<I", 1 + len(first.data) // 4) + first.data + second.data
        self._numbers = first.numbers(order) & second.numbers(order)
        self.candidates = self._numbers.size()  # Digests that meet all but the scores.
        self.passing, self.scoring = first.passing, first.scoring * second.scoring
        self.probability = self.candidates / (1 << 8 * size) * self.scoring

    def _of(self, first: Criterion, second: Criterion) -> Criterion:
        return Both(first, second, self._ranking, self._size, self._order)

    def numbers(self, order: Order) -> Numbers:
        return self._numbers

    def holds(self, digest: bytes) -> bool:
        return all(part.holds(digest) for part in self._parts)

    def rank(self, digest: bytes) -> int | None:
        return self._parts[self._ranking].rank(digest)

    def tightened(self, digest: bytes) -> Criterion:
        first, second = self._parts
        if self._ranking:
            return self._of(first, second.tightened(digest))
        return self._of(first.tightened(digest), second)

    def loosened(self, digests: Sequence[bytes]) -> Criterion:
        first = self._parts[0].loosened(digests)
        return self._of(first, self._parts[1].loosened([d for d in digests if first.holds(d)]))
