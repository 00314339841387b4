"""`Prefix.solve`, `scan` and `verify`: every hash, growing nonces, conditions and long messages."""

import hashlib
import itertools
import random
import subprocess
import sys

import pytest
from blake3 import blake3
from Cryptodome.Hash import keccak
from hypothesis import given, settings
from hypothesis import strategies as st

from examples.md5 import md5
from powsmith import api
from powsmith.api import AtLeast, Mask, NoSolution, Prefix, PuzzleError, StartsWith, ZeroBytes
from powsmith.puzzles.prefix.counter import Counter
from tests.devices.support import CUDA, OPENCL, WEBGPU_32, assert_healthy, engines_on

CPU = {"device": "cpu", "threads": 2}
ORACLES = {
    "sha256": lambda message: hashlib.sha256(message).digest(),
    "sha1": lambda message: hashlib.sha1(message).digest(),
    "sha3-256": lambda message: hashlib.sha3_256(message).digest(),
    "keccak256": lambda message: keccak.new(data=message, digest_bits=256).digest(),
    "keccak512": lambda message: keccak.new(data=message, digest_bits=512).digest(),
    "blake2b": lambda message: hashlib.blake2b(message).digest(),
    "blake3": lambda message: blake3(message).digest(),
    md5: lambda message: hashlib.md5(message).digest(),
}


def around(before, after):
    return random.Random(before).randbytes(before), random.Random(after).randbytes(after)


def answers(hash, prefix, suffix, nonces, solves=lambda digest: digest[0] < 64):
    digests = ((nonce, ORACLES[hash](prefix + b"%d" % nonce + suffix)) for nonce in nonces)
    return (answer for answer in digests if solves(answer[1]))


def assert_exact(hash, before, after, nonces):
    prefix, suffix = around(before, after)
    found = Prefix(prefix, suffix, hash=hash, nonces=nonces).scan(2, **CPU)
    assert found
    assert found == list(answers(hash, prefix, suffix, nonces))
    assert_healthy(api.shared_engine(**CPU))


def edge(digits):
    """The last nonces of one length and the first of the next."""
    return range(max(0, 10**digits - 40), 10**digits + 40)


# At these offsets the growing nonce pushes the padding, and then itself, into the next block.
@pytest.mark.parametrize(
    ("hash", "before"),
    [("sha256", 64 + 50), ("sha1", 61), ("keccak256", 131), ("blake2b", 128 + 123), ("blake3", 59)],
)
def test_the_nonce_grows_through_the_end_of_a_block(hash, before):
    for digits in range(1, 15):
        assert_exact(hash, before, 0, edge(digits))


@pytest.mark.parametrize("hash", ["sha1", "sha3-256", "keccak512"])
def test_suffixes_of_any_length(hash):
    for after in [*range(130, 290, 7), 70_000]:
        assert_exact(hash, 3, after, edge(1))


@pytest.mark.parametrize("chunks", [0, 1, 2, 3, 5, 7, 12])
def test_blake3_climbs_its_tree_from_any_chunk(chunks):
    """At 1021 a nonce of three digits ends its chunk, and one of four straddles two."""
    for place, after in itertools.product([61, 1021], [0, 900, 1024, 2100, 5000, 17 * 1024]):
        assert_exact("blake3", 1024 * chunks + place, after, edge(3))


@pytest.mark.parametrize("hash", ["sha256", "keccak256", "blake2b", "blake3"])
def test_a_long_prefix(hash):
    """More than one batch of blocks, or of BLAKE3's chunks. The offsets are compiled already."""
    block, offset = {"sha256": (64, 50), "keccak256": (136, 131), "blake2b": (128, 123), "blake3": (64, 59)}[
        hash
    ]
    assert_exact(hash, 34_000 * block + offset, 0, range(5, 25))


@pytest.mark.parametrize("target", [OPENCL, WEBGPU_32, CUDA])
@pytest.mark.parametrize(("hash", "before", "after"), [("sha1", 61, 70), ("blake3", 2045, 3000)])
def test_growing_nonces_on_every_device(target, hash, before, after):
    prefix, suffix = around(before, after)
    with engines_on(target) as engines:
        found = [
            (part.number(solution.row, solution.nonce), solution.digest)
            for part in Prefix(prefix, suffix, hash=hash, nonces=edge(3)).parts(2)
            for solution in engines().scan(part.job, rows=part.rows, nonces=part.nonces).wait()
        ]
        assert found == list(answers(hash, prefix, suffix, edge(3)))
        assert_healthy(engines())


@pytest.mark.parametrize("bits", [0, 3, 9, 17])
def test_the_lowest_is_what_a_plain_loop_finds(bits):
    prefix, suffix = around(64 + 50, 0)
    looped = answers(
        "sha256", prefix, suffix, itertools.count(), lambda d: not int.from_bytes(d) >> 256 - bits
    )
    assert Prefix(prefix).solve(bits, lowest=True, **CPU) == next(looped)


def test_the_lowest_of_a_range_that_starts_within_a_row():
    prefix, nonces = around(64 + 50, 0)[0], range(123_999_990, 10**12)
    looped = answers("sha256", prefix, b"", nonces, lambda digest: digest[0] == 0)
    assert Prefix(prefix, nonces=nonces).solve(8, lowest=True, **CPU) == next(looped)


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("bits", [0, 9, 14, 20])
def test_ascending_parts_follow_each_other_without_a_gap(bits, gpu):
    following = 57
    for part in itertools.islice(Prefix(b"a", nonces=range(57, 10**12)).parts(bits, True, gpu=gpu), 40):
        assert part.number(part.rows[0], part.nonces[0]) == following
        following += len(part.rows) * len(part.nonces)
        assert part.number(part.rows[-1], part.nonces[-1]) == following - 1


