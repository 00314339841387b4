"""Every kind of condition, on every device and in every form, finds what plain Python says."""

import hashlib
import random
from functools import cache

import pytest

from powsmith.api import (
    AtLeast,
    AtMost,
    Bytes,
    Job,
    Mask,
    Puzzle,
    Ranges,
    Score,
    ZeroBytes,
    keccak256,
    select,
    sha256,
)
from tests.devices import oracles
from tests.devices.support import (
    CPU,
    CUDA,
    NARROW_CPUS,
    OPENCL,
    WEBGPU,
    WEBGPU_32,
    assert_healthy,
    engines_on,
    force,
    forms_of,
)

DATA = random.Random(2).randbytes(47)
SIZE = 21  # No whole number of words.
NONCES, ROWS = range(2**32 - 301, 2**32 + 202), range(3)


def _sha(attempt):
    return sha256(attempt.data + Bytes.of([attempt.row], "big") + Bytes.of([attempt.nonce], "big"))[:SIZE]


def _keccaks(attempt):
    """The nonce lies across two words, and bytes move between the hashes."""
    inner = keccak256(attempt.data[:5] + Bytes.of([attempt.nonce], "big") + attempt.data[5:])
    return keccak256(b"\xd6\x94" + inner[12:] + b"\x01")[11:]


def sha_oracle(row, nonce):
    return hashlib.sha256(DATA + row.to_bytes(4) + nonce.to_bytes(8)).digest()[:SIZE]


def keccaks_oracle(_, nonce):
    inner = oracles.keccak256(DATA[:5] + nonce.to_bytes(8) + DATA[5:])
    return oracles.keccak256(b"\xd6\x94" + inner[12:] + b"\x01")[11:]


SIZES = {"data_size": len(DATA), "digest_size": SIZE, "nonces": 2**64}
SHA = Puzzle("sha", _sha, order="little", **SIZES), cache(sha_oracle), ROWS
KECCAKS = Puzzle("keccaks", _keccaks, order="big", **SIZES), cache(keccaks_oracle), range(1)


def matching_bytes(digest, wanted):
    total = 0
    for place in range(SIZE):
        [x], [y] = ((part[place : place + 1] + bytes(3)).words(32, "little") for part in (digest, wanted))
        total += select((x ^ y) & 15 == 0, 1, 0)
    return total


def conditions(digests, order):
    """Each with what it means. Their ends are at real digests, or one short of them."""
    number = lambda digest: int.from_bytes(digest, order)  # noqa: E731
    values = sorted(map(number, digests))
    mask = b"\x10" + bytes(7) + b"\x0c" + bytes(SIZE - 10) + b"\x81"
    value = bytes(a & b for a, b in zip(mask, digests[7], strict=True))
    ranges = [(values[k], values[k + 3] - k % 2) for k in range(0, len(values) - 4, 21)]

    def masked(digest):
        return bytes(a & b for a, b in zip(mask, digest, strict=True)) == value

    def within(digest):
        return any(low <= number(digest) <= high for low, high in ranges)

    def matches(digest):
        return sum(a % 16 == b % 16 for a, b in zip(digest, digests[0], strict=True))

    return {
        "at most": (AtMost(values[40] - 1), lambda digest: number(digest) < values[40]),
        "at least": (AtLeast(values[-40]), lambda digest: number(digest) >= values[-40]),
        "mask": (Mask(mask, value), masked),
        "equal": (Mask(b"\xff" * SIZE, digests[99]), lambda digest: digest == digests[99]),
        "ranges": (Ranges(ranges), within),
        "scattered ranges": (  # So many and so narrow that their filter has buckets.
            Ranges((value, value) for value in values[::11]),
            lambda digest: number(digest) in values[::11],
        ),
        "score": (Score(matching_bytes, 3, data=digests[0]), lambda digest: matches(digest) >= 3),
        "zero bytes, mask and ranges": (
            ZeroBytes(1) & Mask(bytes(SIZE - 1) + b"\1", bytes(SIZE)) & Ranges([(0, values[-99])]),
            lambda digest: 0 in digest and digest[-1] % 2 == 0 and number(digest) <= values[-99],
        ),
    }


