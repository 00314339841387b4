"""Solana's addresses and patterns, with `solders` as the judge."""

import random

import pytest
from solders.pubkey import Pubkey

from powsmith import salts
from tests.salts import oracle
from tests.salts.oracle import BASE, OWNER


def solana(**pattern):
    return salts.solana(base=BASE, owner=OWNER, **pattern)


def test_seeds_of_every_length():
    for seed in ["é" * 16, *("x" * length for length in range(33))]:
        assert salts.solana_address(seed, base=BASE, owner=OWNER) == str(oracle.solana(seed))


@pytest.mark.parametrize(
    ("prefix", "suffix", "lengths"),
    [
        ("Ab", "", {43, 44}),
        ("z", "", {43}),
        ("1", "", {41, 42, 43, 44}),
        ("1z", "", {42, 43}),
        ("11", "", {41, 42, 43}),
        ("", "xyz", {41, 42, 43, 44}),
        ("B", "9z", {43, 44}),
    ],
)
def test_finds(prefix, suffix, lengths):
    for address, seed in solana(starts_with=prefix or None, ends_with=suffix or None).stream(3):
        assert address == str(oracle.solana(seed))
        assert address.startswith(prefix) and address.endswith(suffix) and len(address) in lengths
        assert seed.isalnum()


def test_either_case_is_found():
    finds = solana(starts_with="b", ends_with="lOa", ignore_case=True).stream(6, seed=1)
    texts = [str(oracle.solana(found.seed)) for found in finds]
    assert {(text[0].lower(), text[-3:]) for text in texts} == {("b", "Loa"), ("b", "LoA")}


def keys_of_every_length(source):
    yield from (bytes(32), b"\xff" * 32)
    for zeros in range(32):
        for first in 1, 255:
            yield bytes(zeros) + bytes([first]) + source.randbytes(31 - zeros)
    yield from (source.randbytes(32) for _ in range(40))


def test_the_devices_test_agrees_with_the_text_at_every_length():
    """A key meets its own prefix and suffix, and its neighbours do exactly if their text says so."""
    source, lengths = random.Random(1), set()
    for key in keys_of_every_length(source):
        text, number = str(Pubkey(key)), int.from_bytes(key)
        lengths.add(len(text))
        ignore_case, size = source.random() < 0.5, source.randint(1, 7)
        fold = str.lower if ignore_case else str
        prefix, suffix = (
            fold(text[: size + (0 if ignore_case else source.randint(0, 25))]),
            fold(text[-size:]),
        )
        starts = solana(starts_with=prefix, ignore_case=ignore_case).job().test
        ends = solana(ends_with=suffix, ignore_case=ignore_case).job().test
        steps = [0, *(sign * 58**place for place in range(44) for sign in (1, -1, 24, -24))]
        for other in ((number + step).to_bytes(32) for step in steps if 0 <= number + step < 1 << 256):
            other_text = fold(str(Pubkey(other)))
            assert starts.holds(other) == other_text.startswith(prefix), (prefix, other_text)
            assert ends.holds(other) == other_text.endswith(suffix), (suffix, other_text)
    assert lengths == set(range(32, 45))


def test_the_estimate_knows_that_first_characters_differ():
    source = random.Random(2)
    texts = [str(Pubkey(source.randbytes(32))) for _ in range(100_000)]
    for prefix in "12AHJz":
        share = sum(text.startswith(prefix) for text in texts) / len(texts)
        assert share * solana(starts_with=prefix).expected == pytest.approx(1, rel=0.25)
    assert solana(ends_with="a" * 12, ignore_case=True).expected == pytest.approx(29**12)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ({"starts_with": "Sol"}, "no 'l'"),
        ({"ends_with": "0", "ignore_case": True}, "no '0'"),
        ({"starts_with": "1" * 33}, "cannot occur"),
        ({"starts_with": "z" * 44}, "cannot occur"),
        ({"starts_with": "2" * 30, "ends_with": "2" * 15}, "longer than an address"),
        ({"ends_with": ""}, "1 to 44"),
    ],
)
def test_patterns_that_no_address_meets(pattern, words):
    with pytest.raises(ValueError, match=words):
        solana(**pattern)
