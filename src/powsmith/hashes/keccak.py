"""Keccak and SHA-3 (FIPS 202). They differ in the byte that starts the padding."""

from functools import reduce
from operator import xor

from powsmith.compiler.loops import repeat, rounds
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, lookup, u64
from powsmith.errors import PuzzleError

STATE = 200  # Bytes.


def _round_constants() -> list[int]:
    """Section 3.2.5: a shift register's output, placed at bits 2^j - 1."""
    constants, register = [0] * 24, 1
    for t in range(24 * 7):
        constants[t // 7] |= (register & 1) << (1 << t % 7) - 1
        register = register << 1 ^ (0x171 if register & 0x80 else 0)
    return constants


ROUND_CONSTANTS = _round_constants()


def one_round(number: Word, a: list[Word]) -> list[Word]:
    """Section 3.3. Lane (x, y) is `a[x + 5 * y]`."""
    c = [reduce(xor, a[x::5]) for x in range(5)]
    a = [a[k] ^ (c[(k - 1) % 5] ^ c[(k + 1) % 5].rotl(1)) for k in range(25)]  # theta
    b, x, y = list(a), 1, 0
    for t in range(24):  # rho and pi
        lane = a[x + 5 * y].rotl((t + 1) * (t + 2) // 2)
        x, y = y, (2 * x + 3 * y) % 5
        b[x + 5 * y] = lane
    planes = [b[start : start + 5] for start in range(0, 25, 5)]
    a = [p[x] ^ (~p[(x + 1) % 5] & p[(x + 2) % 5]) for p in planes for x in range(5)]  # chi
    return [a[0] ^ lookup(ROUND_CONSTANTS, number, bits=64), *a[1:]]  # iota


def permute(state: list[Word]) -> list[Word]:
    """The first and last rounds stand outside the loop, where constants fold and dead code drops."""
    return rounds(24, one_round, state, alike=range(1, 23), usual=2)


def pad(size: int, rate: int, padding: int) -> bytes:
    """Section 5.1: what follows a message of `size` bytes."""
    tail = bytearray(rate - size % rate)
    tail[0] |= padding
    tail[-1] |= 0x80
    return bytes(tail)


def keccak(message: Bytes, rate: int, padding: int, size: int, compact: bool = False) -> Bytes:
    """Section 4: the sponge, taking `rate` bytes at a time. `padding` is the byte that follows the message.

    A `compact` one has a single round of code, for kernels that hold many and spend little in them.
    """
    if rate % 8 or not 0 < size <= rate < STATE:
        raise PuzzleError(f"Keccak's rate is a multiple of 8 below {STATE}, and no less than its size")
    state = [u64(0)] * 25
    for block in (message + pad(len(message), rate, padding)).blocks(rate):
        words = (block + bytes(STATE - rate)).words(64, "little")
        state = [lane ^ word for lane, word in zip(state, words, strict=True)]
        state = repeat(24, one_round, state) if compact else permute(state)
    return Bytes.of(state, "little")[:size]


def keccak256(message: Bytes) -> Bytes:
    """Ethereum's hash."""
    return keccak(message, 136, 0x01, 32)


def keccak512(message: Bytes, compact: bool = False) -> Bytes:
    return keccak(message, 72, 0x01, 64, compact)


def sha3_256(message: Bytes) -> Bytes:
    """Section 6.1."""
    return keccak(message, 136, 0x06, 32)
