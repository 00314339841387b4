"""Bitcoin's proof of work: SHA-256 twice over an 80-byte header."""

import hashlib

from powsmith.compiler.loops import repeat
from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, select
from powsmith.hashes.sha256 import sha256
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.header import attempted


def _fixed_version(attempt: Attempt) -> Bytes:
    return sha256(sha256(attempt.data + Bytes.of([attempt.nonce], "little")))


def _rolled_version(attempt: Attempt) -> Bytes:
    """The version is in the first block, so all rows share the second block's schedule (BIP 320)."""

    def deposit_bit(_: Word, state: list[Word]) -> list[Word]:
        version, mask, row = state
        lowest = mask & (0 - mask)
        return [version | select(row & 1 != 0, lowest, 0), mask ^ lowest, row >> 1]

    version, mask = (attempt.data[:4] + attempt.data[76:]).words(32, "little")
    version = repeat(32, deposit_bit, [version & ~mask, mask, attempt.row])[0]
    return sha256(
        sha256(Bytes.of([version], "little") + attempt.data[4:76] + Bytes.of([attempt.nonce], "little"))
    )


PUZZLE = Puzzle("sha256d", _fixed_version, data_size=76, order="little")
ROLLING = Puzzle("sha256d+roll", _rolled_version, data_size=80, order="little")


def digest(message: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(message).digest()).digest()


def job(header: bytes, target: int, version_mask: int = 0) -> Job:
    if len(header) != 80:
        raise ValueError(f"a sha256d header is 80 bytes, not {len(header)}")
    if not 0 <= version_mask < 1 << 32:
        raise ValueError(f"a version mask has 32 bits, unlike {version_mask:#x}")
    return Job(
        ROLLING if version_mask else PUZZLE,
        header[:76] + version_mask.to_bytes(4, "little"),
        target,
        lambda row, nonce: digest(attempted(header, row, nonce, version_mask)),
        rows=1 << version_mask.bit_count(),
    )
