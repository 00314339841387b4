"""The 32 bytes that work is made for: the previous block's hash, or the account's key for its first block.

The browser module reads the same forms in `web/static/lib/roots.js`. One table of cases tests both.
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

from powsmith.text import hex_bytes, printable, unwrapped, visible

Root: TypeAlias = str | bytes | Mapping[str, Any]
"""64 hex digits, 32 bytes, an account's address, or a block or RPC reply as a mapping or JSON text."""

ZERO = bytes(32)
ZERO_ADVICE = "the root is all zeros: an account's first block takes the account's address or key as its root"

_PREFIXES = ("nano", "xrb", "ban")
_BASE32 = {letter: digit for digit, letter in enumerate("13456789abcdefghijkmnopqrstuwxyz")}

# The fields that lead to a root, in order of precedence. A `hash` beside a block is not that block's root.
_WRAPPERS = ("contents", "block", "message")  # block_info; block_create and process; a WebSocket message.
_HASHES = ("frontier", "hash")  # account_info; work_generate and process.
_DEEPEST = 8


class Rooted(NamedTuple):
    root: bytes
    work: Any = None  # Unchecked, if the block or reply has any.


def root_of(source: Root) -> bytes:
    """The root that `source` stands for. An address stands for that account's first block."""
    return read_one(source).root


def usable_root(source: Root) -> bytes:
    """As `root_of`, but refuse zeros: no block has that root, so work for it would be wasted."""
    return _not_zero(root_of(source))


def usable_roots(source: Root) -> list[bytes]:
    """The same for JSON that may hold any number of roots."""
    return [_not_zero(each.root) for each in _read(source)]


def _not_zero(root: bytes) -> bytes:
    if root == ZERO:
        raise ValueError(ZERO_ADVICE)
    return root


def read_one(source: Root) -> Rooted:
    found = _read(source)
    if len(found) != 1:
        raise ValueError(f"the JSON holds {len(found)} roots, and one is needed")
    return found[0]


def _read(source: object) -> list[Rooted]:
    if isinstance(source, str):
        return _in_text(source, 0)
    if isinstance(source, bytes | bytearray | memoryview):
        root = bytes(source)
        if len(root) != 32:
            raise ValueError(f"root must be 32 bytes, not {len(root)}")
        return [Rooted(root)]
    if isinstance(source, Mapping):
        return _in_json(source, 0)
    raise ValueError(f"root must be hex, bytes, an address or a block, not {type(source).__name__}")


def _in_text(text: str, depth: int) -> list[Rooted]:
    if text.isascii() and text.isalnum():  # As programs give it.
        return [Rooted(hex_bytes(text, "root", 32))]
    if "{" in text or unwrapped(text).startswith("["):
        return _in_json(_decoded(text), depth)
    return [Rooted(_key(text, "root"))]


def _decoded(text: str) -> object:
    import json

    try:
        return json.loads(visible(text).strip("'`,;"))  # Double quotes are JSON's own.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"block is not valid JSON: {error}") from None


def _in_json(value: object, depth: int) -> list[Rooted]:
    def within(*parts: object) -> list[Rooted]:
        return [found for part in parts for found in _in_json(part, depth + 1)]

    if depth > _DEEPEST:
        raise ValueError("the JSON is nested more deeply than any reply of a node")
    if isinstance(value, str):
        return _in_text(value, depth + 1)
    if isinstance(value, list):
        return within(*value)
    if not isinstance(value, Mapping):
        raise ValueError("the JSON holds something other than a hash, an address or a block")
    if "error" in value:
        raise ValueError(f"the reply is an error: {printable(str(value['error']), 100)}")
    if "history" in value:  # Its `previous` is where the next page starts.
        raise ValueError("a history has no one root: give a block, or the reply to account_info")
    if "previous" in value or "type" in value:
        return [Rooted(block_root(value), value.get("work"))]
    for field in _WRAPPERS:
        if field in value:
            return within(value[field])
    for field in _HASHES:
        if field in value:
            return [Rooted(hex_bytes(value[field], f"the reply's '{field}'", 32), value.get("work"))]
    if isinstance(frontiers := value.get("frontiers"), Mapping):
        return within(*frontiers.values())
    # The reply to `receivable` has `blocks` too. Those are other accounts' hashes and amounts, and no roots.
    if isinstance(blocks := value.get("blocks"), Mapping) and not any(map(_is_bare, blocks.values())):
        return within(*blocks.values())
    raise ValueError("block has no 'previous', and is no reply with a block, a 'frontier' or a 'hash'")


def _is_bare(value: object) -> bool:
    return not (isinstance(value, Mapping) or (isinstance(value, str) and value.startswith("{")))


def block_root(block: object) -> bytes:
    """The root of a state or legacy block, given as a mapping or as JSON text."""
    if isinstance(block, str):
        block = _decoded(block)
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
    text = unwrapped(text)
    if "_" not in text:
        return hex_bytes(text, what, 32)
    # A wallet's QR code holds a link, such as nano:ADDRESS?amount=1.
    return _address_key(text.partition("?")[0].rpartition(":")[2].lower())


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
