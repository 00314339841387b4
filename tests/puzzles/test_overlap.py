"""Conditions that are joined by `&` have the chance that counting gives, and a contradiction is refused."""

import operator
import random
from functools import reduce

import pytest

from powsmith.api import AtLeast, AtMost, Bytes, Job, Mask, Puzzle, Ranges, StartsWith, ZeroBytes

SIZE, FEW = 4, 1024


def puzzle(order):
    return Puzzle("plain", lambda a: Bytes.of([a.nonce], order), data_size=0, digest_size=SIZE, order=order)


def random_part(chance, order):
    """A condition, and the same as a test of a number."""
    mask = chance.getrandbits(12) & chance.getrandbits(12)
    value, bound = mask & chance.getrandbits(10), chance.randrange(FEW)
    ranges = [sorted(chance.sample(range(FEW), 2)) for _ in range(chance.randint(1, 4))]
    return chance.choice(
        [
            (AtMost(bound), lambda x: x <= bound),
            (AtLeast(bound), lambda x: x >= bound),
            (Ranges(ranges), lambda x: any(low <= x <= high for low, high in ranges)),
            (Mask(mask.to_bytes(SIZE, order), value.to_bytes(SIZE, order)), lambda x: x & mask == value),
        ]
    )


@pytest.mark.parametrize("order", ["big", "little"])
def test_the_chance_is_what_counting_gives(order):
    chance, refused = random.Random(order), 0
    for _ in range(200):
        parts = [random_part(chance, order) for _ in range(chance.randint(1, 3))]
        condition = reduce(operator.and_, (condition for condition, _ in parts)) & AtMost(FEW - 1)
        if count := sum(all(holds(x) for _, holds in parts) for x in range(FEW)):
            assert Job(puzzle(order), b"", condition).expected == pytest.approx(2**32 / count)
        else:
            refused += 1
            with pytest.raises(ValueError, match="contradict"):
                Job(puzzle(order), b"", condition)
    assert refused


def test_a_condition_that_another_implies_costs_nothing():
    def expected(condition):
        return Job(puzzle("big"), b"", condition).expected

    assert expected(StartsWith("ab") & StartsWith("abc")) == 16**3
    assert expected(StartsWith("f") & AtLeast(2**31)) == 16
    assert expected(ZeroBytes(4) & AtLeast(0)) == 2**32
