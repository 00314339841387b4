"""A puzzle that no other test knows, with all that a hash may use, and the same in plain integers.

It is short, since each export compiles it some twenty times.
"""

import hashlib

from powsmith.api import Bytes, Job, Puzzle, halves, join, lookup, u64

BOX = [int.from_bytes(hashlib.md5(bytes([k])).digest()[:4]) for k in range(64)]
SIZE, ODD, ALL = 13, 0x9E3779B1, (1 << 64) - 1


def _hash(attempt):
    a, b = (attempt.data + bytes(5)).words(64, "big")
    a, b = a ^ attempt.nonce, b + attempt.row_data.words(64, "little")[0] + u64(attempt.row)
    for turn in 7, 16, 33, 63, 24:
        low, high = halves(a + b)
        a = join(high + low * ODD, low ^ lookup(BOX, high % 64))
        b = (b ^ a).rotr(turn)
    return Bytes.of([a, b], "big")[:SIZE]


def digest(data, row_data, row, nonce):
    a, b = int.from_bytes(data[:8]), int.from_bytes(data[8:] + bytes(5))
    a, b = a ^ nonce, b + int.from_bytes(row_data, "little") + row & ALL
    for turn in 7, 16, 33, 63, 24:
        high, low = divmod(a + b & ALL, 1 << 32)
        a = (high + low * ODD) % (1 << 32) | (low ^ BOX[high % 64]) << 32
        b = ((b ^ a) >> turn | (b ^ a) << 64 - turn) & ALL
    return (a.to_bytes(8) + b.to_bytes(8))[:SIZE]


LANTERN = Puzzle(
    "Lantern 2", _hash, data_size=11, digest_size=SIZE, nonces=1 << 64, order="little", row_size=8
)
TABLED = Job(LANTERN, bytes(11), 0, rows=3, table=bytes(range(24)))


def _wander(attempt):
    """The data's first word says which of their words to mix in."""
    [place] = attempt.data.words(32, "little")
    [word] = attempt.data_at(place, 4).words(32, "little")
    return Bytes.of([(attempt.nonce + word) * ODD], "big")


WANDERER = Puzzle("wanderer", _wander, data_size=4, digest_size=4, nonces=1000, higher_wins=True)
