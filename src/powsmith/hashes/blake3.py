"""BLAKE3, unkeyed (O'Connor, Aumasson, Neves and Wilcox-O'Hearn, 2020)."""

from collections.abc import Sequence

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, u32
from powsmith.hashes.blake2b import COLUMNS_THEN_DIAGONALS
from powsmith.hashes.constants import prime_roots

BLOCK, CHUNK = 64, 1024
IV = prime_roots(8, degree=2, bits=32)
CHUNK_START, CHUNK_END, PARENT, ROOT = 1, 2, 4, 8
PERMUTATION = (2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)


def g(a: Word, b: Word, c: Word, d: Word, x: Word, y: Word) -> tuple[Word, Word, Word, Word]:
    a = a + b + x
    d = (d ^ a).rotr(16)
    c = c + d
    b = (b ^ c).rotr(12)
    a = a + b + y
    d = (d ^ a).rotr(8)
    c = c + d
    b = (b ^ c).rotr(7)
    return a, b, c, d


def compress(
    h: Sequence[Word | int], m: Sequence[Word], chunk: Word | int, length: Word | int, flags: Word | int
) -> list[Word]:
    """Section 2.2: the chaining value after a block of `length` bytes. The counter's high word stays 0."""
    v = [u32(word) for word in (*h, *IV[:4], chunk, 0, length, flags)]
    for _ in range(7):
        for k, (a, b, c, d) in enumerate(COLUMNS_THEN_DIAGONALS):
            v[a], v[b], v[c], v[d] = g(v[a], v[b], v[c], v[d], m[2 * k], m[2 * k + 1])
        m = [m[k] for k in PERMUTATION]
    return [v[k] ^ v[k + 8] for k in range(8)]


def _chunk(message: Bytes, number: int, root: int) -> list[Word]:
    """Section 2.4."""
    h, blocks = [u32(word) for word in IV], message.blocks(BLOCK) or [message]
    for block in blocks:
        flags = (CHUNK_START if block is blocks[0] else 0) | (CHUNK_END | root if block is blocks[-1] else 0)
        h = compress(h, (block + bytes(BLOCK - len(block))).words(32, "little"), number, len(block), flags)
    return h


def _tree(chunks: Sequence[Bytes], first: int, root: int = 0) -> list[Word]:
    """Sections 2.1 and 2.5. The left subtree has the largest power of two of chunks that leaves some over."""
    if len(chunks) == 1:
        return _chunk(chunks[0], first, root)
    left = 1 << (len(chunks) - 1).bit_length() - 1
    children = _tree(chunks[:left], first) + _tree(chunks[left:], first + left)
    return compress(IV, children, 0, BLOCK, PARENT | root)


def blake3(message: Bytes) -> Bytes:
    """The usual 32 bytes. A shorter digest is their beginning."""
    return Bytes.of(_tree(message.blocks(CHUNK) or [message], 0, ROOT), "little")
