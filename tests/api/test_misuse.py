"""A newcomer's mistakes: each gets an error that says what to change, and costs no device."""

import hashlib

import pytest

from powsmith.api import (
    Bytes,
    Engine,
    Job,
    NoSolution,
    Puzzle,
    PuzzleError,
    blake2b,
    lookup,
    repeat,
    rounds,
    scan,
    select,
    sha256,
    solve,
    u32,
    u64,
)
from tests.devices.support import assert_healthy

DATA = b"8 bytes!"


def of(word):
    return sha256(Bytes.of([word], "big"))


def good_hash(attempt):
    return sha256(attempt.data + Bytes.of([attempt.nonce], "big"))


def good_check(row, nonce):
    return hashlib.sha256(DATA + nonce.to_bytes(4, "big")).digest()


GOOD = Puzzle("good", good_hash, data_size=8)


@pytest.fixture(scope="module")
def engine():
    with Engine("cpu", threads=1) as engine:
        yield engine


def assert_refused(engine, job, advice):
    with pytest.raises(PuzzleError, match=advice):
        engine.solve(job).wait()
    assert engine.solve(Job(GOOD, DATA, GOOD.zero_bits(12), good_check)).wait().digest < b"\x00\x10"
    assert_healthy(engine)


HASHES = {
    "if": (lambda a: of(a.nonce if a.nonce > 5 else u32(0)), r"select\("),
    "and": (lambda a: of(select(a.nonce > 5 and a.nonce < 9, 1, 0)), r"& \| ~"),
    "max": (lambda a: of(max(a.nonce, u32(5))), r"select\("),
    "widths": (lambda a: of(a.nonce + u64(1)), r"u32\(\) or u64\(\)"),
    "wide constant": (lambda a: of(a.nonce * (1 << 40)), r"u64\(\)"),
    "condition as number": (lambda a: of((a.nonce > 5) + 1), r"select\("),
    "select on a number": (lambda a: of(select(a.nonce & 1, 1, 2)), "!= 0"),
    "list index": (lambda a: of(u32([1, 2][a.nonce & 1])), r"lookup\("),
    "table of words": (lambda a: of(lookup([a.nonce, a.nonce], a.nonce & 1)), r"select\("),
    "range": (lambda a: [of(a.nonce) for _ in range(a.nonce)], r"repeat\("),
    "shift by a word": (lambda a: of(a.nonce << a.nonce), "plain int"),
    "int shifted by a word": (lambda a: of(1 << a.nonce), r"lookup\("),
    "true division": (lambda a: of(a.nonce / 2), "use //"),
    "str": (lambda a: sha256(a.data + str(a.nonce).encode()), r"decimal\("),
    "f-string": (lambda a: sha256(a.data + f"{a.nonce}".encode()), r"decimal\("),
    "to_bytes": (lambda a: sha256(a.nonce.to_bytes(4, "big")), r"Bytes\.of"),
    "hashlib": (lambda a: hashlib.sha256(a.data).digest(), "hashes of powsmith.api"),
    "word after bytes": (lambda a: sha256(a.data + a.nonce), r"Bytes\.of\(\[word\]"),
    "word after literal": (lambda a: sha256(b"x" + a.nonce), r"Bytes\.of\(\[word\]"),
    "text": (lambda a: sha256("x" + a.data), 'b"text"'),
    "no list": (lambda a: sha256(Bytes.of(a.nonce, "big")), r"\[word\]"),
    "plain int": (lambda a: sha256(Bytes.of([a.nonce, 1], "big")), r"u32\(\)"),
    "order": (lambda a: sha256(Bytes.of([a.nonce], "le")), '"big" or "little"'),
    "index": (lambda a: of(a.data[0]), "slices"),
    "ragged words": (lambda a: of(a.data[:5].words(32, "big")[0]), "pad"),
    "returns words": (lambda a: of(a.nonce).words(32, "big"), r"Bytes\.of"),
    "returns too few": (lambda a: of(a.nonce)[:20], "digest_size"),
    "no nonce": (lambda a: sha256(a.data), r"attempt\.nonce"),
    "loop by nonce": (lambda a: of(repeat(a.nonce, lambda _, s: s, [u32(1)])[0]), "job's data alone"),
    "loop of ints": (lambda a: of(repeat(9, lambda _, s: [s[0] + a.nonce], [1])[0]), r"u32\(\)"),
    "loop loses a word": (lambda a: of(repeat(9, lambda _, s: s[1:], [a.nonce] * 2)[0]), "as many words"),
    "rounds past the last": (lambda a: of(rounds(4, lambda _, s: s, [a.nonce], range(1, 9))[0]), "4 rounds"),
    "long BLAKE2b": (lambda a: blake2b(of(a.nonce), 256)[:32], "1 to 64 bytes"),
    "own bug": (lambda a: of(a.nonse), "AttributeError.*nonse"),
    "far past the data": (lambda a: sha256(a.data_at(1 << 29, 8) + of(a.nonce)), "words of 4 bytes"),
}


