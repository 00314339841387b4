"""CreateX: CREATE2 or CREATE3, with a hash of a guard and the salt in the salt's place.

The guard is up to two words: the caller if the salt starts with it, and the chain's id if the salt's byte
20 is 1.
"""

from functools import cache

from powsmith.compiler.message import Bytes
from powsmith.hashes.keccak import keccak256
from powsmith.puzzles import create2, create3
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import WORD, Place, keccak, salt_puzzle

FACTORY = bytes.fromhex("ba5Ed099633D3B313e4D5F7bdc1305d3c28ba5Ed")
PLACE = Place(0)


@cache
def _puzzle(guard_size: int, with_code: bool) -> Puzzle:
    def hash(attempt: Attempt) -> Bytes:
        guard, rest = attempt.data[:guard_size], attempt.data[guard_size:]
        guarded = keccak256(guard + PLACE.traced(rest[:WORD], attempt))
        if with_code:
            return create2.traced(Bytes(FACTORY), guarded, rest[WORD:])
        return create3.traced(Bytes(FACTORY), guarded)

    return salt_puzzle("createx", hash, guard_size + (2 * WORD if with_code else WORD))


def address(guard: bytes, salt: bytes, code_hash: bytes = b"") -> bytes:
    """By CREATE2 if there is a code hash, else by CREATE3."""
    guarded = keccak(guard + salt)
    return create2.address(FACTORY, guarded, code_hash) if code_hash else create3.address(FACTORY, guarded)


def job(guard: bytes, stem: bytes, target: int | Condition, code_hash: bytes = b"") -> Job:
    def check(_: int, nonce: int) -> bytes:
        return address(guard, PLACE.salt(stem, nonce), code_hash)

    return Job(_puzzle(len(guard), bool(code_hash)), guard + stem + code_hash, target, check)
