"""SHA-256 (FIPS 180-4)."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, reduce

from powsmith.compiler import choices
from powsmith.compiler.interpreter import on_ints
from powsmith.compiler.loops import repeat, rounds
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, lookup, u32, u64
from powsmith.hashes import sha256_x86
from powsmith.hashes.constants import prime_roots
from powsmith.hashes.sha256_rounds import K, next_word, one_round

BLOCK = 64
IV = prime_roots(8, degree=2, bits=32)


def compress(state: Sequence[Word], block: Sequence[Word], rolled: bool = False) -> list[Word]:
    """Section 6.2.2. A `rolled` one is half the code, for kernels that hold many and spend little in them."""
    if choices.available("sha") and not rolled:
        return sha256_x86.compress(state, block)

    w = list(block)

    def constant_and_word(t: int) -> Word:
        while len(w) <= t:
            w.append(next_word(w))
        return w[t] + K[t]

    def later_round(t: Word, carried: list[Word]) -> list[Word]:
        working, w = carried[:8], carried[8:]  # The last sixteen words of the schedule.
        word = next_word(w)
        return [*one_round(working, lookup(K, t + 16) + word), *w[1:], word]

    if rolled:
        working = reduce(one_round, map(constant_and_word, range(16)), list(state))
        working = repeat(48, later_round, [*working, *block], unroll=16)[:8]
    else:
        working = rounds(64, lambda word, s: one_round(s, word), state, range(16, 56), feed=constant_and_word)
    return [old + new for old, new in zip(state, working, strict=True)]


def padding(size: int, absorbed: Word | int = 0) -> Bytes:
    """Section 5.1.1: what follows a message of `size` bytes, which came after whole `absorbed` blocks."""
    return b"\x80" + bytes(-(size + 9) % BLOCK) + Bytes.of([(u64(absorbed) + size) << 3], "big")


def sha256(
    message: Bytes, midstate: Sequence[Word] | None = None, absorbed: Word | int = 0, rolled: bool = False
) -> Bytes:
    """To go on from a `midstate`, give the number of bytes that it has `absorbed`."""
    state = midstate or [u32(word) for word in IV]
    for block in (message + padding(len(message), absorbed)).blocks(BLOCK):
        state = compress(state, block.words(32, "big"), rolled)
    return Bytes.of(state, "big")


@cache
def _compress_ints() -> Callable[..., list[int]]:
    return on_ints(lambda words: compress(words[:8], words[8:]), 24, 32)


@lru_cache(maxsize=256)  # Prefixes that are searched together mostly start alike.
def _absorb(state: bytes, block: bytes) -> bytes:
    return struct.pack(">8I", *_compress_ints()(*struct.unpack(">24I", state + block)))


def midstate_of(blocks: bytes) -> bytes:
    """The state after whole blocks, as eight big-endian words. `hashlib` does not give it."""
    state = struct.pack(">8I", *IV)
    for start in range(0, len(blocks), BLOCK):
        state = _absorb(state, blocks[start : start + BLOCK])
    return state
