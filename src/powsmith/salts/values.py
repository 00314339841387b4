"""Ethereum's values as people give and read them."""

from typing import TypeAlias

from powsmith.puzzles.evm import ADDRESS, WORD, keccak
from powsmith.text import hex_bytes

Hex: TypeAlias = str | bytes

LARGEST_WORD = (1 << 256) - 1


def read_bytes(value: Hex, what: str, size: int | None = None) -> bytes:
    if not isinstance(value, bytes | bytearray):
        return hex_bytes(value, what, size)
    if size is not None and len(value) != size:
        raise ValueError(f"{what} must be {size} bytes, not {len(value)}")
    return bytes(value)


def read_call(value: Hex, what: str) -> bytes:
    """Encoded arguments, of any length. Empty text is refused, since an unset shell variable gives that."""
    if isinstance(value, str) and not value.strip():
        raise ValueError(f"{what} is empty: give it in hex, or 0x for none")
    return read_bytes(value, what)


def read_word(value: Hex | int, what: str) -> bytes:
    """32 bytes, which an `int` fills from the right."""
    if isinstance(value, int):
        return read_number(value, what, 0, LARGEST_WORD).to_bytes(WORD)
    return read_bytes(value, what, WORD)


def read_number(value: int, what: str, least: int, most: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        limit = most if most < 1 << 32 else f"2^{most.bit_length()} - 1"
        raise ValueError(f"{what} must be a whole number from {least} to {limit}, not {value!r}")
    return value


def read_address(value: Hex, what: str) -> bytes:
    """Text in mixed case must have the right checksum. Text in one case has none."""
    address = read_bytes(value, what, ADDRESS)
    if isinstance(value, str):
        digits = value.strip()[-2 * ADDRESS :]
        if digits not in (digits.lower(), digits.upper(), checksummed(address)[2:]):
            raise ValueError(f"{what} fails its checksum (EIP-55), so a digit or a letter's case is wrong")
    return address


def checksummed(address: bytes) -> str:
    """EIP-55: a letter is upper case where the hash of the lower-case text has a digit of 8 or more."""
    digits = address.hex()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(d.upper() if mark >= "8" else d for d, mark in zip(digits, marks, strict=False))
