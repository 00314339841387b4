"""Puzzles that only these tests know, each beside an oracle that uses none of our code."""

import hashlib
import random
import struct

from powsmith.api import Bytes, Job, Prefix, Puzzle, keccak256, lookup, u32, u64

_SOURCE = random.Random(16)
STONES = [_SOURCE.getrandbits(64) for _ in range(1024)]
DATA, TABLE = _SOURCE.randbytes(13), _SOURCE.randbytes(8 * 150)
ODD, WORD = 0x9E3779B97F4A7C15, 2**64 - 1


def _quarry(attempt):
    """Awkward on purpose: a large table, 64-bit products, rows with data, and sizes that fill no word."""
    a, b = (attempt.data + b"end").words(64, "little")
    [stone] = attempt.row_data.words(64, "big")
    x = (a ^ stone) * ODD + u64(attempt.row) + attempt.nonce
    for turn in 16, 63, 29:
        x = (x * ODD).rotr(turn) + b ^ lookup(STONES, u32(x) % 1024, bits=64)
    return Bytes.of([x, x * x + a], "big")[:11]


def quarry(row, nonce):
    a, b = struct.unpack("<2Q", DATA + b"end")
    x = (a ^ int.from_bytes(TABLE[8 * row :][:8])) * ODD + row + nonce & WORD
    for turn in 16, 63, 29:
        product = x * ODD & WORD
        x = ((product >> turn | product << 64 - turn) + b & WORD) ^ STONES[x % 1024]
    return struct.pack(">2Q", x, x * x + a & WORD)[:11]


QUARRY = Puzzle(
    "quarry",
    _quarry,
    data_size=13,
    digest_size=11,
    nonces=2**64,
    order="little",
    higher_wins=True,
    row_size=8,
)
QUARRY_JOB = Job(QUARRY, DATA, 0, rows=150, table=TABLE)

# Only logic and rotations, as in a search for a salt.
SPONGE = Puzzle(
    "sponge",
    lambda attempt: keccak256(attempt.data + Bytes.of([attempt.nonce], "big")),
    data_size=13,
    nonces=2**64,
)

BEFORE, AFTER = b"a challenge that runs to the end of the first block, 58 B:", b":end"
CHALLENGE = Prefix(BEFORE, AFTER)


def challenge(number):
    return hashlib.sha256(b"%s%d%s" % (BEFORE, number, AFTER)).digest()


# Its data say how far into the table it reads.
RECKLESS = Puzzle(
    "<b>reckless</b>",
    lambda attempt: Bytes.of([lookup([5, 6, 7], attempt.data.words(32, "big")[0]) * attempt.nonce], "big"),
    data_size=4,
    digest_size=4,
    nonces=1000,
)
