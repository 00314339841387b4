"""What only a real card is fast or large enough for."""

import hashlib
import itertools
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

import pytest

from powsmith.api import Prefix, Ranges
from powsmith.devices import registry
from powsmith.errors import DeviceError, PowsmithError
from powsmith.puzzles import algorithms, nano
from tests.devices import oracles
from tests.devices.support import assert_healthy, open_engine, program_of
from tests.support import vectors

pytestmark = pytest.mark.gpu
HEADER = bytes(range(80))


@pytest.fixture(params=registry.GPU_BACKENDS)
def card(request):
    try:
        real = [device for device in registry.discover(request.param) if not device.software]
    except DeviceError as error:
        pytest.skip(str(error))
    return real[0].name if real else pytest.skip(f"{request.param} has only software devices")


def test_all_nonces_of_real_headers(card):
    with open_engine(card) as engine:
        for vector in vectors("bitcoin")["vectors"]:
            header, target = bytes.fromhex(vector["header"]), int(vector["target"], 16)
            search = engine.scan(algorithms.header_job("sha256d", header, target))
            nonces = [solution.nonce for solution in search.wait()]
            assert vector["nonce"] in nonces
            assert (len(set(nonces)), search.hashes) == (len(nonces), 2**32)
            for nonce in nonces:
                assert int.from_bytes(oracles.sha256d(oracles.with_nonce(header, nonce)), "little") <= target
        assert_healthy(engine)


def test_short_searches_from_many_threads_while_the_engine_closes(card):
    """A caller's own thread may launch these."""
    threshold, found = 2**64 - 2**44, []

    def ask(engine, thread):
        with suppress(CancelledError, PowsmithError):
            for count in itertools.count():
                root = bytes([thread]) + count.to_bytes(31)
                found.append((root, engine.find(nano.job(root, threshold)).nonce))

    with ThreadPoolExecutor() as pool, open_engine(card) as engine:
        engine.warm(nano.job(bytes(32), threshold))
        asking = [pool.submit(ask, engine, 0)]
        wait(asking, 0.3)
        asking += [pool.submit(ask, engine, thread) for thread in (1, 2, 3)]
        wait(asking, 0.3)
        assert_healthy(engine)
    assert [each.result() for each in asking] == [None] * 4
    assert {root[0] for root, _ in found} == {0, 1, 2, 3}
    for root, nonce in found:
        digest = hashlib.blake2b(nonce.to_bytes(8, "little") + root, digest_size=8).digest()
        assert int.from_bytes(digest, "little") >= threshold


def test_megabytes_of_ranges_after_a_small_job(card):
    challenge, nonces = Prefix(b"challenge:"), range(200_000)
    job = challenge.job(Ranges((k << 240, (k << 240) + (1 << 230) - 1) for k in range(1 << 16)))
    digests = (hashlib.sha256(b"challenge:%d" % (challenge.first + nonce)).digest() for nonce in nonces)
    expected = [digest for digest in digests if int.from_bytes(digest[2:4]) < 64]
    with open_engine(card) as engine:
        engine.scan(nano.job(bytes(32), 2**64 - 1), nonces=range(2**30)).wait()
        found = engine.scan(job, rows=range(1), nonces=nonces).wait()
        assert [solution.digest for solution in found] == expected
        searches = [engine.solve(job) for _ in range(64)]
        assert all(int.from_bytes(challenge.digest(challenge.number(s.wait()))[2:4]) < 64 for s in searches)
        assert_healthy(engine)


@cache
def scrypt_solutions(n, count):
    """The nonces of HEADER whose hash starts with four zero bits."""
    with ThreadPoolExecutor() as pool:
        digests = pool.map(lambda nonce: oracles.scrypt(oracles.with_nonce(HEADER, nonce), n), range(count))
        return [nonce for nonce, digest in enumerate(digests) if digest[-1] < 16]


@pytest.mark.parametrize(
    ("n", "count", "gap", "gib"),
    [
        (1 << 15, 1100, 1, 7),
        (1024, 60_001, 1, 7),
        (1024, 60_001, 2, 7),
        (1024, 60_001, 3, 7),
        (1024, 100_001, 1, 32),
    ],
    ids=["few lanes", "all lanes", "all lanes at gap 2", "all lanes at gap 3", "waves"],
)
def test_lanes_beyond_4_gib_and_a_full_card(card, n, count, gap, gib):
    """An offset that wrapped would corrupt two lanes. A full card may use another kernel."""
    job = algorithms.header_job(f"scrypt:{n}", HEADER, 2**252 - 1)
    with open_engine(card, memory=gib << 30, lookup_gap=gap) as engine:
        found = engine.scan(job, nonces=range(count)).wait()
        assert [solution.nonce for solution in found] == scrypt_solutions(n, count)
        assert_healthy(engine)
        if count == 1100 and program_of(engine, job).plan.lanes < count:
            pytest.skip(f"{card} has too little memory to reach past 4 GiB")


def test_a_real_block_at_nfactor_21(card):
    """Each lane has 512 MiB over the lookup gap, and the block's nonce is the batch's 32nd."""
    vector = next(v for v in vectors("scrypt-jane")["vectors"] if v["name"] == "Yacoin block 1964617")
    job = algorithms.header_job("scrypt-jane", bytes.fromhex(vector["header"]), int(vector["target"], 16))
    with open_engine(card, lookup_gap=2, memory=12 << 30) as engine:
        [solution] = engine.scan(job, nonces=range(vector["nonce"] - 31, vector["nonce"] + 1)).wait()
        assert (solution.nonce, solution.digest.hex()) == (vector["nonce"], vector["pow_hash"])
        assert_healthy(engine)
