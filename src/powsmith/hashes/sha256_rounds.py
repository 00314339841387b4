"""SHA-256's constants, schedule and round (FIPS 180-4), of which both of its compressions are made."""

from collections.abc import Sequence

from powsmith.compiler.words import Word
from powsmith.hashes.constants import prime_roots

K = prime_roots(64, degree=3, bits=32)


def sigma0(x: Word) -> Word:
    return x.rotr(7) ^ x.rotr(18) ^ x >> 3


def sigma1(x: Word) -> Word:
    return x.rotr(17) ^ x.rotr(19) ^ x >> 10


def next_word(w: Sequence[Word]) -> Word:
    """Section 6.2.2, step 1: the word of the schedule that follows these."""
    return sigma1(w[-2]) + w[-7] + sigma0(w[-15]) + w[-16]


def one_round(state: Sequence[Word], constant_and_word: Word) -> list[Word]:
    """Section 6.2.2, step 3. Ch and Maj are in their forms of three operations."""
    a, b, c, d, e, f, g, h = state
    t1 = h + constant_and_word + (g ^ (e & (f ^ g))) + (e.rotr(6) ^ e.rotr(11) ^ e.rotr(25))
    t2 = (b ^ ((a ^ b) & (b ^ c))) + (a.rotr(2) ^ a.rotr(13) ^ a.rotr(22))
    return [t1 + t2, a, b, c, d + t1, e, f, g]
