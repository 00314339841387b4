"""Solana accounts made by `create_with_seed`."""

from typing import NamedTuple

from powsmith.puzzles import Solution
from powsmith.puzzles import solana as puzzle
from powsmith.salts.goal import Goal
from powsmith.salts.keys import KeyPattern, read_key, text_of

_LONGEST_SEED = 32


class Account(NamedTuple):
    address: str  # In Base58.
    seed: str


def _read_keys(base: str | bytes, owner: str | bytes) -> tuple[bytes, bytes]:
    program = read_key(owner, "the owner")
    if program.endswith(b"ProgramDerivedAddress"):
        raise ValueError("Solana refuses this owner, which would let a seed forge a program's address")
    return read_key(base, "the base"), program


def solana_address(seed: str, *, base: str | bytes, owner: str | bytes) -> str:
    signer, program = _read_keys(base, owner)
    if not isinstance(seed, str) or len(seed.encode()) > _LONGEST_SEED:
        raise ValueError(f"a seed is text of at most {_LONGEST_SEED} bytes")
    return text_of(puzzle.address(signer, seed.encode(), program))


def solana(
    *,
    base: str | bytes,
    owner: str | bytes,
    starts_with: str | None = None,
    ends_with: str | None = None,
    ignore_case: bool = False,
) -> Goal[Account]:
    """`base` is the public key that will sign, and `owner` the program that will own the account."""
    signer, program = _read_keys(base, owner)

    def spelt(stem: bytes) -> bytes:
        return bytes(puzzle.ALPHABET[byte % 58] for byte in stem)

    def result(stem: bytes, solution: Solution) -> Account:
        return Account(
            text_of(solution.digest), puzzle.seed(spelt(stem), solution.row, solution.nonce).decode()
        )

    wanted = KeyPattern(starts_with, ends_with, ignore_case)
    return Goal(wanted, lambda stem, target: puzzle.job(signer, spelt(stem), program, target), result)
