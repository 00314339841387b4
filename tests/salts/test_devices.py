"""On every device, a scan gives exactly the salts that the oracle does."""

import hashlib
import itertools
import re

import base58
import pytest

from powsmith import salts
from powsmith.puzzles import create2, create3, createx, safe, solana, tempo
from powsmith.puzzles.conditions import Mask, ZeroBytes
from powsmith.salts.keys import KeyPattern
from tests.devices.support import CPU, CUDA, OPENCL, TARGETS, WEBGPU, assert_healthy, engines_on
from tests.salts import oracle
from tests.salts.oracle import CREATEX, DEPLOYER, ME, keccak, raw

STEM, CODE_HASH = bytes(range(100, 132)), keccak(raw(oracle.CODE))
CALLER, CHAIN = raw(ME).rjust(32, b"\0"), (8453).to_bytes(32)
NONCES = range(2**32 - 1501, 2**32 + 1502)  # Ragged at both ends, with a carry into the high word.
SCATTERED = Mask(raw("8" + "0" * 19 + "1" + "0" * 18 + "3"), raw("8" + "0" * 38 + "1"))

# The job, where its nonce starts in the salt, and the digest of a salt.
SCHEMES = {
    "create2": (lambda target: create2.job(raw(DEPLOYER), STEM, CODE_HASH, target), 23, oracle.create2),
    "create3": (lambda target: create3.job(raw(ME), STEM, target), 23, lambda salt: oracle.create3(salt, ME)),
    "createx": (
        lambda target: createx.job(CALLER, STEM, target),
        24,
        lambda salt: oracle.create3(keccak(CALLER, salt), CREATEX),
    ),
    "safe": (
        lambda target: safe.job(raw(ME), CODE_HASH, keccak(b"setup"), STEM, CHAIN, target),
        24,
        lambda salt: oracle.create2(keccak(keccak(b"setup"), salt, CHAIN), ME),
    ),
}


@pytest.fixture(scope="module")
def engine(request):
    with engines_on(request.param) as open_engine:
        yield open_engine()
        assert_healthy(open_engine())


def on(*targets):
    return pytest.mark.parametrize("engine", targets, indirect=True)


def assert_exact(engine, scheme, condition, holds):
    job, start, digest = SCHEMES[scheme]
    digests = {n: digest(STEM[:start] + n.to_bytes(8, "little") + STEM[start + 8 :]) for n in NONCES}
    expected = [(nonce, digest) for nonce, digest in digests.items() if holds(digest)]
    assert len(expected) > 3
    assert [(s.nonce, s.digest) for s in engine.scan(job(condition), nonces=NONCES).wait()] == expected


def scattered(digest):
    return re.fullmatch("[89a-f].{19}[02468ace].{18}[159d]", digest.hex())


@on(*TARGETS)
def test_create2(engine):
    assert_exact(engine, "create2", SCATTERED, scattered)


@on(CPU, OPENCL, WEBGPU, CUDA)
def test_zero_bytes(engine):
    assert_exact(
        engine, "create2", SCATTERED & ZeroBytes(1), lambda digest: scattered(digest) and 0 in digest
    )


@on(CPU, OPENCL, WEBGPU, CUDA)
def test_three_chained_hashes(engine):
    assert_exact(engine, "createx", SCATTERED, scattered)


@on(CPU, CUDA)
@pytest.mark.parametrize("scheme", ["create3", "safe"])
def test_two_chained_hashes(engine, scheme):
    assert_exact(engine, scheme, SCATTERED, scattered)


@on(CPU, CUDA)
def test_tempos_own_example_is_found(engine):
    nonce = int.from_bytes((0xABF52BAF).to_bytes(8), "little")
    job = tempo.job(raw(ME), bytes(32), salts.tempo(ME).job().target)
    [found] = engine.scan(job, nonces=range(nonce - 1000, nonce + 1000)).wait()
    assert (found.nonce, found.digest.hex()) == (nonce, "0000000058e21090")


@on(CPU, OPENCL, WEBGPU, CUDA)
def test_solana(engine):
    """With ranges and a remainder, over a ragged block of rows and nonces."""
    base, owner, stem = bytes(range(32)), bytes(range(32, 64)), b"s" * 32
    rows, nonces = range(58**3 - 30, 58**3 + 37), range(58**4 - 131, 58**4)
    expected = []
    for row, nonce in itertools.product(rows, nonces):
        address = hashlib.sha256(base + solana.seed(stem, row, nonce) + owner).digest()
        if re.fullmatch(b"(?i)b.*k", base58.b58encode(address)):
            expected.append((row, nonce, address))
    assert len(expected) > 3
    job = solana.job(base, stem, owner, KeyPattern("b", "k", ignore_case=True).condition)
    assert [solution[:3] for solution in engine.scan(job, rows=rows, nonces=nonces).wait()] == expected
