"""SHA-1 (FIPS 180-4). It no longer resists collisions, but git and Hashcash still ask for it."""

from collections.abc import Sequence

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, u32
from powsmith.hashes.sha256 import BLOCK, padding

IV = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)
K = (0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6)  # Each serves twenty rounds.


def f(t: int, x: Word, y: Word, z: Word) -> Word:
    """Section 4.1.1: Ch, Parity, Maj and Parity again. Ch and Maj are in their short forms."""
    if t < 20:
        return z ^ (x & (y ^ z))
    if 40 <= t < 60:
        return y ^ ((x ^ y) & (y ^ z))
    return x ^ y ^ z


def schedule(block: Sequence[Word]) -> list[Word]:
    """Section 6.1.2, step 1, with each round's constant added."""
    w = list(block)
    for t in range(16, 80):
        w.append((w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16]).rotl(1))
    return [word + K[t // 20] for t, word in enumerate(w)]


def compress(state: Sequence[Word], scheduled: Sequence[Word]) -> list[Word]:
    """Section 6.1.2, steps 2 to 4."""
    a, b, c, d, e = state
    for t, constant_and_word in enumerate(scheduled):
        a, b, c, d, e = constant_and_word + e + f(t, b, c, d) + a.rotl(5), a, b.rotl(30), c, d
    return [old + new for old, new in zip(state, (a, b, c, d, e), strict=True)]


def sha1(message: Bytes) -> Bytes:
    """Its blocks and its padding are those of SHA-256."""
    state = [u32(word) for word in IV]
    for block in (message + padding(len(message))).blocks(BLOCK):
        state = compress(state, schedule(block.words(32, "big")))
    return Bytes.of(state, "big")
