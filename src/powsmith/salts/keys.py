"""What a Solana address should look like, as conditions on the number that its Base58 text spells.

The device tests as many characters as make a find rare, and the host settles any more.
"""

import itertools
import math
import struct
from collections.abc import Callable
from functools import cache, cached_property, reduce
from operator import and_, or_

import base58

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import Word
from powsmith.puzzles.conditions import Condition, Ranges, Score
from powsmith.puzzles.solana import ALPHABET

KEY = 32  # Bytes.
LONGEST = 44  # Characters.
_MOST_SPELLINGS = 1024  # Of a prefix in either case. Its first ten letters are out of anyone's reach.
# Counted from the last. The first group is cheap enough for every hash, and the second follows where it fits.
_SUFFIX_GROUPS = range(4), range(4, 7)

Choices = list[list[int]]  # The digits that may stand in each place.


def text_of(key: bytes) -> str:
    return base58.b58encode(key).decode()


def read_key(key: str | bytes, what: str) -> bytes:
    """No error repeats the key, in case it is a secret one."""
    if isinstance(key, str):
        text = key.strip()
        if len(text) > LONGEST:
            raise ValueError(f"{what} must be a public key, of at most {LONGEST} characters, not {len(text)}")
        if wrong := [character for character in text if character not in ALPHABET.decode()]:
            raise ValueError(f"{what} must be a public key in Base58, which has no {wrong[0]!a}")
        key = base58.b58decode(text)
    if not isinstance(key, bytes):
        raise ValueError(f"{what} must be Base58 text or bytes, not {type(key).__name__}")
    if len(key) != KEY:
        raise ValueError(f"{what} must be a public key of {KEY} bytes, not {len(key)}")
    return key


def _choices(text: str | None, what: str, ignore_case: bool) -> Choices:
    if text is None:
        return []
    if not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST:
        raise ValueError(f"{what} must be 1 to {LONGEST} characters")
    choices = []
    for character in text.strip():
        cases = (
            (character.lower(), character.upper()) if ignore_case and character.isascii() else (character,)
        )
        choices.append([digit for digit, code in enumerate(ALPHABET) if chr(code) in cases])
        if not choices[-1]:
            raise ValueError(f"{what} cannot occur: Base58 has no {character!a} (it lacks 0, O, I and l)")
    return choices


def _ranges(prefix: tuple[int, ...]) -> list[tuple[int, int]]:
    """The keys whose text starts with these digits. Each leading zero digit stands for a zero byte."""
    zeros = len(list(itertools.takewhile(lambda digit: digit == 0, prefix)))
    if zeros > KEY:
        return []
    end = 256 ** (KEY - zeros)
    if zeros == len(prefix):
        return [(0, end - 1)]
    number = reduce(lambda number, digit: number * 58 + digit, prefix)
    spans = [
        (max(number * 58**more, end // 256), min((number + 1) * 58**more, end) - 1) for more in range(LONGEST)
    ]
    return [(low, high) for low, high in spans if low <= high]


def _last_digits(key: Bytes, count: int) -> list[Word]:
    """From the last one back. They come in pairs: 16 products of 16 bits and a pair just fit 32 bits."""
    limbs = [half for word in key.words(32, "big")[::-1] for half in (word & 0xFFFF, word >> 16)]
    digits: list[Word] = []
    carry: Word | int = 0
    for place in range(0, count, 2):
        weights = [(1 << 16 * k) // 58**place % 58**2 for k in range(len(limbs))]
        total = reduce(Word.__add__, map(Word.__mul__, limbs, weights)) + carry
        carry = total // 58 // 58
        digits += total % 58, total // 58 % 58
    return digits[:count]


@cache
def _digit_test(places: range) -> Callable[[Bytes, Bytes], Word]:
    def score(key: Bytes, data: Bytes) -> Word:
        """All ones if each digit is one of its two choices, or does not matter."""
        misses = []
        for digit, wanted in zip(
            _last_digits(key, places.stop)[places.start :], data.blocks(12), strict=True
        ):
            one, other, matters = wanted.words(32, "little")
            misses.append((digit ^ one) * (digit ^ other) & matters)
        return ~reduce(or_, misses)

    return score


def _chance(choices: Choices) -> float:
    return math.prod(len(digits) / 58 for digits in choices)


def _ending(backwards: Choices, places: range) -> Score:
    choices = backwards[places.start : places.stop]
    data = b"".join(struct.pack("<3I", digits[0], digits[-1], 0xFFFFFFFF) for digits in choices)
    return Score(
        _digit_test(places), 0xFFFFFFFF, lambda _: _chance(choices), data.ljust(12 * len(places), b"\0")
    )


class KeyPattern:
    def __init__(self, starts_with: str | None, ends_with: str | None, ignore_case: bool) -> None:
        self._prefix = _choices(starts_with, "the prefix", ignore_case)
        self._suffix = _choices(ends_with, "the suffix", ignore_case)
        if len(self._prefix) + len(self._suffix) > LONGEST:
            raise ValueError(f"the prefix and the suffix are longer than an address ({LONGEST} characters)")
        tested = list(self._prefix)
        while math.prod(map(len, tested)) > _MOST_SPELLINGS:
            tested.pop()
        self._ranges = sorted(span for digits in itertools.product(*tested) for span in _ranges(digits))
        if not self._ranges:
            raise ValueError(f"the prefix cannot occur: no key of {KEY} bytes starts so in Base58")
        share = sum(high - low + 1 for low, high in self._ranges) / 256**KEY
        self.expected = 1 / (share * _chance(self._prefix[len(tested) :] + self._suffix))

    @cached_property
    def condition(self) -> Condition:
        backwards = self._suffix[::-1]
        parts: list[Condition] = [_ending(backwards, p) for p in _SUFFIX_GROUPS if p.start < len(backwards)]
        if self._prefix or not parts:
            parts.append(Ranges(self._ranges))
        return reduce(and_, parts)

    def matches(self, digest: bytes) -> bool:
        digits = [ALPHABET.index(code) for code in base58.b58encode(digest)]
        pairs = [
            *zip(digits, self._prefix, strict=False),
            *zip(digits[::-1], self._suffix[::-1], strict=False),
        ]
        long_enough = len(digits) >= max(len(self._prefix), len(self._suffix))
        return long_enough and all(digit in choices for digit, choices in pairs)

    def beyond(self, digest: bytes) -> None:
        """No address is better than another."""
