"""What an Ethereum address should look like.

Digits, hook flags and leading zeros all fix bits, so they merge into one mask, where contradictions show.
The device knows no letter case. The host settles that, and is never busy: with n letters to get right it
sees 2^n addresses on average, and each of them took at least 16^n hashes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypedDict

from powsmith.puzzles.conditions import Condition, Mask, ZeroBytes
from powsmith.puzzles.evm import ADDRESS
from powsmith.salts import hooks
from powsmith.salts.values import checksummed, read_number

DIGITS = 2 * ADDRESS
_ALL = (1 << 8 * ADDRESS) - 1

Merit = Literal["zero bytes", "leading zero bytes", "zero digits"]  # What a better address has more of.


class Pattern(TypedDict, total=False):
    """An address must meet all that are given."""

    starts_with: str | None  # Hex digits, where X is any.
    ends_with: str | None
    matching: str | None  # All 40 digits.
    case_sensitive: bool  # The letters of those three must have this case in the EIP-55 address.
    hook_flags: hooks.Flags | None  # Exactly these permissions of a Uniswap v4 hook.
    leading_zeros: int | None  # At least so many zero bytes at the start.
    zero_bytes: int | None  # At least so many anywhere.


def _top(bits: int) -> int:
    return _ALL ^ (_ALL >> bits)


@dataclass(frozen=True)
class AddressPattern:
    mask: int
    value: int
    letters: frozenset[tuple[int, str]]  # Those whose case matters, each with its place.
    zero_bytes: int
    merit: Merit

    @cached_property
    def condition(self) -> Condition:
        mask = Mask(self.mask.to_bytes(ADDRESS), self.value.to_bytes(ADDRESS))
        if self._chance_of_zeros == 1:
            return mask
        return mask & ZeroBytes(self.zero_bytes) if self.mask else ZeroBytes(self.zero_bytes)

    @cached_property
    def _chance_of_zeros(self) -> float:
        """That an address which fits the mask has enough zero bytes."""
        enough = [1.0] + [0.0] * self.zero_bytes  # The chance of at least so many, among the bytes so far.
        for mask, value in zip(self.mask.to_bytes(ADDRESS), self.value.to_bytes(ADDRESS), strict=True):
            zero = 0 if value else 2.0 ** (mask.bit_count() - 8)
            for count in range(self.zero_bytes, 0, -1):
                enough[count] = enough[count] * (1 - zero) + enough[count - 1] * zero
        return enough[-1]

    @property
    def expected(self) -> float:
        chance = self._chance_of_zeros / 2.0 ** (self.mask.bit_count() + len(self.letters))
        return 1 / chance if chance else math.inf

    def matches(self, digest: bytes) -> bool:
        if int.from_bytes(digest) & self.mask != self.value or digest.count(0) < self.zero_bytes:
            return False
        if not self.letters:  # The checksum is a further hash.
            return True
        text = checksummed(digest)[2:]
        return all(text[place] == letter for place, letter in self.letters)

    def beyond(self, digest: bytes) -> Self | None:
        """The pattern of better addresses than this one, if there can be any."""
        if self.merit == "zero bytes":
            better = replace(self, zero_bytes=digest.count(0) + 1)
            return better if better.expected < math.inf else None
        # The bits that the pattern leaves open become zeros, from the left and past the first that is set.
        unit = 8 if self.merit == "leading zero bytes" else 4
        open_bits = int.from_bytes(digest) & ~self.mask
        zeros = (8 * ADDRESS - open_bits.bit_length()) // unit
        cleared = _top((zeros + 1) * unit)
        if not open_bits or (self.merit == "leading zero bytes" and self.value & cleared):
            return None
        return replace(self, mask=self.mask | cleared)


def _digits(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise ValueError(f"{what} must be text, not {type(text).__name__}")
    digits = text.strip()
    # Among all 40 digits, 0X is a zero and then any digit.
    if digits.startswith("0x") or (digits.startswith("0X") and len(digits) != DIGITS):
        digits = digits[2:]
    digits = digits.replace("x", "X")
    if wrong := [character for character in digits if character not in "0123456789abcdefABCDEFX"]:
        raise ValueError(f"{what} cannot occur: an address has only 0-9 and a-f, not {wrong[0]!a}")
    if not 0 < len(digits) <= DIGITS:
        raise ValueError(f"{what} must be 1 to {DIGITS} digits, not {len(digits)}")
    return digits


def _templates(pattern: Pattern) -> Iterator[tuple[str, str]]:
    """Each part that is text: its name, and all 40 digits with X for any."""
    if (text := pattern.get("starts_with")) is not None:
        yield "the prefix", _digits(text, "the prefix").ljust(DIGITS, "X")
    if (text := pattern.get("ends_with")) is not None:
        yield "the suffix", _digits(text, "the suffix").rjust(DIGITS, "X")
    if (text := pattern.get("matching")) is not None:
        digits = _digits(text, "the digits to match")
        if len(digits) != DIGITS:
            raise ValueError(f"the digits to match must be all {DIGITS}, with X for any, not {len(digits)}")
        yield "the digits to match", digits


def read_pattern(pattern: Pattern) -> AddressPattern:
    """Raises ValueError, with the reason, if no address can meet it."""
    if unknown := pattern.keys() - Pattern.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    parts: dict[str, tuple[int, int]] = {}  # A mask and a value for each.
    letters: set[tuple[int, str]] = set()
    for what, digits in _templates(pattern):
        fixed = "".join("0" if digit == "X" else "f" for digit in digits)
        parts[what] = int(fixed, 16), int(digits.replace("X", "0"), 16)
        if pattern.get("case_sensitive"):
            letters |= {(place, digit) for place, digit in enumerate(digits) if digit in "abcdefABCDEF"}
    if (flags := pattern.get("hook_flags")) is not None:
        parts["the hook flags"] = (1 << hooks.BITS) - 1, hooks.read_flags(flags)
    merit: Merit = "zero digits"
    if (leading := pattern.get("leading_zeros")) is not None:
        parts["the leading zeros"] = _top(8 * read_number(leading, "the leading zero bytes", 0, ADDRESS)), 0
        merit = "leading zero bytes"
    if (anywhere := pattern.get("zero_bytes")) is not None:
        read_number(anywhere, "the zero bytes", 0, ADDRESS)
        merit = "zero bytes"
    wanted = AddressPattern(*_merged(parts), frozenset(letters), anywhere or 0, merit)
    _check_possible(wanted)
    return wanted


def _merged(parts: dict[str, tuple[int, int]]) -> tuple[int, int]:
    whole_mask = whole_value = 0
    for what, (mask, value) in parts.items():
        for other, (other_mask, other_value) in parts.items():
            if clash := mask & other_mask & (value ^ other_value):
                digit = (8 * ADDRESS - clash.bit_length()) // 4 + 1
                raise ValueError(f"{what} and {other} contradict each other at digit {digit} of {DIGITS}")
        whole_mask |= mask
        whole_value |= value
    return whole_mask, whole_value


def _check_possible(wanted: AddressPattern) -> None:
    for place, letter in sorted(wanted.letters):
        if (place, letter.swapcase()) in wanted.letters:
            raise ValueError(f"the pattern wants digit {place + 1} of {DIGITS} in both upper and lower case")
    fewest = wanted.value.to_bytes(ADDRESS)
    if fewest.count(0) < wanted.zero_bytes:
        raise ValueError(f"the pattern leaves room for {fewest.count(0)} zero bytes, not {wanted.zero_bytes}")
    if wanted.mask == _ALL and not wanted.matches(fewest):
        raise ValueError(f"the pattern cannot occur: its only address is written {checksummed(fewest)}")
