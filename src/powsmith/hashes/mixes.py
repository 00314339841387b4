"""The Salsa20/8 and ChaCha20/8 cores: sixteen words, eight rounds, the input added at the end."""

from collections.abc import Callable, Sequence

from powsmith.compiler.words import Word
from powsmith.hashes.blake2b import COLUMNS_THEN_DIAGONALS

Quarter = Callable[[Word, Word, Word, Word], tuple[Word, Word, Word, Word]]
_COLUMNS_THEN_ROWS = (
    *((0, 4, 8, 12), (5, 9, 13, 1), (10, 14, 2, 6), (15, 3, 7, 11)),
    *((0, 1, 2, 3), (5, 6, 7, 4), (10, 11, 8, 9), (15, 12, 13, 14)),
)


def _core(block: Sequence[Word], quarter: Quarter, double_round: Sequence[tuple[int, ...]]) -> list[Word]:
    x = list(block)
    for a, b, c, d in [*double_round] * 4:
        x[a], x[b], x[c], x[d] = quarter(x[a], x[b], x[c], x[d])
    return [mixed + word for mixed, word in zip(x, block, strict=True)]


def _salsa_quarter(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    b ^= (a + d).rotl(7)
    c ^= (b + a).rotl(9)
    d ^= (c + b).rotl(13)
    a ^= (d + c).rotl(18)
    return a, b, c, d


def _chacha_quarter(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    for first, second in ((16, 12), (8, 7)):
        a += b
        d = (d ^ a).rotl(first)
        c += d
        b = (b ^ c).rotl(second)
    return a, b, c, d


def salsa8(block: Sequence[Word]) -> list[Word]:
    """RFC 7914, section 3."""
    return _core(block, _salsa_quarter, _COLUMNS_THEN_ROWS)


def chacha8(block: Sequence[Word]) -> list[Word]:
    """RFC 8439, section 2.3, with eight rounds and the whole state as input."""
    return _core(block, _chacha_quarter, COLUMNS_THEN_DIAGONALS)
