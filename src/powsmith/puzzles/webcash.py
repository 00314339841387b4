"""Webcash mining: one SHA-256 of base64 text that ends in six digits of a nonce and a closing brace.

Three characters encode to four, so the tail is two words from a table. Each row is another prefix, and
all rows share the tail's schedule. Devices get midstates: the secrets in a prefix stay on the host.
"""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache

from powsmith.compiler.kernel import DATA, DATA_END, given
from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, lookup, u32
from powsmith.hashes.sha256 import BLOCK, IV, compress, midstate_of, sha256
from powsmith.puzzles.base import Attempt, Job, Puzzle, Solution

NONCES = 10**6
FRACTIONS = 10**9


@cache
def _encoded_triples() -> list[int]:
    return [int.from_bytes(b64encode(b"%03d" % number)) for number in range(1000)]


def _encoded(number: Word, triples: int) -> Bytes:
    parts = [number // 1000**power % 1000 for power in reversed(range(triples))]
    return Bytes.of([lookup(_encoded_triples(), part) for part in parts], "big")


def _finish(attempt: Attempt, midstate: Bytes, length: Bytes, rest: Bytes) -> Bytes:
    [absorbed] = length.words(32, "big")
    return sha256(rest + _encoded(attempt.nonce, 2) + b64encode(b"}"), midstate.words(32, "big"), absorbed)


def _equal_prefixes(attempt: Attempt) -> Bytes:
    return _finish(attempt, attempt.row_data, attempt.data, Bytes())


def _unequal_prefixes(attempt: Attempt) -> Bytes:
    """The length is part of the schedule, so these share nothing."""
    return _finish(attempt, attempt.row_data[:32], attempt.row_data[32:], Bytes())


def _stamped(attempt: Attempt) -> Bytes:
    """The device writes the row into the prefix's last block itself, so the host does nothing per prefix."""
    block = attempt.data[36:]
    return _finish(
        attempt, attempt.data[:32], attempt.data[32:36], block[:32] + _encoded(attempt.row, 3) + block[44:]
    )


def _whole(attempt: Attempt) -> Bytes:
    """The data are one prefix as it is, for an export, which has no host to make a midstate."""

    def absorb(block: Word, state: list[Word]) -> list[Word]:
        return compress(state, attempt.data_at(block * (BLOCK // 4), BLOCK).words(32, "big"), rolled=True)

    size = (given(DATA_END) - given(DATA)) * 4
    midstate = repeat(size // BLOCK, absorb, [u32(word) for word in IV])
    return _finish(attempt, Bytes.of(midstate, "big"), Bytes.of([size], "big"), Bytes())


WHOLE = Puzzle("webcash", _whole, data_size=0, nonces=NONCES)
PREFIXES = Puzzle("webcash", _equal_prefixes, data_size=4, row_size=32, nonces=NONCES)
MIXED_PREFIXES = Puzzle("webcash", _unequal_prefixes, data_size=0, row_size=36, nonces=NONCES)
STAMPED = Puzzle("webcash", _stamped, data_size=36 + BLOCK, nonces=NONCES)


def digest(message: bytes) -> bytes:
    return hashlib.sha256(message).digest()


def _tail(nonce: int) -> bytes:
    return b64encode(b"%06d}" % nonce)


def job(prefixes: Sequence[bytes], target: int) -> Job:
    """Row k is `prefixes[k]`, base64 text of whole blocks."""
    if not prefixes:
        raise ValueError("a Webcash job needs at least one prefix")
    for prefix in prefixes:
        if len(prefix) % BLOCK:
            raise ValueError(f"a Webcash prefix is whole blocks of {BLOCK} bytes, not {len(prefix)} bytes")
    lengths = [len(prefix).to_bytes(4) for prefix in prefixes]
    equal = len(set(lengths)) == 1
    table = b"".join(midstate_of(p) + (b"" if equal else n) for p, n in zip(prefixes, lengths, strict=True))
    return Job(
        PREFIXES if equal else MIXED_PREFIXES,
        lengths[0],
        target,
        lambda row, nonce: digest(prefixes[row] + _tail(nonce)),
        rows=len(prefixes),
        table=table,
    )


def _prefix(opening: bytes, timestamp: int, row: int) -> bytes:
    """The nonce's leading 1 keeps its six digits from starting with a zero, which JSON forbids."""
    last = b'"timestamp":%11d.%09d, "nonce":    1' % (timestamp, row)
    return b64encode(opening + b" " * (-len(opening) % 48) + last)


def stamped(opening: bytes, timestamp: int, bits: int) -> Job:
    """`opening` is the JSON up to the comma before "timestamp". Each row is a fraction of that second."""
    if not 0 <= bits <= 256 or not 0 <= timestamp < 10**11:
        raise ValueError(f"no Webcash job has difficulty {bits} (0 to 256 bits) and timestamp {timestamp}")
    prefix = _prefix(opening, timestamp, 0)
    return Job(
        STAMPED,
        midstate_of(prefix[:-BLOCK]) + (len(prefix) - BLOCK).to_bytes(4) + prefix[-BLOCK:],
        (1 << 256 - bits) - 1,
        lambda row, nonce: digest(_prefix(opening, timestamp, row) + _tail(nonce)),
        rows=FRACTIONS,
    )


def preimage(opening: bytes, timestamp: int, solution: Solution) -> bytes:
    return _prefix(opening, timestamp, solution.row) + _tail(solution.nonce)
