"""A hash of a user's own may give the scratchpad lines of any size, and may ignore its team and gap."""

import hashlib

import pytest

from powsmith.compiler.message import Bytes
from powsmith.compiler.team import gather, spread
from powsmith.compiler.words import u32
from powsmith.errors import PuzzleError
from powsmith.hashes.mixes import SALSA8
from powsmith.hashes.pbkdf2 import Hash, pbkdf2
from powsmith.hashes.romix import romix
from powsmith.hashes.sha256 import sha256
from powsmith.puzzles import Job, Puzzle
from tests.devices.support import CPU, CUDA, NARROW_CPUS, OPENCL, WEBGPU, assert_healthy, engines_on

LINES, STEP = 4, 0x9E3779B1


def job(words, check):
    def hash(attempt):
        def fill(line, state):
            attempt.pad.store(line, [state[0] + k for k in range(words)], when=line < LINES)
            return [state[0] * STEP + 1]

        def read(_, state):
            [x] = state
            for word in attempt.pad.load(x >> 30, [u32(0)] * words):
                x = x * STEP ^ word
            return [x]

        state = attempt.pad.sweep(lambda line, _: line < LINES, fill, [attempt.nonce])
        return Bytes.of(attempt.pad.sweep(lambda step, _: step < LINES, read, state), "big")

    puzzle = Puzzle("lines", hash, data_size=0, digest_size=4, order="big")
    return Job(puzzle, b"", 1 << 31, check, pad_rows=LINES)


def plain(words, x):
    lines = []
    for _ in range(LINES):
        lines.append([(x + k) % 2**32 for k in range(words)])
        x = (x * STEP + 1) % 2**32
    for _ in range(LINES):
        for word in lines[x >> 30]:
            x = x * STEP % 2**32 ^ word
    return x


@pytest.mark.parametrize("target", [CPU, NARROW_CPUS[-1], OPENCL, WEBGPU, CUDA])
def test_a_line_of_any_size_is_exact_or_refused(target):
    with engines_on(target) as engines:
        for words in 1, 4, 6, 20:
            for check in None, lambda _, nonce, words=words: plain(words, nonce).to_bytes(4):
                with pytest.raises(PuzzleError, match="a multiple of 16 words"):
                    engines(lookup_gap=1).scan(job(words, check), nonces=range(100)).wait()
        for words in 16, 48:
            found = engines(lookup_gap=1).scan(job(words, None), nonces=range(100)).wait()
            assert [s.nonce for s in found] == [k for k in range(100) if plain(words, k) <= 1 << 31]
        assert_healthy(engines(lookup_gap=1))


def test_a_hash_that_ignores_the_gap_is_refused():
    with engines_on(CPU.values[0]) as engines, pytest.raises(PuzzleError, match=r"ignores pad\.gap"):
        engines(lookup_gap=2).scan(job(16, None), nonces=range(100)).wait()


def test_a_hash_may_use_the_scratchpad_beside_romix():
    """At gap 2, romix alone would halve the lines."""
    block = hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 1, 128)

    def hash(attempt):
        pad = attempt.pad

        def keep(step, words):
            pad.store(step + LINES // pad.gap - 1, words)
            return [word & 0 for word in words]

        def fetch(step, words):
            return pad.load(step + LINES // pad.gap - 1, words)

        words = [word ^ attempt.nonce for word in attempt.data.words(32, "little")]
        words = spread(romix(SALSA8, words, u32(LINES), pad), pad.team)
        for body in keep, fetch:
            words = pad.sweep(lambda step, _: step < 1, body, words)
        return pbkdf2(Hash(sha256, 64), Bytes(b"password"), Bytes.of(gather(words, pad.team), "little"), 32)

    job = Job(Puzzle("beside", hash, data_size=128, order="big"), block, 2**256 - 1, pad_lines=LINES)
    with engines_on(CPU.values[0]) as engines:
        found = engines(lookup_gap=2).scan(job, nonces=range(40)).wait()
    assert found[0].digest == hashlib.scrypt(b"password", salt=b"salt", n=LINES, r=1, p=1, dklen=32)
    assert len({solution.digest for solution in found}) == 40
