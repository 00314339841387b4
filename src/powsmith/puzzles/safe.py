"""Safe's proxy factory: CREATE2, with a hash of the initializer's hash and `saltNonce` as the salt.

`createChainSpecificProxyWithNonce` adds the chain's id to that hash, as a third word.
"""

from functools import cache

from powsmith.compiler.message import Bytes
from powsmith.hashes.keccak import keccak256
from powsmith.puzzles import create2
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import Place, keccak, salt_puzzle

PLACE = Place(32)


def _hash(attempt: Attempt) -> Bytes:
    factory, code_hash, initializer_hash = attempt.data[:20], attempt.data[20:52], attempt.data[52:84]
    stem, chain = attempt.data[84:116], attempt.data[116:]
    salt = keccak256(initializer_hash + PLACE.traced(stem, attempt) + chain)
    return create2.traced(factory, salt, code_hash)


@cache
def _puzzle(data_size: int) -> Puzzle:
    return salt_puzzle("safe", _hash, data_size)


def address(factory: bytes, code_hash: bytes, initializer_hash: bytes, salt: bytes, chain: bytes) -> bytes:
    return create2.address(factory, keccak(initializer_hash + salt + chain), code_hash)


def job(
    factory: bytes,
    code_hash: bytes,
    initializer_hash: bytes,
    stem: bytes,
    chain: bytes,
    target: int | Condition,
) -> Job:
    def check(_: int, nonce: int) -> bytes:
        return address(factory, code_hash, initializer_hash, PLACE.salt(stem, nonce), chain)

    data = factory + code_hash + initializer_hash + stem + chain
    return Job(_puzzle(len(data)), data, target, check)
