"""The order in which a range of nonces is searched."""

import math
from collections.abc import Iterator
from functools import partial

from powsmith.puzzles.odds import STRETCHES, SURE, balanced
from powsmith.puzzles.prefix.counter import Counter, Growing, numbers_of, overlap
from powsmith.puzzles.prefix.layout import BRIEF_DIGITS, Chained
from powsmith.puzzles.prefix.raw import Raw

CPU_START, GPU_START = 1 << 14, 1 << 21  # Hashes that take about as long as it does to start a search.


def counters(
    layout: Chained | Raw, nonces: range, expected: float, ascending: bool
) -> Iterator[tuple[Counter, Growing | None]]:
    """One for each length of decimal. Unless they must ascend, the quickest that is ample leads."""
    sizes = list(range(len(str(nonces[0])), len(str(nonces[-1])) + 1))
    if not ascending and _count(nonces) > 10**BRIEF_DIGITS:
        counts = {size: _count(overlap(nonces, numbers_of("decimal", size))) for size in sizes}
        enough = min(SURE * expected, max(counts.values()) / 10)
        quickest = min((size for size in sizes if counts[size] >= enough), key=partial(_cost, layout))
        sizes.remove(quickest)
        yield Counter.quickest(quickest, layout.beyond(quickest)), None
    for size in sizes:
        growing = layout.growing(size)
        yield growing.counter(size) if growing else Counter.ascending(size), growing


def _cost(layout: Chained | Raw, size: int) -> tuple[int, bool, int]:
    """The blocks in the inner loop. Of sizes with equally few, one that splits at a block's end is best, and
    then the longest, which serves any difficulty with the same kernel."""
    beyond = layout.beyond(size)
    low = Counter.quickest(size, beyond).low
    hoisted = 1 if beyond >= low else 0
    return layout.blocks(size) - hoisted, beyond != low, -size


def _count(numbers: range) -> int:
    """`len` stops at 2^63."""
    return numbers.stop - numbers.start


def stretches(numbers: range, expected: float, start_cost: int) -> Iterator[range]:
    """Short enough to be searched whole. They are cut at hundreds, where an ascending counter's rows end."""
    expected = min(expected, 1 << 64)
    worth_a_start = min(balanced(start_cost, expected), SURE * expected)
    length = 100 * math.ceil(max(worth_a_start, expected / STRETCHES) / 100)
    for start in range(numbers.start - numbers.start % 100, numbers.stop, length):
        yield overlap(numbers, range(start, start + length))
