"""Solana's `create_with_seed`: the address is SHA-256 of a base key, a seed of text, and the owner.

A seed of 32 characters ends the first block, so the second block's schedule is the job's work. The nonce
spells the seed's last four characters and the row four earlier ones, so neither is spelt in the inner loop.
Of the places for the row, this one leaves that loop the least of the first block's schedule.
"""

import hashlib

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word, lookup
from powsmith.hashes.sha256 import sha256
from powsmith.puzzles.base import Attempt, Job, Puzzle
from powsmith.puzzles.conditions import Condition

ALPHABET = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"  # Base58, of addresses and seeds.
_PLACES = [58**3, 58**2, 58, 1]


def _spelt(number: Word) -> Bytes:
    characters = [lookup(ALPHABET, number // place % 58) for place in _PLACES]
    return sum((Bytes.of([character], "little")[:1] for character in characters), Bytes())


def _hash(attempt: Attempt) -> Bytes:
    base, stem, owner = attempt.data.blocks(32)
    return sha256(base + stem[:20] + _spelt(attempt.row) + stem[24:28] + _spelt(attempt.nonce) + owner)


PUZZLE = Puzzle("solana", _hash, data_size=96, nonces=58**4)


def seed(stem: bytes, row: int, nonce: int) -> bytes:
    middle, last = (bytes(ALPHABET[number // place % 58] for place in _PLACES) for number in (row, nonce))
    return stem[:20] + middle + stem[24:28] + last


def address(base: bytes, seed: bytes, owner: bytes) -> bytes:
    return hashlib.sha256(base + seed + owner).digest()


def job(base: bytes, stem: bytes, owner: bytes, target: int | Condition) -> Job:
    def check(row: int, nonce: int) -> bytes:
        return address(base, seed(stem, row, nonce), owner)

    return Job(PUZZLE, base + stem + owner, target, check, rows=58**4)
