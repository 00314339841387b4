"""Amounts, tokens, and the derivation of secrets.

An amount is a whole number of *units* of 10^-8 webcash, so no sum is ever rounded. No error or `repr` here
holds a secret.
"""

import enum
import functools
import hashlib
import re
from fractions import Fraction
from typing import NamedTuple

UNITS = 10**8
RECOVERY_GAP = 1000  # The unused depths in a row that `recover` crosses, unless told otherwise.

_TAG = hashlib.sha256(b"webcashwalletv1").digest()
# What Python's Decimal prints, since the reference wallet stores that; the bounds keep the numbers small.
_AMOUNT = re.compile(r"\d{1,20}(\.\d{1,30})?(E[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)


class Chain(enum.IntEnum):
    RECEIVE = 0
    PAY = 1
    CHANGE = 2
    MINING = 3


def derive(master: bytes, chain: Chain, depth: int) -> str:
    return hashlib.sha256(_TAG + _TAG + master + chain.to_bytes(8) + depth.to_bytes(8)).hexdigest()


def public_hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


# A wallet holds thousands of coins, but few different amounts.
@functools.lru_cache(maxsize=256)
def parse_amount(text: str) -> int:
    if not _AMOUNT.fullmatch(text) or (units := Fraction(text) * UNITS).denominator != 1:
        raise ValueError("an amount is not a decimal number of at most 8 places")
    return units.numerator


@functools.lru_cache(maxsize=256)
def show_amount(units: int) -> str:
    """The canonical form: no exponent and no trailing zeros."""
    return f"{units // UNITS}.{units % UNITS:08}".rstrip("0").removesuffix(".")


def secret_token(secret: str, units: int) -> str:
    return f"e{show_amount(units)}:secret:{secret}"


class Token(NamedTuple):
    """A secret and what it is worth. Only `reveal` spells the secret out."""

    units: int
    secret: str

    @classmethod
    def parse(cls, text: str) -> "Token":
        amount, _, secret = text.partition(":secret:")
        if not secret or not (units := parse_amount(amount.removeprefix("e"))):
            raise ValueError("a token is not of the form eAMOUNT:secret:SECRET with an amount above 0")
        return cls(units, secret)

    def reveal(self) -> str:
        return secret_token(self.secret, self.units)

    def public(self) -> str:
        return f"e{show_amount(self.units)}:public:{public_hash(self.secret)}"

    def __repr__(self) -> str:
        return self.public()
