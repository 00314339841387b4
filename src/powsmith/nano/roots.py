"""The 32 bytes that work is made for: the previous block's hash, or the account's key for its first block."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, TypeAlias

from powsmith.text import hex_bytes, printable

Root: TypeAlias = str | bytes | Mapping[str, Any]
"""64 hex digits, 32 bytes, an account's address, or a block as a mapping or JSON text."""

ZERO = bytes(32)
ZERO_ADVICE = "the root is all zeros: an account's first block takes the account's address or key as its root"

_PREFIXES = ("nano", "xrb", "ban")
_BASE32 = {letter: digit for digit, letter in enumerate("13456789abcdefghijkmnopqrstuwxyz")}


def root_of(source: Root) -> bytes:
    """The root that `source` stands for. An address stands for that account's first block."""
    if isinstance(source, str):
        if source.lstrip().startswith("{"):
            return block_root(source)
        return _key(source, "root")
    if isinstance(source, bytes | bytearray | memoryview):
        root = bytes(source)
        if len(root) != 32:
            raise ValueError(f"root must be 32 bytes, not {len(root)}")
        return root
    if isinstance(source, Mapping):
        return block_root(source)
    raise ValueError(f"root must be hex, bytes, an address or a block, not {type(source).__name__}")


def usable_root(source: Root) -> bytes:
    """As `root_of`, but refuse zeros: no block has that root, so work for it would be wasted."""
    root = root_of(source)
    if root == ZERO:
        raise ValueError(ZERO_ADVICE)
    return root


def block_root(block: object) -> bytes:
    """The root of a state or legacy block, given as a mapping or as JSON text."""
    if isinstance(block, str):
        import json

        try:
            block = json.loads(block)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"block is not valid JSON: {error}") from None
    if not isinstance(block, Mapping):
        raise ValueError("block must be a JSON object")
    # A legacy open block has no `previous`, and the node's `block_create` lets a first block spell it "0".
    previous = block.get("previous", "0" if block.get("type") == "open" else None)
    if previous is None:
        raise ValueError("block has no 'previous'")
    if previous != "0" and (root := hex_bytes(previous, "the block's 'previous'", 32)) != ZERO:
        return root
    account = block.get("account")
    if not isinstance(account, str):
        raise ValueError("block is its account's first, so it needs an 'account'")
    return _key(account, "the block's 'account'")


def _key(text: str, what: str) -> bytes:
    return _address_key(text.strip().lower()) if "_" in text else hex_bytes(text, what, 32)


def _address_key(address: str) -> bytes:
    """After the prefix come 300 bits in base 32: four zeros, the key, and its 5-byte hash reversed."""

    def bad(reason: str) -> ValueError:
        return ValueError(f"address {printable(address, 70)} {reason}")

    prefix, _, letters = address.partition("_")
    if prefix not in _PREFIXES:
        raise bad("must start with nano_, xrb_ or ban_")
    if len(letters) != 60:
        raise bad(f"must have 60 characters after {prefix}_, not {len(letters)}")
    bits = 0
    for letter in letters:
        if letter not in _BASE32:
            raise bad(f"contains {letter!a}, which no address does")
        bits = bits << 5 | _BASE32[letter]
    decoded = bits.to_bytes(38, "big")
    padding, key, checksum = decoded[0], decoded[1:33], decoded[33:]
    if padding or checksum != blake2b(key, digest_size=5).digest()[::-1]:
        raise bad("fails its checksum: look for a typing error")
    return key
