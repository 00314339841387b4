"""CREATE2 (EIP-1014): the address is the end of a hash of the deployer, the salt and the code's hash."""

from powsmith.compiler.message import Bytes
from powsmith.hashes.keccak import keccak256
from powsmith.puzzles.base import Attempt, Job
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import Place, keccak, salt_puzzle

PLACE = Place(21)


def traced(deployer: Bytes, salt: Bytes, code_hash: Bytes) -> Bytes:
    return keccak256(b"\xff" + deployer + salt + code_hash)[12:]


def _hash(attempt: Attempt) -> Bytes:
    deployer, stem, code_hash = attempt.data[:20], attempt.data[20:52], attempt.data[52:]
    return traced(deployer, PLACE.traced(stem, attempt), code_hash)


PUZZLE = salt_puzzle("create2", _hash, 84)


def address(deployer: bytes, salt: bytes, code_hash: bytes) -> bytes:
    return keccak(b"\xff" + deployer + salt + code_hash)[12:]


def job(deployer: bytes, stem: bytes, code_hash: bytes, target: int | Condition) -> Job:
    def check(_: int, nonce: int) -> bytes:
        return address(deployer, PLACE.salt(stem, nonce), code_hash)

    return Job(PUZZLE, deployer + stem + code_hash, target, check)
