"""Coinbase transactions and blocks, as bytes."""

import struct
from collections.abc import Sequence

MAX_COINBASE_SCRIPT = 100
_OP_PUSHDATA1 = 0x4C


def compact_size(number: int) -> bytes:
    if number < 0xFD:
        return bytes([number])
    return struct.pack("<BH", 0xFD, number) if number < 2**16 else struct.pack("<BI", 0xFE, number)


def _sized(data: bytes) -> bytes:
    return compact_size(len(data)) + data


def push(data: bytes) -> bytes:
    """A script that pushes up to 255 bytes."""
    return bytes([len(data)] if len(data) < _OP_PUSHDATA1 else [_OP_PUSHDATA1, len(data)]) + data


def small_number(number: int) -> bytes:
    """The opcode that pushes 0 to 16."""
    return bytes([0x50 + number if number else 0])


def height_script(height: int) -> bytes:
    """The shortest script that pushes the height. Script numbers keep their top bit for a sign."""
    if height <= 16:
        return small_number(height)
    return push(height.to_bytes(height.bit_length() // 8 + 1, "little"))


def height_of(coinbase: bytes) -> int | None:
    """The height at the start of a coinbase's script (BIP 34), if it has one."""
    script = coinbase[42:]  # After the version, the input's count and outpoint, and the script's length.
    if script and 0x51 <= script[0] <= 0x60:
        return script[0] - 0x50
    if script and 1 <= script[0] <= 4 and len(script) > script[0]:
        return int.from_bytes(script[1 : 1 + script[0]], "little")
    return None


def coinbase(
    script: bytes,
    outputs: Sequence[tuple[int, bytes]],
    *,
    version: int = 1,
    sequence: int = 0xFFFFFFFF,
    lock_time: int = 0,
    witness: bool = False,
) -> bytes:
    """`outputs` are values with their scripts. The witness is BIP 141's reserved value, all zeros."""
    body = b"\x01" + bytes(32) + b"\xff" * 4 + _sized(script) + struct.pack("<I", sequence)
    body += compact_size(len(outputs))
    body += b"".join(struct.pack("<Q", value) + _sized(output) for value, output in outputs)
    if witness:
        body = b"\x00\x01" + body + b"\x01" + _sized(bytes(32))
    return struct.pack("<I", version) + body + struct.pack("<I", lock_time)


def block(header: bytes, transactions: Sequence[bytes], mweb: bytes | None = None) -> bytes:
    extension = b"" if mweb is None else b"\x01" + mweb
    return b"".join([header, compact_size(len(transactions)), *transactions, extension])
