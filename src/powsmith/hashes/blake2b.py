"""BLAKE2b, unkeyed (RFC 7693)."""

from collections.abc import Sequence

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, u64
from powsmith.errors import PuzzleError
from powsmith.hashes.constants import prime_roots

BLOCK = 128
IV = prime_roots(8, degree=2, bits=64)
SIGMA = (
    (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
    (14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3),
    (11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4),
    (7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8),
    (9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13),
    (2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9),
    (12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11),
    (13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10),
    (6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5),
    (10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0),
)
COLUMNS_THEN_DIAGONALS = (
    *((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)),
    *((0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)),
)


def g(a: Word, b: Word, c: Word, d: Word, x: Word, y: Word) -> tuple[Word, Word, Word, Word]:
    """Section 3.1."""
    for word, first, second in ((x, 32, 24), (y, 16, 63)):
        a = a + b + word
        d = (d ^ a).rotr(first)
        c = c + d
        b = (b ^ c).rotr(second)
    return a, b, c, d


def compress(h: Sequence[Word], m: Sequence[Word], length: Word, last: Word | bool) -> list[Word]:
    """Section 3.2. `length` counts the bytes so far, this block's included. `last` may be a word, 0 or 1."""
    v = [*h, *map(u64, IV)]
    v[12] ^= length
    v[14] ^= -u64(last)
    for sigma in (*SIGMA, *SIGMA[:2]):
        for k, (a, b, c, d) in enumerate(COLUMNS_THEN_DIAGONALS):
            v[a], v[b], v[c], v[d] = g(v[a], v[b], v[c], v[d], m[sigma[2 * k]], m[sigma[2 * k + 1]])
    return [h[k] ^ v[k] ^ v[k + 8] for k in range(8)]


def initial_state(size: int) -> list[Word]:
    return [u64(IV[0] ^ 0x01010000 ^ size), *map(u64, IV[1:])]


def blake2b(
    message: Bytes, size: int = 64, midstate: Sequence[Word] | None = None, absorbed: Word | int = 0
) -> Bytes:
    """Section 3.3. To go on from a `midstate`, give the number of bytes that it has `absorbed`."""
    if not 1 <= size <= 64:
        raise PuzzleError(f"BLAKE2b's size is 1 to 64 bytes, not {size}")
    h, length = midstate or initial_state(size), u64(absorbed)
    blocks = message.blocks(BLOCK) or [message]
    for block in blocks:
        length += len(block)
        h = compress(h, (block + bytes(BLOCK - len(block))).words(64, "little"), length, block is blocks[-1])
    return Bytes.of(h, "little")[:size]
