"""HMAC (RFC 2104) and PBKDF2 with one iteration (RFC 8018), over any hash."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from powsmith.compiler.message import Bytes


class Hash(NamedTuple):
    function: Callable[[Bytes], Bytes]
    block: int


def _shortened(hash: Hash, key: Bytes) -> Bytes:
    return hash.function(key) if len(key) > hash.block else key


def hmac(hash: Hash, key: Bytes, message: Bytes) -> Bytes:
    key = _shortened(hash, key)
    words = (key + bytes(hash.block - len(key))).words(32, "big")
    inner, outer = (Bytes.of([word ^ pad for word in words], "big") for pad in (0x36363636, 0x5C5C5C5C))
    return hash.function(outer + hash.function(inner + message))


def pbkdf2(hash: Hash, password: Bytes, salt: Bytes, size: int) -> Bytes:
    """The compiler finds what the blocks share, so the keyed states are computed once."""
    derived, numbers = Bytes(), count(1)
    password = _shortened(hash, password)
    while len(derived) < size:
        derived += hmac(hash, password, salt + next(numbers).to_bytes(4, "big"))
    return derived[:size]