@pytest.mark.parametrize(("hash", "advice"), HASHES.values(), ids=HASHES)
def test_mistakes_in_the_hash(engine, hash, advice):
    assert_refused(engine, Job(Puzzle("mine", hash, data_size=8), DATA, 1 << 250, good_check), advice)


CHECKS = {
    "byte order": (lambda _, n: hashlib.sha256(DATA + n.to_bytes(4, "little")).digest(), "disagrees.*order"),
    "hex": (lambda row, n: good_check(row, n).hex(), r"\.digest\(\)"),
    "verdict": (lambda row, n: good_check(row, n)[0] == 0, r"\.digest\(\)"),
    "one argument": (lambda n: good_check(0, n), r"check\(row, nonce\)"),
    "own bug": (lambda _, n: hashlib.sha256(DATA + n).digest(), "TypeError"),
}


@pytest.mark.parametrize("proven", [False, True], ids=["first job", "later job"])
@pytest.mark.parametrize(("check", "advice"), CHECKS.values(), ids=CHECKS)
def test_mistakes_in_the_check(engine, check, advice, proven):
    puzzle = Puzzle("mine", good_hash, data_size=8)
    if proven:
        engine.solve(Job(puzzle, DATA, puzzle.zero_bits(12), good_check)).wait()
    assert_refused(engine, Job(puzzle, DATA, puzzle.zero_bits(20), check), advice)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: Puzzle("mine", good_hash, data_size=8, order="BE"), '"big" or "little"'),
        (lambda: Job(GOOD, "8 bytes!", 1 << 250), r"encode\(\)"),
        (lambda: Job(GOOD, b"short", 1 << 250), "8 bytes of data"),
        (lambda: Job(GOOD, DATA, "0000ffff"), "number of 256 bits"),
        (lambda: solve(Job(GOOD, DATA, 20), device="cpu"), r"zero_bits\(20\)"),
        (lambda: solve(GOOD, device="cpu"), r"Job\(puzzle, data, target\)"),
        (lambda: scan(Job(GOOD, DATA, 0), nonces=1000, device="cpu"), r"range\(1000\)"),
        (lambda: scan(Job(GOOD, DATA, 0), nonces=range(1 << 33), device="cpu"), "within 0 to 4294967295"),
        (lambda: solve(Job(GOOD, DATA, 1 << 250), device="tpu"), "use cpu, gpu, cuda"),
    ],
)
def test_mistakes_in_the_call(call, advice):
    with pytest.raises(ValueError, match=advice):
        call()


def test_a_search_can_end_without_a_solution():
    job = Job(GOOD, DATA, GOOD.zero_bits(100), good_check)
    with pytest.raises(NoSolution):
        solve(job, nonces=range(1000), device="cpu", threads=1)
    with pytest.raises(TimeoutError):
        solve(job, timeout=0.01, device="cpu", threads=1)
