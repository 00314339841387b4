"""What the puzzles of Ethereum's addresses share: the host's Keccak, and the nonce's place in a salt.

Between the nonce and the digest they only lay out bytes and hash them, so that a GPU can slice them by bits.
"""

from collections.abc import Callable

from powsmith.compiler.message import Bytes
from powsmith.puzzles.base import Attempt, Puzzle

ADDRESS = 20  # Bytes.
WORD = 32


def keccak(message: bytes) -> bytes:
    """Keccak-256 by a library that shares nothing with the kernels."""
    from Cryptodome.Hash import keccak

    return keccak.new(data=message, digest_bits=256).digest()


def salt_puzzle(name: str, hash: Callable[[Attempt], Bytes], data_size: int, size: int = ADDRESS) -> Puzzle:
    return Puzzle(name, hash, data_size=data_size, digest_size=size, nonces=1 << 64)


class Place:
    """The eight bytes of a salt that hold the nonce. The rest of the salt is job data, called its stem."""

    def __init__(self, salt_offset: int) -> None:
        """They are the salt's last that start a 32-bit word of a message with the salt at this offset."""
        self._start = WORD - 8 - salt_offset % 4

    def salt(self, stem: bytes, nonce: int) -> bytes:
        return stem[: self._start] + nonce.to_bytes(8, "little") + stem[self._start + 8 :]

    def traced(self, stem: Bytes, attempt: Attempt) -> Bytes:
        return stem[: self._start] + Bytes.of([attempt.nonce], "little") + stem[self._start + 8 :]
