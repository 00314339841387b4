"""The prefix puzzle against hashlib."""

import hashlib
import random
from itertools import product

import pytest

from powsmith.api import Job, Prefix, scan, solve
from tests.devices.support import CPU, CUDA, OPENCL, WEBGPU_32, assert_healthy, engines_on


def text(size, seed):
    return random.Random(seed).randbytes(size)


def oracle(hash, digest_size):
    if hash == "sha256":
        return lambda message: hashlib.sha256(message).digest()
    return lambda message: hashlib.blake2b(message, digest_size=digest_size).digest()


def written(number, encoding, size):
    return str(number).encode() if encoding == "decimal" else number.to_bytes(size, encoding)


def assert_exact(engine, hash, before, after, encoding, size, digest_size=32):
    """Scan the last rows and nonces, where every digit is in use, and see that they count consecutively."""
    prefix, suffix, digest = text(before, 1), text(after, 2), oracle(hash, digest_size)
    puzzle = Prefix(prefix, suffix, hash=hash, encoding=encoding, size=size, digest_size=digest_size)
    job = puzzle.job(1)
    rows, nonces = range(job.rows)[-3:], range(job.puzzle.nonces)[-111:]
    end = 10**size if encoding == "decimal" else 256**size
    numbers = [end - (job.rows - row) * job.puzzle.nonces + nonce for row in rows for nonce in nonces]
    messages = {number: prefix + written(number, encoding, size) + suffix for number in numbers}
    expected = [(n, message, digest(message)) for n, message in messages.items() if digest(message)[0] < 128]
    found = engine.scan(job, rows=rows, nonces=nonces).wait()
    assert expected
    assert [(puzzle.number(s), puzzle.message(s), s.digest) for s in found] == expected
    assert_healthy(engine)


@pytest.fixture(scope="module")
def cpu():
    with engines_on(("cpu", {})) as engines:
        yield engines()


@pytest.mark.parametrize(
    "case",
    [
        ("sha256", 0, 0, "decimal", 15),
        ("sha256", 40, 0, "decimal", 15),  # The padding just fits,
        ("sha256", 40, 1, "decimal", 15),  # and just does not.
        ("sha256", 64 + 49, 0, "decimal", 15),  # The nonce ends its block,
        ("sha256", 1000 * 64 + 63, 70, "decimal", 18),  # and straddles two.
        ("sha256", 61, 5000, "big", 8),
        ("sha256", 7, 0, "little", 5),
        ("sha256", 3, 0, "big", 1),
        ("sha256", 2, 0, "decimal", 1),
        ("blake2b", 0, 120, "little", 8, 64),  # A full last block, with none after it,
        ("blake2b", 0, 121, "little", 8, 64),  # and one byte more.
        ("blake2b", 256, 0, "big", 3, 5),
        ("blake2b", 3 * 128 + 121, 120 + 3 * 128, "decimal", 15),
    ],
    ids=lambda case: "-".join(map(str, case)),
)
def test_edges_of_blocks(cpu, case):
    assert_exact(cpu, *case)


def test_every_suffix_length_through_three_blocks(cpu):
    for hash, after in product(["sha256", "blake2b"], range(0, 400, 3)):
        assert_exact(cpu, hash, 0, after, "little", 8, 64 if hash == "blake2b" else 32)


@pytest.mark.parametrize("target", [CPU, OPENCL, WEBGPU_32, CUDA])
@pytest.mark.parametrize("hash", ["sha256", "blake2b"])
def test_on_every_device(target, hash):
    with engines_on(target) as engines:
        assert_exact(engines(), hash, 133, 300, "decimal", 15)


@pytest.mark.parametrize("hash", ["sha256", "sha1"])
def test_raw_jobs_at_the_edges_of_their_loops(hash):
    """Five whole blocks make a loop. The nonce leaves the suffix at each place within a word."""
    cases = [(319, 0, 1), (320, 382, 2), (383, 383, 3), (49, 320, 15), (60, 367, 16), (0, 2048, 9)]
    for before, after, size in cases:
        prefix, suffix = text(before, 1), text(after, 2)
        shape = Prefix(prefix, suffix, hash=hash, size=size)
        message = b"%b%d%b" % (prefix, shape.first, suffix)
        assert shape.raw_job(0).interpreted(0, 0) == hashlib.new(hash, message).digest()


@pytest.mark.parametrize(
    ("encoding", "size", "before", "after"),
    [("decimal", 15, 70, 3), ("little", 6, 70, 3), ("big", 7, 999, 1049)],
)
def test_a_raw_jobs_puzzle_serves_any_data_of_its_lengths(cpu, encoding, size, before, after):
    shape = Prefix(bytes(before), bytes(after), encoding=encoding, size=size)
    like, prefix, suffix = shape.raw_job(2), text(before, 1), text(after, 2)
    job = Job(like.puzzle, prefix + suffix, like.target, rows=like.rows)
    numbers = [shape.first + row * job.puzzle.nonces + nonce for row in (7, 8) for nonce in range(99)]
    found = cpu.scan(job, rows=range(7, 9), nonces=range(99)).wait()
    assert [shape.number(solution) for solution in found] == [
        n for n in numbers if hashlib.sha256(prefix + written(n, encoding, size) + suffix).digest()[0] < 64
    ]


def test_lengths_share_kernels():
    """At one place in the block there are two: with further blocks, and without."""
    lengths = product([10, 74, 10 + 64 * 99], [0, 1, 20, 64, 200, 1000, 20_000])
    puzzles = {Prefix(bytes(before), bytes(after)).job(20).puzzle for before, after in lengths}
    assert len({puzzle.trace().fingerprint for puzzle in puzzles}) == 2


def test_decimal_text_is_the_number_as_python_writes_it():
    puzzle = Prefix(b"challenge", size=3)
    found = scan(puzzle.job(0), device="cpu", threads=1)
    assert [puzzle.nonce(solution) for solution in found] == [str(n).encode() for n in range(100, 1000)]


def test_solve_reaches_the_bits():
    puzzle = Prefix(b"challenge:", b":end")
    number = puzzle.number(solve(puzzle.job(17), device="cpu", threads=1))
    assert number < 2**53
    assert int.from_bytes(hashlib.sha256(b"challenge:%d:end" % number).digest()) >> 256 - 17 == 0


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Prefix("text"), "str.encode"),
        (lambda: Prefix(b"", hash="md5"), "sha256, sha1, .* or a function"),
        (lambda: Prefix(b"", encoding="hex"), "'decimal' or 'big' or 'little'"),
        (lambda: Prefix(b"", size=19), "1 to 18"),
        (lambda: Prefix(b"", encoding="big", size=0), "1 to 8"),
        (lambda: Prefix(b"", digest_size=20), "sha256 is 32"),
        (lambda: Prefix(b"").job(257), "0 to 256"),
        (lambda: Prefix(b"").job("20"), "0 to 256"),
    ],
)
def test_bad_input_says_what_is_allowed(make, advice):
    with pytest.raises(ValueError, match=advice):
        make()
