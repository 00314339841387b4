"""CREATE3: a factory makes a fixed proxy by CREATE2, and the contract is the first that the proxy creates.

Some factories use the salt as it is. Others use a hash of the caller and the salt.
"""

from powsmith.compiler.message import Bytes
from powsmith.hashes.keccak import keccak256
from powsmith.puzzles import create2
from powsmith.puzzles.base import Attempt, Job
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import Place, keccak, salt_puzzle

PROXY = bytes.fromhex("67363d3d37363d34f03d5260086018f3")
PLACE = create2.PLACE
PLACE_AFTER_CALLER = Place(20)


def traced(factory: Bytes, salt: Bytes) -> Bytes:
    """CREATE hashes the RLP list of the creator and its nonce, which for a new contract is 1."""
    proxy = create2.traced(factory, salt, Bytes(keccak(PROXY)))
    return keccak256(b"\xd6\x94" + proxy + b"\x01")[12:]


def _hash(attempt: Attempt) -> Bytes:
    return traced(attempt.data[:20], PLACE.traced(attempt.data[20:], attempt))


def _hash_with_caller(attempt: Attempt) -> Bytes:
    factory, caller, stem = attempt.data[:20], attempt.data[20:40], attempt.data[40:]
    return traced(factory, keccak256(caller + PLACE_AFTER_CALLER.traced(stem, attempt)))


PUZZLE = salt_puzzle("create3", _hash, 52)
WITH_CALLER = salt_puzzle("create3", _hash_with_caller, 72)


def address(factory: bytes, salt: bytes, hashed_caller: bytes = b"") -> bytes:
    used = keccak(hashed_caller + salt) if hashed_caller else salt
    return keccak(b"\xd6\x94" + create2.address(factory, used, keccak(PROXY)) + b"\x01")[12:]


def place(hashed_caller: bytes) -> Place:
    return PLACE_AFTER_CALLER if hashed_caller else PLACE


def job(factory: bytes, stem: bytes, target: int | Condition, hashed_caller: bytes = b"") -> Job:
    def check(_: int, nonce: int) -> bytes:
        return address(factory, place(hashed_caller).salt(stem, nonce), hashed_caller)

    return Job(WITH_CALLER if hashed_caller else PUZZLE, factory + hashed_caller + stem, target, check)
