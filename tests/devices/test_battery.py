"""One battery for all devices: a search gives exactly the attempts that an independent hash says solve."""

import random
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import pytest

from powsmith.errors import NoSolution
from powsmith.puzzles import Job, algorithms, nano, webcash
from tests.devices import oracles
from tests.devices.support import TARGETS, assert_healthy, engines_on

BYTES = random.Random(1).randbytes(512)
ROOT, HEADER, LONG_HEADER = BYTES[:32], BYTES[32:112], BYTES[112:196]
MASK = 0x9FF00005  # Scattered, with the top and bottom bits.
VERSIONS = oracles.versions(HEADER, MASK)
PREFIXES = [b64encode(bytes([k % 256, k // 256]) + BYTES[:94]) for k in range(300)]
UNEQUAL = [b64encode(BYTES[k : k + 48 * (1 + k % 4)]) for k in range(300)]
OPENING, TIMESTAMP = b'{"webcash": ["e1:secret:0123"], "difficulty": 1, ', 1_800_000_000


class Case(NamedTuple):
    job: Callable  # Of a target.
    digest: Callable  # Of a row and a nonce.
    order: str
    areas: list[tuple[range, range]]  # Rows and nonces, of lengths that fit no vector or work group.
    gap: int | None = None
    higher_wins: bool = False


def retargeted(make, *arguments):
    """Midstates are slow to make, and a stamped job takes only whole bits."""
    made = cache(lambda: make(*arguments))
    return lambda target: Job((j := made()).puzzle, j.data, target, j.check, rows=j.rows, table=j.table)


def stamped_digest(row, nonce):
    last = b'"timestamp": %d.%09d, "nonce":    1' % (TIMESTAMP, row)
    return oracles.webcash(b64encode(OPENING.ljust(96) + last), nonce)


def memory_hard(algorithm, oracle, header, n, count, gaps):
    digest = cache(lambda _, nonce: oracle(oracles.with_nonce(header, nonce), n))
    areas = [(range(1), range(2**32 - count, 2**32))]
    case = Case(lambda target: algorithms.header_job(algorithm, header, target), digest, "little", areas)
    name = algorithm.partition(":")[0]
    return {f"{name}-{len(header)}-gap{gap}": case._replace(gap=gap) for gap in gaps}


def one_row(*ranges):
    return [(range(1), nonces) for nonces in ranges]


# With half of all nonces solving, 20,011 of them fill the hit buffer more than twice.
# Rows go past what one slice takes, and the Webcash ranges carry from one group of three digits to the next.
WEBCASH_AREAS = [(range(2, 5), range(10**6 - 2003, 10**6)), (range(300), range(995, 1006))]
CASES = {
    "nano": Case(
        lambda threshold: nano.job(ROOT, threshold),
        lambda _, work: oracles.nano(ROOT, work),
        "little",
        one_row(range(2**32 - 1003, 2**32 + 998), range(20_011), range(2**64 - 1001, 2**64), range(7, 8)),
        higher_wins=True,
    ),
    "sha256d": Case(
        lambda target: algorithms.header_job("sha256d", HEADER, target),
        lambda _, nonce: oracles.sha256d(oracles.with_nonce(HEADER, nonce)),
        "little",
        one_row(range(2**32 - 2001, 2**32), range(2**31 - 10_000, 2**31 + 10_011), range(1)),
    ),
    "sha256d+roll": Case(
        lambda target: algorithms.header_job("sha256d", HEADER, target, MASK),
        lambda row, nonce: oracles.sha256d(
            oracles.with_nonce(VERSIONS[row].to_bytes(4, "little") + HEADER[4:], nonce)
        ),
        "little",
        [(range(4091, 4096), range(2**32 - 1001, 2**32)), (range(3, 1030), range(2**31 - 5, 2**31 + 6))],
    ),
    "webcash-equal": Case(
        retargeted(webcash.job, PREFIXES, 0),
        lambda row, nonce: oracles.webcash(PREFIXES[row], nonce),
        "big",
        WEBCASH_AREAS,
    ),
    "webcash-unequal": Case(
        retargeted(webcash.job, UNEQUAL, 0),
        lambda row, nonce: oracles.webcash(UNEQUAL[row], nonce),
        "big",
        WEBCASH_AREAS,
    ),
    "webcash-stamped": Case(
        retargeted(webcash.stamped, OPENING, TIMESTAMP, 0),
        stamped_digest,
        "big",
        [(range(10**9 - 3, 10**9), range(10**6 - 2003, 10**6)), (range(999_900, 1_000_200), range(11))],
    ),
    **memory_hard("scrypt", oracles.scrypt, HEADER, 1024, 301, [1]),
    **memory_hard("scrypt-jane:5", oracles.scrypt_jane, LONG_HEADER, 64, 75, [1, 2, 3, 32]),
    **memory_hard("scrypt-jane:4", oracles.scrypt_jane, HEADER, 32, 37, [1]),
}


@cache
def ranking(name, rows, nonces):
    """Every attempt as (row, nonce, digest, value), the best first."""
    case = CASES[name]
    digests = [(row, nonce, case.digest(row, nonce)) for row in rows for nonce in nonces]
    attempts = [(*attempt, int.from_bytes(attempt[2], case.order)) for attempt in digests]
    return sorted(attempts, key=lambda attempt: attempt[3], reverse=case.higher_wins)


def just_short_of(case, attempt):
    """A target that the attempt misses by the last bit, so it passes the filter and fails the test."""
    return attempt[3] + (1 if case.higher_wins else -1)


@pytest.fixture(scope="module", params=TARGETS)
def engines(request):
    with engines_on(request.param) as engines:
        yield engines


@pytest.mark.parametrize("name", CASES)
def test_searches_agree_with_the_oracle(engines, name):
    """Both modes are in one test so that, under xdist, one worker compiles the kernel."""
    case = CASES[name]
    engine = engines(lookup_gap=case.gap, memory=64 << 20)
    for rows, nonces in case.areas:
        ranked, area = ranking(name, rows, nonces), {"rows": rows, "nonces": nonces}
        check_all_mode(engine, case, ranked, area)
        check_first_mode(engine, case, ranked, area)
    assert_healthy(engine)


def check_all_mode(engine, case, ranked, area):
    for count in {1, min(5, len(ranked)), -(-len(ranked) // 2), len(ranked)}:
        search = engine.scan(case.job(ranked[count - 1][3]), **area)
        assert search.wait() == sorted(ranked[:count])
        assert search.hashes == len(ranked)
    few = min(5, len(ranked)) - 1
    assert engine.scan(case.job(just_short_of(case, ranked[few])), **area).wait() == sorted(ranked[:few])
    assert engine.scan(case.job(ranked[-1][3]), best_only=True, **area).wait() == ranked[:1]


def check_first_mode(engine, case, ranked, area):
    # Submitted together, so that one launch carries several jobs.
    counts = [1, 1, 1, min(5, len(ranked)), -(-len(ranked) // 2)]
    searches = [engine.solve(case.job(ranked[count - 1][3]), **area) for count in counts]
    hopeless = engine.solve(case.job(just_short_of(case, ranked[0])), **area)
    for count, search in zip(counts, searches, strict=True):
        assert search.wait() in ranked[:count]
    with pytest.raises(NoSolution):
        hopeless.wait()
