"""Keccak-512 as submitted to the SHA-3 competition: FIPS 202's permutation, with padding that starts 01."""

from functools import reduce
from operator import xor

from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, lookup, u64

RATE = 72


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
    a = [
        b[x + y] ^ (~b[(x + 1) % 5 + y] & b[(x + 2) % 5 + y]) for y in range(0, 25, 5) for x in range(5)
    ]  # chi
    return [a[0] ^ lookup(ROUND_CONSTANTS, number, bits=64), *a[1:]]  # iota


def keccak512(message: Bytes) -> Bytes:
    padding = bytearray(RATE - len(message) % RATE)
    padding[0] |= 0x01
    padding[-1] |= 0x80
    state = [u64(0)] * 25
    for block in (message + bytes(padding)).blocks(RATE):
        words = (block + bytes(200 - RATE)).words(64, "little")
        state = repeat(24, one_round, [lane ^ word for lane, word in zip(state, words, strict=True)])
    return Bytes.of(state[:8], "little")
