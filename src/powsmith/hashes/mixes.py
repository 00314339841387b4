"""The Salsa20/8 and ChaCha20/8 cores: sixteen words, eight rounds, the input added at the end.

A round is four quarter rounds on the columns of a square, whose quads are then turned to make new columns.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.compiler.team import turn
from powsmith.compiler.words import Word

Quad = Sequence[Word]  # Four words across the square.
Square = tuple[Quad, Quad, Quad, Quad]


class Mix(NamedTuple):
    # Which word stands at each place of the square, from left to right and down. Word 0 is first.
    layout: tuple[int, ...]
    quarter: Callable[[Word, Word, Word, Word], tuple[Word, Word, Word, Word]]
    turns: tuple[Callable[..., Square], Callable[..., Square]]  # After odd rounds, and after even ones.

    def __call__(self, square: Sequence[Word]) -> list[Word]:
        """The core, on words that stand as in `layout`."""
        size = len(square) // 4
        quads = tuple(square[start : start + size] for start in range(0, len(square), size))
        for turn_quads in self.turns * 4:
            quads = turn_quads(*zip(*map(self.quarter, *quads), strict=True))
        return [mixed + word for mixed, word in zip((w for quad in quads for w in quad), square, strict=True)]


def _salsa_quarter(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    b ^= (a + d).rotl(7)
    c ^= (b + a).rotl(9)
    d ^= (c + b).rotl(13)
    a ^= (d + c).rotl(18)
    return a, b, c, d


def _transpose(a: Quad, b: Quad, c: Quad, d: Quad) -> Square:
    return a, turn(d, 1), turn(c, 2), turn(b, 3)


def _chacha_quarter(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    for first, second in ((16, 12), (8, 7)):
        a += b
        d = (d ^ a).rotl(first)
        c += d
        b = (b ^ c).rotl(second)
    return a, b, c, d


# Quad b is finished last and needed first, so the others turn around it.
def _to_diagonals(a: Quad, b: Quad, c: Quad, d: Quad) -> Square:
    return turn(a, 3), b, turn(c, 1), turn(d, 2)


def _to_columns(a: Quad, b: Quad, c: Quad, d: Quad) -> Square:
    return turn(a, 1), b, turn(c, 3), turn(d, 2)


# RFC 7914, section 3.
SALSA8 = Mix((0, 5, 10, 15, 4, 9, 14, 3, 8, 13, 2, 7, 12, 1, 6, 11), _salsa_quarter, (_transpose, _transpose))
# RFC 8439, section 2.3, with eight rounds and the whole state as input.
CHACHA8 = Mix(tuple(range(16)), _chacha_quarter, (_to_diagonals, _to_columns))
