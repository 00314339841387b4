"""Cutting slices loses nothing and repeats nothing, whatever is wished for."""

import random
from itertools import product

from powsmith.engine.areas import Area, Wish, cut


def attempts(area):
    return product(range(area.row, area.row + area.rows), range(area.nonce, area.nonce + area.nonces))


def slices(area, wish):
    todo = [area]
    while todo:
        taken, rest = cut(todo.pop(), wish)
        todo += reversed(rest)
        yield taken


def test_the_slices_are_the_area():
    for seed in range(300):
        chance = random.Random(seed)
        area = Area(
            chance.randrange(9), chance.randint(1, 40), 2**32 - chance.randrange(99), chance.randint(1, 150)
        )
        wish = Wish(
            *(2 ** chance.uniform(-1, 14) for _ in range(2)), *(chance.randint(1, 70) for _ in range(4))
        )
        cuts = list(slices(area, wish))
        assert sorted(attempt for piece in cuts for attempt in attempts(piece)) == list(attempts(area)), seed
        for piece in cuts:
            assert piece.rows <= wish.most_rows, seed
            assert piece.nonces <= min(wish.most_nonces, 2**32 - piece.nonce % 2**32), seed


def test_a_slow_hash_gets_fewer_rows_and_then_fewer_lanes():
    for hashes, most in (300, 600), (5, 40):
        wish = Wish(hashes, 1e9, lanes=100, least_nonces=1, most_nonces=2**31, most_rows=64)
        assert max(piece.size for piece in slices(Area(5, 70, 9, 250), wish)) <= most
