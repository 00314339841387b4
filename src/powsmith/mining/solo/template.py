"""From a `getblocktemplate` reply to headers, and from a solved header to a block (BIP 22, 23, 34, 141)."""

import secrets
import struct
from collections.abc import Sequence
from typing import Annotated

import msgspec

from powsmith.mining import headers
from powsmith.mining.work import Share
from powsmith.puzzles.header import target_from_bits
from powsmith.puzzles.sha256d import digest as sha256d
from powsmith.text import hex_bytes, hex_number

Word = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Transaction(msgspec.Struct):
    data: str
    txid: str


class Template(msgspec.Struct):
    version: Word
    previousblockhash: str
    bits: str
    curtime: Word
    height: Annotated[int, msgspec.Meta(ge=1, lt=500_000_000)]  # Above that, a lock time is a date.
    coinbasevalue: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
    transactions: list[Transaction]
    mintime: Word = 0
    noncerange: str = "00000000ffffffff"
    longpollid: str | None = None
    default_witness_commitment: str | None = None
    signet_challenge: str | None = None
    mweb: str | None = None


def compact_size(number: int) -> bytes:
    if number < 0xFD:
        return bytes([number])
    return struct.pack("<BH", 0xFD, number) if number < 2**16 else struct.pack("<BI", 0xFE, number)


def _sized(data: bytes) -> bytes:
    return compact_size(len(data)) + data


def height_script(height: int) -> bytes:
    """The shortest script that pushes the height. Script numbers keep their top bit for a sign."""
    if height <= 16:
        return bytes([0x50 + height])
    return _sized(height.to_bytes(height.bit_length() // 8 + 1, "little"))


def serialize_block(header: bytes, transactions: Sequence[bytes], mweb: bytes | None) -> bytes:
    extension = b"" if mweb is None else b"\x01" + mweb
    return b"".join([header, compact_size(len(transactions)), *transactions, extension])


class Blocks:
    """The blocks that a template allows. They differ in the extranonce of their coinbase."""

    count = 2**32

    def __init__(self, template: Template, payout_script: bytes) -> None:
        self.height = template.height
        self.parent = hex_bytes(template.previousblockhash, "previousblockhash", 32)[::-1]
        self._version, self._time = template.version, max(template.curtime, template.mintime)
        self._bits = hex_number(template.bits, "bits", 32)
        self.target = target_from_bits(self._bits)
        first, last = struct.unpack(">II", hex_bytes(template.noncerange, "noncerange", 8))
        self.nonces = range(first, last + 1)
        if not self.nonces:
            raise ValueError("noncerange is empty")
        # The ids are the node's own: that of Litecoin's HogEx is not the hash of its data.
        ids = [hex_bytes(transaction.txid, "a txid", 32)[::-1] for transaction in template.transactions]
        self._branch = headers.merkle_branch(ids)
        self._transactions = [bytes.fromhex(transaction.data) for transaction in template.transactions]
        self._mweb = bytes.fromhex(template.mweb) if template.mweb else None
        outputs = [(template.coinbasevalue, payout_script)]
        if commitment := template.default_witness_commitment:
            outputs.append((0, hex_bytes(commitment, "default_witness_commitment")))
        self._has_witness = bool(commitment)
        self._outputs = compact_size(len(outputs)) + b"".join(
            struct.pack("<Q", value) + _sized(script) for value, script in outputs
        )
        self._salt = secrets.token_bytes(8)  # Two miners that pay one address must not do the same work.

    def _coinbase(self, index: int, witness: bool) -> bytes:
        script = height_script(self.height) + _sized(self._salt + struct.pack("<I", index))
        # The sequence and the lock time are those that BIP 54 will require; they are valid without it.
        spend = b"\x01" + bytes(32) + b"\xff" * 4 + _sized(script) + struct.pack("<I", 0xFFFFFFFE)
        body = spend + self._outputs
        if witness:
            body = b"\x00\x01" + body + b"\x01" + _sized(bytes(32))
        return struct.pack("<I", 2) + body + struct.pack("<I", self.height - 1)

    def header(self, index: int) -> bytes:
        root = headers.merkle_root(self._coinbase(index, witness=False), self._branch)
        return headers.pack(self._version, self.parent, root, self._time, self._bits)

    def block_id(self, share: Share) -> str:
        return headers.displayed(sha256d(share.header))

    def submission(self, share: Share) -> str:
        coinbase = self._coinbase(share.number, self._has_witness)
        return serialize_block(share.header, [coinbase, *self._transactions], self._mweb).hex()
