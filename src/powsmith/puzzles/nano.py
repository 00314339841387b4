"""Nano work: BLAKE2b of the work and the root, eight bytes long, must reach a threshold."""

import hashlib

from powsmith.compiler.message import Bytes
from powsmith.hashes.blake2b import blake2b
from powsmith.puzzles.base import Attempt, Job, Puzzle


def _hash(attempt: Attempt) -> Bytes:
    return blake2b(Bytes.of([attempt.nonce], "little") + attempt.data, size=8)


PUZZLE = Puzzle("nano", _hash, data_size=32, digest_size=8, nonces=1 << 64, order="little", higher_wins=True)


def digest(message: bytes) -> bytes:
    return hashlib.blake2b(message, digest_size=8).digest()


def _work_digest(root: bytes, work: int) -> bytes:
    return digest(work.to_bytes(8, "little") + root)


def value(root: bytes, work: int) -> int:
    return int.from_bytes(_work_digest(root, work), "little")


def job(root: bytes, threshold: int) -> Job:
    if len(root) != 32:
        raise ValueError(f"a root is 32 bytes, not {len(root)}")
    made = Job(PUZZLE, root, threshold, lambda _, work: _work_digest(root, work))
    made.quick_check = True
    return made
