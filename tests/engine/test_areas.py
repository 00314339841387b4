"""Cutting slices loses nothing and repeats nothing, whatever is wished for."""

import random
from itertools import product

from powsmith.engine.areas import Area, cut
from powsmith.engine.programs import Capacity


def attempts(area):
    return product(range(area.row, area.row + area.rows), range(area.nonce, area.nonce + area.nonces))


def slices(area, *size):
    todo = [area]
    while todo:
        taken, rest = cut(todo.pop(), *size)
        todo += reversed(rest)
        yield taken


def test_the_slices_are_the_area():
    for seed in range(300):
        chance = random.Random(seed)
        area = Area(
            chance.randrange(9), chance.randint(1, 40), 2**32 - chance.randrange(99), chance.randint(1, 150)
        )
        capacity = Capacity(*(chance.randint(1, 70) for _ in range(3)))
        hashes, useful = (2 ** chance.uniform(-1, 14) for _ in range(2))
        cuts = list(slices(area, capacity, hashes, useful, chance.randint(1, 70)))
        assert sorted(attempt for piece in cuts for attempt in attempts(piece)) == list(attempts(area)), seed
        for piece in cuts:
            assert piece.rows <= capacity.rows, seed
            assert piece.nonces <= min(capacity.nonces, 2**32 - piece.nonce % 2**32), seed


def test_a_slow_hash_gets_fewer_rows_and_then_fewer_lanes():
    for hashes, most in (300, 600), (5, 40):
        cuts = slices(Area(5, 70, 9, 250), Capacity(lanes=100, rows=64, nonces=2**31), hashes, 1e9, 1)
        assert max(piece.size for piece in cuts) <= most
