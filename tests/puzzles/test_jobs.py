"""Names, targets, rows and refusals."""

import hashlib
import json
import random
from base64 import b64decode

import pytest

import powsmith
from powsmith.compiler.message import Bytes
from powsmith.engine import Engine
from powsmith.engine.reference import Reference
from powsmith.errors import DeviceError, NoSolution, PuzzleError
from powsmith.puzzles import Job, Puzzle, algorithms, header, nano, webcash
from powsmith.puzzles.nfactor import parse_schedule
from tests.devices import oracles

HEADER = random.Random(2).randbytes(80)


# From Bitcoin Core's tests of its compact numbers.
@pytest.mark.parametrize(
    ("bits", "target"),
    [
        (0x01123456, 0x12),
        (0x02123456, 0x1234),
        (0x03123456, 0x123456),
        (0x04123456, 0x12345600),
        (0x05009234, 0x92340000),
        (0x20123456, 0x123456 << 232),
        (0x2100FFFF, 0xFFFF << 240),
    ],
)
def test_bits_give_a_target(bits, target):
    assert header.target_from_bits(bits) == target


@pytest.mark.parametrize("bits", [0, 0x00123456, 0x01003456, 0x04000000, 0x04923456, 0x21010000, 0xFF123456])
def test_zero_negative_and_overflowing_bits_are_refused(bits):
    with pytest.raises(ValueError, match="no valid target"):
        header.target_from_bits(bits)


@pytest.mark.parametrize("mask", [0, 1, 0x80000000, 0x0000E000, 0x81004203])
def test_rows_are_the_mask_s_versions_in_order(mask):
    job = algorithms.header_job("sha256d", HEADER, 0, mask)
    assert [header.version(HEADER, mask, row) for row in range(job.rows)] == oracles.versions(HEADER, mask)


@pytest.mark.parametrize(
    ("text", "n"),
    [
        ("scrypt", 1024),
        (" Scrypt : 2048 ", 2048),
        ("scrypt-jane:0", 2),
        ("scrypt-jane:30", 2**31),
        ("scrypt-jane", 2**15),
        ("scrypt-jane:yac", 2**15),
        ("scrypt-jane:LEO", 32),  # Before the coin's start.
        ("scrypt-jane:1367991200, 4, 9", 1024),
        ("scrypt-jane:1400000000,7,9", 256),
    ],
)
def test_names_give_n(text, n):
    header = bytes(68) + (1_400_000_000).to_bytes(4, "little") + bytes(8)
    assert algorithms.header_job(text, header, 0).data[:4] == n.to_bytes(4, "little")


def test_yacoin_s_version_7_fixes_the_nfactor_and_other_coins_read_a_64_bit_time():
    block = b"\7" + bytes(67) + (2**32 + 1_400_000_000).to_bytes(8, "little") + bytes(8)
    assert parse_schedule("YAC").nfactor(block) == 21
    assert parse_schedule("1400000000,4,30").nfactor(block) == (170 * 30 - 2320) // 100


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sha256", "unknown algorithm"),
        ("sha256d:1", "unknown algorithm"),
        ("nano", "no block headers"),
        ("scrypt:", "must be a number"),
        ("scrypt:1000", "power of two"),
        ("scrypt:1", "power of two"),
        ("scrypt:4294967296", "power of two"),
        ("scrypt-jane:31", "from 0 to 30"),
        ("scrypt-jane:-1", "from 0 to 30"),
        ("scrypt-jane:0,9,4", "the least first"),
        ("scrypt-jane:1,2", "no N-factor"),
        ("scrypt-jane:DOGE", "none of YAC"),
    ],
)
def test_bad_algorithms_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        algorithms.header_job(text, HEADER, 0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: algorithms.header_job("sha256d", HEADER + bytes(4), 0), "80 bytes, not 84"),
        (lambda: algorithms.header_job("scrypt-jane", b"", 0), "80 or 84 bytes, not 0"),
        (lambda: algorithms.header_job("scrypt", HEADER, 0, 1), "only sha256d rolls"),
        (lambda: algorithms.header_job("sha256d", HEADER, 0, 2**32), "mask has 32 bits"),
        (lambda: algorithms.header_job("sha256d", HEADER, 2**256), "256 bits"),
        (lambda: nano.job(bytes(31), 0), "32 bytes, not 31"),
        (lambda: nano.job(bytes(32), -1), "64 bits"),
        (lambda: webcash.job([bytes(65)], 0), "whole blocks"),
        (lambda: webcash.job([], 0), "at least one prefix"),
        (lambda: webcash.stamped(b"{", 1, 257), "0 to 256 bits"),
        (lambda: Puzzle("long", None, data_size=0, digest_size=1024), "4 to 64 bytes"),
    ],
)
def test_bad_jobs_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("n", [2, 16, 2048, 2**15])
def test_the_cpu_s_single_hash_is_hashlib_s_scrypt(engine, n):
    """It checks all finds from N = 65536 on, which `hashlib` refuses."""
    block = random.Random(n).randbytes(80)
    job = algorithms.header_job(f"scrypt:{n}", block, 0)
    job.check = None
    assert engine.digest(job, 0, int.from_bytes(block[-4:], "little")) == oracles.scrypt(block, n)


