"""Tempo's virtual addresses (TIP-1022): to register, a master finds a salt that hashes to four zero bytes.

The digest here is the hash's first eight bytes: those four, and the master's id.
"""

from powsmith.compiler.message import Bytes
from powsmith.hashes.keccak import keccak256
from powsmith.puzzles.base import Attempt, Job
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import Place, keccak, salt_puzzle

PLACE = Place(20)


def _hash(attempt: Attempt) -> Bytes:
    return keccak256(attempt.data[:20] + PLACE.traced(attempt.data[20:], attempt))[:8]


PUZZLE = salt_puzzle("tempo", _hash, 52, size=8)


def digest(master: bytes, salt: bytes) -> bytes:
    return keccak(master + salt)[:8]


def job(master: bytes, stem: bytes, target: int | Condition) -> Job:
    return Job(PUZZLE, master + stem, target, lambda _, nonce: digest(master, PLACE.salt(stem, nonce)))
