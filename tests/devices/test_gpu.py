"""What only a real card is fast or large enough for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from powsmith.devices import registry
from powsmith.errors import DeviceError
from powsmith.puzzles import algorithms
from tests.devices import oracles
from tests.devices.support import assert_healthy, open_engine
from tests.support import vectors

pytestmark = pytest.mark.gpu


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


def test_lanes_beyond_4_gib(card):
    """One batch of lanes with 4 MiB each fills more than 4 GiB; an offset that wrapped would corrupt two."""
    n, header, target = 1 << 15, bytes(range(80)), 1 << 252
    nonces = range(1100)
    with ThreadPoolExecutor() as pool:
        digests = list(pool.map(lambda nonce: oracles.scrypt(oracles.with_nonce(header, nonce), n), nonces))
    job = algorithms.header_job(f"scrypt:{n}", header, target)
    with open_engine(card, memory=6 << 30, lookup_gap=1) as engine:
        found = engine.scan(job, nonces=nonces).wait()
        [driver] = engine.working_on(job)
        if driver.programs[job.puzzle, n].program.lanes < len(nonces):
            pytest.skip(f"{card} has too little memory")
        assert [s.nonce for s in found] == [
            k for k in nonces if int.from_bytes(digests[k], "little") <= target
        ]
        assert_healthy(engine)


def test_a_real_block_at_nfactor_21(card):
    """Each lane has 512 MiB over the lookup gap, and the block's nonce is the batch's 32nd."""
    vector = next(v for v in vectors("scrypt-jane")["vectors"] if v["name"] == "Yacoin block 1964617")
    job = algorithms.header_job("scrypt-jane", bytes.fromhex(vector["header"]), int(vector["target"], 16))
    with open_engine(card, lookup_gap=2) as engine:
        [solution] = engine.scan(job, nonces=range(vector["nonce"] - 31, vector["nonce"] + 1)).wait()
        assert (solution.nonce, solution.digest.hex()) == (vector["nonce"], vector["pow_hash"])
        assert_healthy(engine)
