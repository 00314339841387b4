"""Yacoin's `getwork`: one 84-byte header, padded to 128 bytes, with the bytes of every word reversed."""

import msgspec

from powsmith.mining import headers
from powsmith.mining.work import ALL_NONCES, Share
from powsmith.text import hex_bytes

HEADER_SIZE = 84
FIRST_VERSION = 7  # Earlier headers have 80 bytes, and no chain makes them any more.


class Reply(msgspec.Struct):
    data: str
    target: str


class Getwork:
    """The node builds the block and finds it again by its merkle root, so only the nonce is ours."""

    count = 1
    nonces = ALL_NONCES

    def __init__(self, reply: Reply, height: int) -> None:
        self.height = height
        data = headers.swap_words(hex_bytes(reply.data, "data", 128))
        self._header, self._padding = data[:HEADER_SIZE], data[HEADER_SIZE:]
        if (version := int.from_bytes(data[:4], "little")) < FIRST_VERSION:
            raise ValueError(f"the header has version {version}, not Yacoin's {FIRST_VERSION} or later")
        self.parent = headers.parent_of(self._header)
        self.target = int.from_bytes(hex_bytes(reply.target, "target", 32), "little")

    def header(self, index: int) -> bytes:
        return self._header

    def block_id(self, share: Share) -> str:
        return f"{share.value:064x}"

    def submission(self, share: Share) -> list[object]:
        return [headers.swap_words(share.header + self._padding).hex()]