def check_conditions(engine, case, names=None):
    puzzle, oracle, rows = case
    attempts = [(row, nonce, oracle(row, nonce)) for row in rows for nonce in NONCES]
    for name, (condition, meaning) in conditions([digest for *_, digest in attempts], puzzle.order).items():
        if names is None or name in names:
            job = Job(puzzle, DATA, condition, oracle, rows=len(rows))
            expected = [attempt for attempt in attempts if meaning(attempt[2])]
            assert expected, name
            assert [found[:3] for found in engine.scan(job, nonces=NONCES).wait()] == expected, name
            assert engine.solve(job, nonces=NONCES).wait()[:3] in expected, name
            assert engine.solve(job, nonces=NONCES, lowest=True).wait()[:3] == expected[0], name
    assert_healthy(engine)


@pytest.mark.parametrize("target", [CPU, NARROW_CPUS[-1], OPENCL, WEBGPU_32, CUDA])
def test_every_kind(target):
    with engines_on(target) as engines:
        check_conditions(engines(), SHA)


@pytest.mark.parametrize("target", [CPU, OPENCL, WEBGPU, CUDA])
def test_chained_keccaks_in_every_form(target, monkeypatch):
    """A real card's first form takes every kind."""
    with engines_on(target) as engines:
        device = engines()._supervisor.workers[0].device
    forms = forms_of(device, Job(KECCAKS[0], DATA, 0))
    real = not device.software and device.name != "cpu"
    if device.name == "cpu":  # It is never given a sliced form, but it can run one.
        forms.append(forms[0]._replace(sliced=4, roll=1, vectors=512 // device.target.processor.vector_bits))
    elif device.software and device.target.exchange:
        forms.append(forms[0]._replace(sliced=8, roll=1))  # Its subgroups have eight threads.
    assert any(form.sliced for form in forms) or not device.target.votes
    for form in forms:
        force(monkeypatch, form)
        with engines_on(target) as engines:
            some = ["zero bytes, mask and ranges"]
            check_conditions(engines(), KECCAKS, None if real and form is forms[0] else some)


def _spread(attempt):
    """Four digests share each top word, and the job's data say where they start."""
    [start] = attempt.data.words(32, "big")
    return Bytes.of([start + (attempt.nonce >> 2), attempt.nonce << 30], "big")


SPREAD = Puzzle("spread", _spread, data_size=4, digest_size=8)


@pytest.mark.parametrize("count", [40, 40_000])
def test_scattered_clusters_of_ranges_are_exact_around_their_ends(engine_on_cpu, count):
    """Clusters share buckets and top words, and some ranges cross from one bucket into the next."""
    chance, ranges = random.Random(count), [(0, 0), (2**64 - 2**31, 2**64 - 1)]
    while len(ranges) < count:
        at = chance.randrange(1, 2**18 - 1) * 2**16 - chance.randrange(200)
        for _ in range(chance.choice([1, 1, 2, 9])):
            end = at + chance.choice([0, 1, 5, 150])
            ranges.append((at << 30, (end << 30) - (end > at and chance.randrange(2))))
            at = end + chance.choice([1, 2, 30])
    job, inside = Job(SPREAD, bytes(4), Ranges(ranges)), set()
    assert job.test.passing < 0.01
    for low, high in ranges:
        inside.update(range(low >> 30, (high >> 30) + 1))
    for low, _ in [*ranges[:2], *chance.sample(ranges, 38)]:
        start = min(max(0, (low >> 32) - 100), 2**32 - 200)
        job.data = start.to_bytes(4)
        found = engine_on_cpu.find_all(job, nonces=range(800))
        assert [each.nonce for each in found] == [n for n in range(800) if 4 * start + n in inside]
        assert found
    assert_healthy(engine_on_cpu)


def test_the_best_by_a_score(engine_on_cpu):
    puzzle, oracle, rows = SHA
    zeros = {(row, nonce): oracle(row, nonce).count(0) for row in rows for nonce in range(20_000)}
    heard, job = [], Job(puzzle, DATA, ZeroBytes(0), oracle, rows=len(rows))
    [best] = engine_on_cpu.scan(job, nonces=range(20_000), best_only=True, on_solution=heard.append).wait()
    assert zeros[best.row, best.nonce] == max(zeros.values())
    scores = [solution.digest.count(0) for solution in heard]
    assert scores == sorted(set(scores))


@pytest.mark.parametrize("probability", [[1, 0.5].__getitem__, lambda n: -1], ids=["short table", "negative"])
def test_a_score_s_probability_is_only_a_hint(engine_on_cpu, probability):
    puzzle, oracle, _ = SHA
    job = Job(puzzle, DATA, Score(matching_bytes, 1, probability, data=bytes(SIZE)), oracle)
    scores = [sum(byte % 16 == 0 for byte in oracle(0, nonce)) for nonce in range(300)]
    [best] = engine_on_cpu.scan(job, nonces=range(300), best_only=True).wait(60)
    assert scores[best.nonce] == max(scores)
    assert engine_on_cpu.solve(job, lowest=True).wait(60).nonce == next(n for n in range(300) if scores[n])


def test_a_new_pattern_compiles_nothing(engine_on_cpu):
    puzzle, oracle, _ = SHA
    for byte in range(1, 20):
        job = Job(puzzle, DATA, Mask(b"\xff" + bytes(SIZE - 1), bytes([byte]) + bytes(SIZE - 1)), oracle)
        assert engine_on_cpu.solve(job).wait().digest[0] == byte
    assert len(engine_on_cpu._supervisor.cpu.loader.loaded) == 1


def test_a_digest_whose_top_word_never_changes_does_not_reach_the_host(engine_on_cpu):
    """The mask is job data, and lies in the last word."""
    checked = []

    def masked(attempt):
        words = zip(
            sha256(Bytes.of([attempt.nonce], "big")).words(32, "big"),
            attempt.data.words(32, "big"),
            strict=True,
        )
        return Bytes.of([word & mask for word, mask in words], "big")

    def check(_, nonce):
        checked.append(nonce)
        return bytes(30) + hashlib.sha256(nonce.to_bytes(4)).digest()[30:]

    job = Job(Puzzle("masked", masked, data_size=32), bytes(30) + b"\xff\xff", 0, check)
    found = engine_on_cpu.scan(job, nonces=range(1000, 300_000)).wait()
    assert [nonce for nonce in checked if nonce >= 1000] == [solution.nonce for solution in found]
    assert [s.nonce for s in found] == [n for n in range(1000, 300_000) if not any(check(0, n))]


@pytest.fixture
def engine_on_cpu():
    with engines_on(CPU.values[0]) as engines:
        yield engines()


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Mask(b"\x0f", b"\x10"), "no bit outside"),
        (lambda: Mask("ff", "00"), "takes bytes"),
        (lambda: Mask(b"\xff", b"\0"), "1 bytes, and the digest 21"),
        (lambda: Ranges([]), "1 to 65,536"),
        (lambda: Ranges([range(5)]), r"\(low, high\)"),
        (lambda: Ranges([(5, 4)]), "low <= high"),
        (lambda: Ranges([(0, 2**168)]), "168 bits"),
        (lambda: AtLeast(-1), "168 bits"),
        (lambda: ZeroBytes(22), "cannot have 22"),
        (lambda: Score(lambda digest: 5, 1), "32-bit word"),
        (lambda: Score(lambda digest: digest.count(0), 1), "AttributeError"),
        (lambda: Score(matching_bytes, 1, 0.5), "function of the score"),
        (lambda: AtMost(5) & ZeroBytes(1) & AtLeast(6), "contradict"),
    ],
)
def test_a_wrong_condition_is_refused(make, advice):
    with pytest.raises(ValueError, match=advice):
        Job(SHA[0], DATA, make())
