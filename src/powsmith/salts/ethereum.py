"""Contract addresses: for each scheme, the address of a salt, and the search for a salt."""

from collections.abc import Callable
from typing import NamedTuple, Unpack

from powsmith.puzzles import Job, Solution
from powsmith.puzzles import create2 as _create2
from powsmith.puzzles import create3 as _create3
from powsmith.puzzles import createx as _createx
from powsmith.puzzles import safe as _safe
from powsmith.puzzles.conditions import Condition
from powsmith.puzzles.evm import ADDRESS, WORD, Place, keccak
from powsmith.salts.code import Code, code_hash
from powsmith.salts.goal import Goal
from powsmith.salts.patterns import Pattern, read_pattern
from powsmith.salts.values import (
    LARGEST_WORD,
    Hex,
    checksummed,
    read_address,
    read_call,
    read_number,
    read_word,
)

DEFAULT_DEPLOYER = "0x4e59b44847b379578588920cA78FbF26c0B4956C"
_NOBODY = bytes(ADDRESS)


class Found(NamedTuple):
    address: str  # In EIP-55 case.
    salt: str  # 0x and 64 digits.


def _goal(
    pattern: Pattern, start: bytes, place: Place, job: Callable[[bytes, Condition], Job]
) -> Goal[Found]:
    """Every salt begins with `start`."""

    def started(stem: bytes) -> bytes:
        return start + stem[len(start) :]

    def result(stem: bytes, solution: Solution) -> Found:
        salt = place.salt(started(stem), solution.nonce)
        return Found(checksummed(solution.digest), "0x" + salt.hex())

    return Goal(read_pattern(pattern), lambda stem, target: job(started(stem), target), result)


def _required_hash(code: Code | None, constructor_args: Hex | None, given_hash: Hex | None) -> bytes:
    if found := code_hash(code, constructor_args, given_hash):
        return found
    raise ValueError("the address depends on the code: give the init code or its hash")


def _optional(address: Hex | None, what: str) -> bytes:
    return b"" if address is None else read_address(address, what)


def _chain(chain_id: int | None) -> bytes:
    if chain_id is None:
        return b""
    return read_number(chain_id, "the chain id", 1, LARGEST_WORD).to_bytes(WORD)


def create2_address(
    salt: Hex | int,
    *,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    deployer: Hex = DEFAULT_DEPLOYER,
) -> str:
    """`deployer` is the contract that executes CREATE2."""
    code = _required_hash(init_code, constructor_args, init_code_hash)
    return checksummed(
        _create2.address(read_address(deployer, "the deployer"), read_word(salt, "the salt"), code)
    )


def create2(
    *,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    deployer: Hex = DEFAULT_DEPLOYER,
    caller: Hex | None = None,
    **pattern: Unpack[Pattern],
) -> Goal[Found]:
    """With a `caller`, the salt starts with that address, as factories that stop front-running demand."""
    code = _required_hash(init_code, constructor_args, init_code_hash)
    creator = read_address(deployer, "the deployer")
    return _goal(
        pattern,
        _optional(caller, "the caller"),
        _create2.PLACE,
        lambda stem, target: _create2.job(creator, stem, code, target),
    )


def create3_address(salt: Hex | int, *, deployer: Hex, hashed_caller: Hex | None = None) -> str:
    """Give `hashed_caller` for a factory that uses `keccak256(abi.encodePacked(msg.sender, salt))`."""
    factory, hashed = read_address(deployer, "the factory"), _optional(hashed_caller, "the caller")
    return checksummed(_create3.address(factory, read_word(salt, "the salt"), hashed))


def create3(
    *, deployer: Hex, caller: Hex | None = None, hashed_caller: Hex | None = None, **pattern: Unpack[Pattern]
) -> Goal[Found]:
    """`caller` is as for `create2`, and `hashed_caller` as for `create3_address`."""
    factory, hashed = read_address(deployer, "the factory"), _optional(hashed_caller, "the caller")
    return _goal(
        pattern,
        _optional(caller, "the caller"),
        _create3.place(hashed),
        lambda stem, target: _create3.job(factory, stem, target, hashed),
    )


def _guard(salt: bytes, caller: bytes, chain: bytes) -> bytes:
    """What CreateX hashes before this salt when `caller` sends it."""
    named, binds_chain = salt[:ADDRESS], salt[ADDRESS]
    if named != _NOBODY and not caller:
        raise ValueError("CreateX compares the start of this salt with the caller: give the caller")
    if named not in (_NOBODY, caller):
        return b""
    if binds_chain > 1:
        raise ValueError("CreateX refuses this salt: its 21st byte must be 00 or 01")
    if binds_chain and not chain:
        raise ValueError("this salt's 21st byte binds it to one chain: give the chain id")
    guard = b"" if named == _NOBODY else named.rjust(WORD, b"\0")
    return guard + chain if binds_chain else guard


def createx_address(
    salt: Hex | int,
    *,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    caller: Hex | None = None,
    chain_id: int | None = None,
) -> str:
    """Where `deployCreate2` puts this code when `caller` sends this salt; without code, `deployCreate3`."""
    word = read_word(salt, "the salt")
    guard = _guard(word, _optional(caller, "the caller"), _chain(chain_id))
    return checksummed(_createx.address(guard, word, code_hash(init_code, constructor_args, init_code_hash)))


def createx(
    *,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    caller: Hex | None = None,
    chain_id: int | None = None,
    **pattern: Unpack[Pattern],
) -> Goal[Found]:
    """A salt for `deployCreate2` if there is code, else for `deployCreate3`.

    With `caller`, only that account gets the address; with `chain_id`, only on that chain.
    """
    code = code_hash(init_code, constructor_args, init_code_hash)
    sender, chain = _optional(caller, "the caller") or _NOBODY, _chain(chain_id)
    start = sender + (b"\1" if chain else b"\0")
    guard = _guard(start, sender, chain)
    return _goal(pattern, start, _createx.PLACE, lambda stem, target: _createx.job(guard, stem, target, code))


def _read_safe(deployer: Hex, initializer: Hex, chain_id: int | None) -> tuple[bytes, bytes, bytes]:
    """The factory, the initializer's hash, and the chain as a word or as nothing."""
    setup = keccak(read_call(initializer, "the initializer"))
    return read_address(deployer, "the factory"), setup, _chain(chain_id)


def safe_address(
    salt: Hex | int,
    *,
    deployer: Hex,
    initializer: Hex,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    chain_id: int | None = None,
) -> str:
    """`salt` is the `saltNonce`. The code is the proxy's, and its one argument is the singleton.

    Give `chain_id` only for `createChainSpecificProxyWithNonce`.
    """
    code = _required_hash(init_code, constructor_args, init_code_hash)
    factory, setup, chain = _read_safe(deployer, initializer, chain_id)
    return checksummed(_safe.address(factory, code, setup, read_word(salt, "the salt"), chain))


def safe(
    *,
    deployer: Hex,
    initializer: Hex,
    init_code: Code | None = None,
    constructor_args: Hex | None = None,
    init_code_hash: Hex | None = None,
    chain_id: int | None = None,
    **pattern: Unpack[Pattern],
) -> Goal[Found]:
    """A `saltNonce` for Safe's proxy factory. The arguments are those of `safe_address`."""
    code = _required_hash(init_code, constructor_args, init_code_hash)
    factory, setup, chain = _read_safe(deployer, initializer, chain_id)
    return _goal(
        pattern, b"", _safe.PLACE, lambda stem, target: _safe.job(factory, code, setup, stem, chain, target)
    )
