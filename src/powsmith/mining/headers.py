"""The arithmetic of block headers. Hashes are in wire order, the reverse of how nodes print them."""

import struct
from collections.abc import Iterable, Sequence
from fractions import Fraction

from powsmith.puzzles.sha256d import digest as sha256d

EASIEST = 2**256 - 1
DIFFICULTY_ONE = 0xFFFF << 208  # The target, as the nodes of all these coins count.


def pack(version: int, parent: bytes, root: bytes, time: int, bits: int) -> bytes:
    """An 80-byte header whose nonce is zero."""
    return struct.pack("<I32s32sIII", version, parent, root, time, bits, 0)


def parent_of(header: bytes) -> bytes:
    return header[4:36]


def displayed(digest: bytes) -> str:
    return digest[::-1].hex()


def swap_words(data: bytes) -> bytes:
    """Reverse the bytes within each 4-byte word, as getwork does to headers and Stratum to the parent."""
    return b"".join(data[start : start + 4][::-1] for start in range(0, len(data), 4))


def merkle_branch(others: Sequence[bytes]) -> list[bytes]:
    """The siblings on the way from the coinbase to the root, given the ids of all other transactions."""
    branch = []
    level = list(others)
    while level:
        branch.append(level.pop(0))
        if len(level) % 2:
            level.append(level[-1])
        level = [sha256d(left + right) for left, right in zip(level[::2], level[1::2], strict=True)]
    return branch


def merkle_root(coinbase: bytes, branch: Iterable[bytes]) -> bytes:
    root = sha256d(coinbase)
    for sibling in branch:
        root = sha256d(root + sibling)
    return root


def target_of(difficulty: float, unit: int) -> int:
    return min(EASIEST, int(unit / Fraction(difficulty)))


def difficulty_of(target: int, unit: int) -> float:
    """The difficulty of a target, or the highest difficulty that a hash of this value meets."""
    return unit / max(1, target)


def expected_hashes(target: int) -> float:
    return 2**256 / (target + 1)
