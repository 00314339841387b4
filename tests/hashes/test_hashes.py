"""Each hash as the interpreter runs it, against a library, on random input of lengths at block edges."""

import hashlib
import hmac
import random
import struct

import pytest

from powsmith.compiler import choices
from powsmith.compiler.interpreter import interpret
from powsmith.compiler.kernel import PAD_LINES, fetch_bytes
from powsmith.compiler.message import Bytes, decimal
from powsmith.compiler.passes import optimise
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.words import u32, u64
from powsmith.hashes import blake2b, keccak, mixes, pbkdf2, romix, sha256
from tests.compiler.test_passes import EVERYTHING
from tests.devices import oracles

SHA256 = pbkdf2.Hash(sha256.sha256, 64)
KECCAK = pbkdf2.Hash(keccak.keccak512, 72)


def randbytes(size):
    return random.Random(size).randbytes(size)


def run(function, message, machine=None):
    """The message is data, so that nothing is folded while tracing."""
    result = function(fetch_bytes(u32(0), len(message)))
    roots = [word.node for word in (result + bytes(-len(result) % 4)).words(32, "little")]
    data = memoryview(message + bytes(-len(message) % 4)).cast("I")
    words = interpret(optimise(roots, machine) if machine else roots, {ONE: 1, PAD_LINES: 9}, data)
    return struct.pack(f"<{len(words)}I", *words)[: len(result)]


def edges(block, *more):
    return sorted({0, 1, 3, block - 1, block, block + 1, 2 * block - 1, 2 * block, 2 * block + 1, *more})


@pytest.mark.parametrize("size", edges(64, 55, 56, 80, 119, 120))
def test_sha256(size):
    message = randbytes(size)
    expected = hashlib.sha256(message).digest()
    assert run(sha256.sha256, message) == expected
    assert run(lambda data: sha256.sha256(data, rolled=True), message) == expected
    assert bytes(sha256.sha256(Bytes(message))) == expected


@pytest.mark.parametrize("size", [1, 55, 80])
def test_sha256_through_the_meaning_of_the_x86_instructions(size):
    with choices.choosing(choices.Choices(frozenset({"sha"}))):
        assert run(sha256.sha256, randbytes(size)) == hashlib.sha256(randbytes(size)).digest()


@pytest.mark.parametrize("absorbed", [0, 64, 512])
def test_sha256_goes_on_from_a_midstate(absorbed):
    message = randbytes(absorbed + 60)

    def finish(data):
        return sha256.sha256(data[32:], data[:32].words(32, "big"), absorbed)

    assert (
        run(finish, sha256.midstate_of(message[:absorbed]) + message[absorbed:])
        == hashlib.sha256(message).digest()
    )


@pytest.mark.parametrize("size", edges(128, 40))
def test_blake2b(size):
    message, length = randbytes(size), [8, 32, 64, 1, 33][size % 5]
    expected = hashlib.blake2b(message, digest_size=length).digest()
    assert run(lambda data: blake2b.blake2b(data, length), message) == expected


@pytest.mark.parametrize("size", edges(72, 70, 80, 84))
def test_keccak512(size):
    assert run(keccak.keccak512, randbytes(size)) == oracles.keccak512(randbytes(size))


@pytest.mark.parametrize("size", [0, 85, 135, 136, 137])
def test_keccak256_and_sha3(size):
    message = randbytes(size)
    assert run(keccak.keccak256, message) == oracles.keccak256(message)
    assert run(keccak.sha3_256, message) == hashlib.sha3_256(message).digest()
    assert bytes(keccak.sha3_256(Bytes(message))) == hashlib.sha3_256(message).digest()


@pytest.mark.parametrize("key", [0, 1, 63, 64, 65, 80])
def test_hmac_and_pbkdf2_over_sha256(key):
    message = randbytes(key + 21)
    password, salt = message[:key], message[key:]
    assert run(lambda data: pbkdf2.hmac(SHA256, data[:key], data[key:]), message) == hmac.digest(
        password, salt, "sha256"
    )
    derived = run(lambda data: pbkdf2.pbkdf2(SHA256, data[:key], data[key:], 33), message)
    assert derived == hashlib.pbkdf2_hmac("sha256", password, salt, 1, 33)


@pytest.mark.parametrize("key", [71, 72, 73])
def test_pbkdf2_over_keccak(key):
    message = randbytes(key + 5)
    derived = run(lambda data: pbkdf2.pbkdf2(KECCAK, data[:key], data[key:], 65), message)
    assert derived == oracles.keccak_pbkdf2(message[:key], message[key:], 65)


@pytest.mark.parametrize(
    ("n", "r", "gap", "team"),
    [
        (2, 1, 1, 1),
        (8, 2, 1, 1),
        (8, 1, 2, 1),
        (8, 1, 3, 1),
        (4, 1, 32, 1),
        (4, 1, 1, 4),
        (4, 2, 3, 2),
        (2, 1, 2, 1),
        (4, 1, 2, 4),
        (4, 2, 2, 1),
    ],
)
@pytest.mark.parametrize("machine", [None, EVERYTHING], ids=["traced", "optimised"])
def test_romix_gives_hashlib_s_scrypt(n, r, gap, team, machine):
    password = randbytes(n + r + gap)

    def mix(data):
        pad = Scratchpad(gap, team, halves=(r, gap) == (1, 2))
        words = romix.romix(mixes.SALSA8, data.words(32, "little"), u32(n), pad)
        return Bytes.of(words, "little")

    mixed = run(mix, hashlib.pbkdf2_hmac("sha256", password, b"salt", 1, 128 * r), machine)
    assert hashlib.pbkdf2_hmac("sha256", password, mixed, 1) == hashlib.scrypt(
        password, salt=b"salt", n=n, r=r, p=1, dklen=32
    )


@pytest.mark.parametrize("number", [0, 9, 10**9 - 1, 2**32, 2**64 - 1])
def test_decimal_text(number):
    def digits(data):
        return decimal(u64(data.words(64, "big")[0]), 20)

    assert run(digits, number.to_bytes(8)) == b"%020d" % number