@pytest.mark.parametrize("hash", ["sha256", "blake3"])
def test_few_kernels_serve_all_lengths(hash):
    for offset in range(64):
        parts = Prefix(bytes(offset), hash=hash, nonces=range(10**12)).parts(40, ascending=True)
        puzzles = [part.job.puzzle for part in parts]
        assert len(set(puzzles[:8])) == 1
        assert len(set(puzzles)) == (2 if 53 <= offset <= 56 else 1)


# A short nonce leaves room for the padding; the axes are swapped; they meet at the block's end; 19 digits.
@pytest.mark.parametrize(
    ("before", "end", "digits"), [(43, 2**53, 12), (51, 2**53, 16), (60, 2**53, 13), (47, 2**63, 19)]
)
def test_any_solution_has_the_length_that_hashes_fastest(before, end, digits):
    prefix, _ = around(before, 0)
    nonce, digest = Prefix(prefix, nonces=range(end)).solve(14, **CPU)
    assert (len(str(nonce)), nonce < end) == (digits, True)
    assert digest == hashlib.sha256(prefix + b"%d" % nonce).digest() < b"\0\4"


@settings(derandomize=True, max_examples=300)
@given(st.integers(0, 2), st.integers(1, 2), st.booleans(), st.integers(0, 9999), st.integers(0, 2500))
def test_areas_cover_a_range_exactly_and_in_order(high, low, swapped, start, count):
    counter, numbers = Counter("decimal", 5, high, low, swapped=swapped), range(start, start + count)
    areas = [
        sorted(counter.number(origin, row, nonce) for row in rows for nonce in nonces)
        for origin, rows, nonces in counter.cover(numbers)
    ]
    assert list(itertools.chain(*areas)) == list(numbers)


def test_a_range_of_binary_nonces():
    nonces = range(2**32 - 50, 2**32 + 50)
    found = Prefix(b"", encoding="little", nonces=nonces).scan(1, **CPU)
    assert [answer.nonce for answer in found] == [
        n for n in nonces if hashlib.sha256(n.to_bytes(8, "little")).digest()[0] < 128
    ]


@pytest.mark.parametrize(
    ("goal", "solves"),
    [
        (StartsWith("0XA"), lambda digest: digest.hex().startswith("a")),
        (Mask(bytes(19) + b"\x0f", bytes(19) + b"\x05"), lambda digest: digest[-1] & 15 == 5),
        (AtLeast(15 << 156), lambda digest: digest[0] >= 240),
        (ZeroBytes(1), lambda digest: 0 in digest),
    ],
)
def test_conditions(goal, solves):
    challenge = Prefix(b"abc", hash=api.sha1, nonces=range(300))
    expected = list(answers("sha1", b"abc", b"", range(300), solves))
    assert challenge.scan(goal, **CPU) == expected
    assert [n for n in range(400) if challenge.verify(n, goal)] == [nonce for nonce, _ in expected]


def test_a_hash_of_the_users():
    assert_exact(md5, 70, 5, edge(2))
    challenge = Prefix(b"abcdef", hash=md5)
    assert (challenge.verify(609043, 20), challenge.verify(609042, 20)) == (True, False)


def test_no_solution_and_no_time():
    with pytest.raises(NoSolution, match="from 5 to 1999"):
        Prefix(b"abc", hash="sha1", nonces=range(5, 2000)).solve(100, **CPU)
    with pytest.raises(TimeoutError, match=r"within 0\.2 s"):
        Prefix(b"abc", hash="sha1").solve(100, lowest=True, timeout=0.2, **CPU)


def test_verify_loads_no_back_end():
    program = """
import sys
from powsmith.api import Prefix
for hash in "sha256", "sha1", "sha3-256", "keccak256", "blake2b", "blake3":
    challenge = Prefix(bytes(100_000), hash=hash)
    assert challenge.verify(2**64, 0) and not challenge.verify(7, 64) and not challenge.verify(-1, 0)
print([name for name in ("llvmlite", "pyopencl", "wgpu", "cuda", "numpy") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("make", "error", "advice"),
    [
        (lambda: Prefix(b"", nonces=1000), ValueError, "must be a range"),
        (lambda: Prefix(b"", nonces=range(-1, 5)), ValueError, "from 0 to"),
        (lambda: Prefix(b"", nonces=range(0, 9, 2)), ValueError, "consecutive"),
        (lambda: Prefix(b"", size=3, nonces=range(500)), ValueError, "from 100 to 999"),
        (lambda: Prefix(b"", nonces=range(500)).job(8), ValueError, "use solve"),
        (lambda: Prefix(b"").verify("12", 8), ValueError, "must be an int"),
        (lambda: Prefix(b"", hash=hashlib.md5), PuzzleError, "can be its check="),
        (lambda: Prefix(bytes(3000), hash=md5), ValueError, "2048 bytes together, not 3000"),
        (lambda: Prefix(b"", bytes(9 << 20)).job(8), ValueError, "8.00 MiB at most"),
        (lambda: Prefix(b"", check=ORACLES["sha256"]), ValueError, "only with a hash of your own"),
        (lambda: Prefix(b"", hash="sha1").job(StartsWith("0" * 41)), ValueError, "1 to 40 hex digits"),
    ],
)
def test_bad_input_says_what_is_allowed(make, error, advice):
    with pytest.raises(error, match=advice):
        make()
