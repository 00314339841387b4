"""The hashes that a `Prefix` knows by name, and what it must learn of any other."""

from collections.abc import Callable
from typing import NamedTuple

from powsmith.compiler.message import Bytes
from powsmith.errors import PuzzleError
from powsmith.hashes.blake2b import blake2b
from powsmith.hashes.blake3 import blake3
from powsmith.hashes.keccak import keccak256, keccak512, sha3_256
from powsmith.hashes.sha1 import sha1
from powsmith.hashes.sha256 import sha256
from powsmith.puzzles.prefix.chains import Blake2b, Chain, Keccak, Sha1, Sha3, Sha256
from powsmith.puzzles.prefix.raw import Function
from powsmith.puzzles.prefix.tree import Blake3


class _Hash(NamedTuple):
    function: Function
    chain: Callable[[int], Chain]
    digest_sizes: range


HASHES = {
    "sha256": _Hash(sha256, Sha256, range(32, 33)),
    "sha1": _Hash(sha1, Sha1, range(20, 21)),
    "sha3-256": _Hash(sha3_256, Sha3, range(32, 33)),
    "keccak256": _Hash(keccak256, Keccak, range(32, 33)),
    "keccak512": _Hash(keccak512, Keccak, range(64, 65)),
    "blake2b": _Hash(blake2b, Blake2b, range(4, 65)),
    "blake3": _Hash(blake3, Blake3, range(4, 33)),
}


def name_of(hash: str | Function) -> str | None:
    """The name of one of our hashes, given as the function or in any usual spelling, such as "SHA-256"."""

    def bare(name: str) -> str:
        return name.lower().replace("-", "").replace("_", "")

    wanted = bare(hash) if isinstance(hash, str) else hash
    return next((name for name, ours in HASHES.items() if wanted in (bare(name), ours.function)), None)


def chain_of(name: str, digest_size: int | None) -> Chain:
    sizes = HASHES[name].digest_sizes
    if digest_size is not None and digest_size not in sizes:
        allowed = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        raise ValueError(f"the digest_size of {name} is {allowed}, not {digest_size!a}")
    return HASHES[name].chain(digest_size or sizes[-1])


def digest_size_of(function: Function, stated: int | None) -> int:
    advice = "A hash of your own takes Bytes and gives Bytes; a function of plain bytes can be its check="
    try:
        digest = function(Bytes(b"0"))
    except Exception as error:
        raise PuzzleError(f"the hash raised {type(error).__name__}: {error}. {advice}") from error
    if not isinstance(digest, Bytes):
        raise PuzzleError(f"the hash gave {type(digest).__name__}. {advice}")
    if stated not in (None, len(digest)):
        raise ValueError(f"the hash gives {len(digest)} bytes, not a digest_size of {stated!a}")
    return len(digest)