def test_a_job_whose_known_answer_is_wrong_is_refused(engine):
    real = algorithms.header_job("scrypt-jane:4", HEADER, 0).self_test
    wrong = Job(real.puzzle, real.data, 0, pad_lines=33, known=(real.known[0] + 1, real.known[1]))
    with pytest.raises(PuzzleError, match="not the answer that its job gives as known"):
        engine.digest(wrong, 0, 0)


def test_a_cpu_that_misses_the_known_answer_checks_nothing(monkeypatch):
    job = algorithms.header_job("sha256d", HEADER, 0)
    job.check = None
    monkeypatch.setattr(Reference, "_computed", lambda *_: bytes(32))
    with Engine("cpu", threads=1) as engine, pytest.raises(DeviceError, match="nothing can be checked"):
        engine.digest(job, 0, 0)


@pytest.mark.parametrize(
    ("words", "pad_lines", "cause"), [(16, 0, "as pad_lines"), (8, 1, "a multiple of 16 words")]
)
@pytest.mark.parametrize("check", [None, lambda *_: bytes(4)], ids=["unchecked", "checked"])
def test_a_scratchpad_that_would_crash_the_process_is_refused(engine, words, pad_lines, cause, check):
    def hash(attempt):
        def fill(line, state):
            attempt.pad.store(line, state * words, when=line == 0)
            return [state[0] * 3]

        return Bytes.of(attempt.pad.sweep(lambda line, _: line < 1, fill, [attempt.nonce]), "big")

    job = Job(Puzzle("padded", hash, data_size=0, digest_size=4), b"", 0, check, pad_lines=pad_lines)
    with pytest.raises(ValueError, match=cause):
        engine.solve(job).wait()


def test_a_stamped_preimage_is_json_and_its_secret_reaches_no_device(engine):
    opening = b'{"webcash": ["e1:secret:' + b"5ec2e7" * 11 + b'"], "difficulty": 12, '
    job = webcash.stamped(opening, 1_800_000_000, 12)
    solution = engine.solve(job, rows=range(123_456_789, 10**9)).wait()
    preimage = webcash.preimage(opening, 1_800_000_000, solution)
    assert int.from_bytes(hashlib.sha256(preimage).digest()) < 2**244
    report = json.loads(b64decode(preimage), parse_float=str)
    assert (report["timestamp"], report["nonce"]) == (f"1800000000.{solution.row}", 10**6 + solution.nonce)
    secret_part = preimage[: 4 * len(opening) // 3]
    assert not any(secret_part[k : k + 8] in job.data + job.table for k in range(len(secret_part) - 8))


def with_bits(bits):
    return HEADER[:72] + bits.to_bytes(4, "little") + HEADER[76:]


@pytest.mark.parametrize(
    ("algorithm", "oracle"),
    [("sha256d", oracles.sha256d), ("scrypt-jane:4", lambda block: oracles.scrypt_jane(block, 32))],
)
def test_grind_changes_only_the_nonce(algorithm, oracle):
    solved = powsmith.grind(bytearray(with_bits(0x1F7FFFFF)), algorithm, device="cpu", threads=1)
    assert solved[:76] == with_bits(0x1F7FFFFF)[:76]
    assert int.from_bytes(oracle(solved), "little") <= 0x7FFFFF << 224


def test_grind_refuses_and_times_out():
    for bad, cause in (
        (HEADER.hex(), "bytes.fromhex"),
        (HEADER[1:], "not 79"),
        (with_bits(0), "no valid target"),
    ):
        with pytest.raises(ValueError, match=cause):
            powsmith.grind(bad)
    with pytest.raises(TimeoutError):
        powsmith.grind(with_bits(0x03000001), timeout=0.01, device="cpu", threads=1)


def test_a_header_s_nonces_can_run_out(engine):
    with pytest.raises(NoSolution):
        engine.solve(algorithms.header_job("sha256d", HEADER, 1), nonces=range(2**32 - 10**5, 2**32)).wait()
