"""Real blocks and published vectors."""

import pytest

from powsmith.compiler.message import Bytes
from powsmith.compiler.words import select, u32
from powsmith.engine import Engine
from powsmith.hashes.mixes import CHACHA8
from powsmith.hashes.romix import romix
from powsmith.puzzles import Job, Puzzle, algorithms, header, webcash
from powsmith.puzzles.nfactor import parse_schedule
from tests.devices import oracles
from tests.support import vectors


def assert_found_in_its_window(engine, algorithm, vector, reach):
    block, nonce = bytes.fromhex(vector["header"]), vector["nonce"]
    assert header.target(block) == int(vector["target"], 16)
    job = algorithms.header_job(algorithm, oracles.with_nonce(block, 0), header.target(block))
    found = engine.scan(job, nonces=range(max(0, nonce - reach), nonce + reach)).wait()
    assert [(header.solved(block, s), s.digest.hex()) for s in found if s.nonce == nonce] == [
        (block, vector["pow_hash"])
    ], vector["name"]


def test_bitcoin_headers(engine):
    for vector in vectors("bitcoin")["vectors"]:
        assert_found_in_its_window(engine, "sha256d", vector, 50_000)


def test_rolling_recovers_the_version_of_bitcoin_headers(engine):
    mask = algorithms.BIP_320_MASK
    for vector in vectors("bitcoin")["vectors"][-8:-4]:
        block, nonce = bytes.fromhex(vector["header"]), vector["nonce"]
        other = (int.from_bytes(block[:4], "little") ^ mask).to_bytes(4, "little") + block[4:]
        job = algorithms.header_job("sha256d", other, header.target(block), mask)
        [solution] = engine.scan(job, nonces=range(nonce - 5, nonce + 6)).wait()
        assert header.solved(other, solution, mask) == block


def test_litecoin_headers(engine):
    for vector in vectors("litecoin")["vectors"]:
        assert_found_in_its_window(engine, "scrypt", vector, 50)


def test_webcash_first_nonces(engine):
    searches = [vector for vector in vectors("webcash")["vectors"] if "first_nonce" in vector]
    assert searches
    for vector in searches:
        prefix = vector["preimage"][: vector["prefix_length"]].encode()
        first = engine.scan(webcash.job([prefix], 2 ** (256 - vector["difficulty"]) - 1)).wait()[0]
        assert (first.nonce, first.digest.hex()) == (vector["first_nonce"], vector["hash"])


def digest(engine, algorithm, block):
    return engine.digest(algorithms.header_job(algorithm, block, 0), 0, int.from_bytes(block[-4:], "little"))


def test_scrypt_jane_hashes(engine):
    """The real blocks at N-factor 21 are among them."""
    for vector in vectors("scrypt-jane")["vectors"]:
        block = bytes.fromhex(vector["header"])
        algorithm = "scrypt-jane" if vector["origin"] == "real" and vector["network"] == "mainnet" else None
        found = digest(engine, algorithm or f"scrypt-jane:{vector['nfactor']}", block)
        assert found.hex() == vector["pow_hash"], vector["name"]


def test_the_oracle_of_the_battery_is_scrypt_jane():
    for vector in vectors("scrypt-jane")["vectors"]:
        if vector["nfactor"] < 6:
            found = oracles.scrypt_jane(bytes.fromhex(vector["header"]), 2 << vector["nfactor"])
            assert found.hex() == vector["pow_hash"]


def test_scrypt_jane_searches(engine):
    jane = vectors("scrypt-jane")
    for vector in jane["vectors"]:
        if vector["nfactor"] == 4 and "nonce" in vector:
            assert_found_in_its_window(engine, "scrypt-jane:4", vector, 100)
    for work in jane["getwork"]:
        target = int.from_bytes(bytes.fromhex(work["target"]), "little")
        job = algorithms.header_job("scrypt-jane:4", bytes.fromhex(work["header"]), target)
        first = engine.scan(job, nonces=range(400)).wait()[0]
        assert (first.nonce, first.digest.hex()) == (work["first_nonce"], work["pow_hash"])


def test_the_search_kernel_finds_a_real_block_at_nfactor_21():
    """At a gap, so that a whole vector of lanes fits 2 GiB."""
    vector = next(v for v in vectors("scrypt-jane")["vectors"] if v["name"] == "Yacoin block 1964617")
    with Engine("cpu", threads=1, memory=2 << 30) as engine:
        assert_found_in_its_window(engine, "scrypt-jane", vector, 1)


def test_yacoin_s_nfactor_schedule():
    def nfactor(time):
        return parse_schedule("YAC").nfactor(b"\3" + bytes(67) + time.to_bytes(4, "little") + bytes(8))

    for step in vectors("scrypt-jane")["nfactor_schedule"]:
        assert nfactor(step["time"] - 1) == step["nfactor_one_second_earlier"]
        assert nfactor(step["time"]) == min(step["nfactor"], 25)


@pytest.mark.parametrize("number", [0, 1])
def test_the_reference_library_s_self_tests(engine, number):
    """The second has r = 8 and p = 16. ROMix is a puzzle here, whose nonce picks 64 bytes of its result."""
    vector = vectors("scrypt-jane")["self_test"][number]
    password, salt = bytes.fromhex(vector["password"]), bytes.fromhex(vector["salt"])
    size, n = 128 * vector["r"], 2 << vector["nfactor"]

    def hash(attempt):
        lines, *block = attempt.data.words(32, "little")
        mixed, part = romix(CHACHA8, block, lines, attempt.pad), [u32(0)] * 16
        for k in range(size // 64):
            part = [
                select(attempt.nonce == k, new, old) for new, old in zip(mixed[16 * k :], part, strict=False)
            ]
        return Bytes.of(part, "little")

    puzzle = Puzzle("romix", hash, data_size=4 + size, digest_size=64)
    small = Job(puzzle, b"\2\0\0\0" + bytes(range(128)) * vector["r"], 0, pad_lines=2)
    blocks, mixed = oracles.keccak_pbkdf2(password, salt, size * vector["p"]), b""
    for start in range(0, len(blocks), size):
        job = Job(
            puzzle, n.to_bytes(4, "little") + blocks[start : start + size], 0, pad_lines=n, self_test=small
        )
        mixed += b"".join(engine.digest(job, 0, part) for part in range(size // 64))
    assert oracles.keccak_pbkdf2(password, mixed, 64).hex() == vector["output"]
