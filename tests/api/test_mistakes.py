"""Whatever is wrong with a puzzle, its search ends with a PuzzleError, and nothing else suffers."""

import asyncio
import math
import random
import sys
import threading

import pytest

from powsmith.api import (
    SALSA8,
    Bytes,
    Engine,
    Job,
    Prefix,
    Puzzle,
    PuzzleError,
    halves,
    join,
    lookup,
    repeat,
    romix,
    select,
    u32,
    u64,
)
from powsmith.engine import loader
from tests.devices.support import CPU, CUDA, OPENCL, WEBGPU, assert_healthy, engines_on
from tests.engine.fakes import job, solving
from tests.support import wait_until

LINES = 4


def filled(attempt, x):
    def fill(line, state):
        attempt.pad.store(line, [state[0] + k for k in range(16)], when=line < LINES)
        return [state[0] * 5 + 1]

    return attempt.pad.sweep(lambda line, _: line < LINES, fill, [x])[0]


def swept(attempt, x, body, going=lambda step, _: step < 3):
    return attempt.pad.sweep(going, lambda step, state: [body(step, state[0])], [x])[0]


def loaded(attempt, x, line):
    return attempt.pad.load(line, [x] * 16)[3] ^ x


def stored(attempt, x, line, when):
    attempt.pad.store(line, [x] * 16, when)
    return x + 1


def escaped(x):
    seen = []
    repeat(3, lambda _, state: seen.extend(state) or state, [x])
    return seen[0]


# Each takes the attempt and a word that depends on the nonce. These show only once the kernel runs:
WHILE_RUNNING = {
    "unmasked line": lambda a, x: swept(a, filled(a, x), lambda _, y: loaded(a, y, y)),
    "store past the end": lambda a, x: swept(a, x, lambda i, y: stored(a, y, i + LINES - 1, i < 3)),
    "past the table": lambda _, x: lookup([1, 2, 3], x & 3) + x,
    "past the table at a late nonce": lambda a, x: lookup([1, 2, 3], select(a.nonce == 150, 3, 0)) + x,
    "past the data at a late nonce": lambda a, x: a.data_at(a.nonce // 150, 4).words(32, "big")[0] + x,
}
MISTAKES = WHILE_RUNNING | {
    "halves of 32 bits": lambda _, x: halves(x)[1],
    "join of 64 bits": lambda _, x: u32(join(u64(x), x)),
    "unwritten line": lambda a, x: swept(a, x, lambda _, y: loaded(a, y, y & 3)),
    "endless sweep": lambda a, x: swept(a, x, lambda _, y: y + 1, lambda step, _: step >= 0),
    "sweep by a number": lambda a, x: swept(a, x, lambda _, y: y, lambda step, _: step),
    "sweep by an int": lambda a, x: swept(a, x, lambda _, y: y, lambda *_: True),
    "wide line": lambda a, x: swept(a, filled(a, x), lambda _, y: loaded(a, y, u64(y & 3))),
    "wide words": lambda a, x: swept(a, x, lambda i, y: u32(stored(a, u64(y), i, i < 3))),
    "store by a number": lambda a, x: swept(a, x, lambda i, y: stored(a, y, i, i)),
    "store by the hash": lambda a, x: swept(a, x, lambda i, y: stored(a, y, i, y < 9)),
    "load in a loop": lambda a, x: swept(
        a, x, lambda _, y: repeat(2, lambda i, s: [loaded(a, s[0], i)], [y])[0]
    ),
    "load outside": lambda a, x: loaded(a, x, u32(0)),
    "sweep in a loop": lambda a, x: repeat(2, lambda _, s: [filled(a, s[0])], [x])[0],
    "rows and a pad": lambda a, x: filled(a, x + a.row),
    "variable after its loop": lambda _, x: escaped(x) + x,
    "variable in another loop": lambda _, x: repeat(2, lambda _, s, y=escaped(x): [s[0] + y], [x])[0],  # noqa: B008
    "count by the nonce": lambda _, x: repeat(x, lambda _, s: [s[0] + 1], [x])[0],
    "count by an index": lambda _, x: repeat(3, lambda i, s: repeat(i, lambda _, t: [t[0] * 3], s), [x])[0],
    "negative count": lambda _, x: repeat(-1, lambda _, s: s, [x])[0],
    "huge count": lambda a, x: repeat(a.data.words(32, "big")[0], lambda _, s: [s[0] * 3], [x])[0],
    "condition as a word": lambda _, x: x < 5,
    "odd table": lambda _, x: lookup([1, 2], x, bits=8),
    "exit": lambda *_: sys.exit(),
    "recursion": lambda a, x: MISTAKES["recursion"](a, x),
}


def wrong_job(name, seed):
    """The mistake stands among some random operations that do no harm."""

    def stirred(x, chance):
        for _ in range(chance.randrange(4)):
            x = (x * (chance.getrandbits(32) | 1)).rotr(chance.randrange(32)) ^ chance.getrandbits(32)
        return x

    def hash(attempt):
        chance = random.Random(seed)
        return Bytes.of([stirred(MISTAKES[name](attempt, stirred(attempt.nonce, chance)), chance)], "big")

    return Job(Puzzle("wrong", hash, data_size=4, digest_size=4), b"\xff" * 4, 2**31, pad_lines=LINES)


def assert_only_refused(engine, names, seeds):
    for seed in seeds:
        for name in names:
            error = engine.scan(wrong_job(name, seed), nonces=range(200)).exception(120)
            assert type(error) is PuzzleError, f"{name}, seed {seed}: {error!r}"
    assert solving(job(50), [engine.solve(job(50)).wait().nonce])
    assert_healthy(engine)


def test_wrong_puzzles_yield_nothing_but_puzzle_errors():
    with Engine("cpu", threads=2) as engine:
        assert_only_refused(engine, MISTAKES, range(2))


@pytest.mark.parametrize("target", [CPU, OPENCL, WEBGPU, CUDA])
def test_each_device_s_kernel_sees_what_the_host_cannot(target):
    """The check is content with anything, so only the kernel can tell."""
    with engines_on(target) as engines:
        for name in WHILE_RUNNING:
            wrong = wrong_job(name, 0)
            wrong.check = wrong.interpreted if "late" in name else lambda *_: bytes(4)
            with pytest.raises(PuzzleError, match="past"):
                engines().scan(wrong, nonces=range(200)).wait(120)
        assert_healthy(engines())


def test_a_lane_past_the_last_nonce_is_no_mistake():
    table = list(range(100, 0, -1))
    puzzle = Puzzle(
        "few", lambda a: Bytes.of([lookup(table, a.nonce)], "big"), data_size=0, digest_size=4, nonces=100
    )
    with Engine("cpu", threads=1) as engine:
        assert [s.nonce for s in engine.scan(Job(puzzle, b"", 2)).wait()] == [98, 99]


def mixed(attempt):
    [n] = attempt.data.words(32, "little")
    return Bytes.of(romix(SALSA8, [attempt.nonce + k for k in range(32)], n, attempt.pad)[:8], "little")


MIXED = Puzzle("mixed", mixed, data_size=4)


def test_romix_with_too_few_rows():
    with Engine("cpu", threads=1) as engine, pytest.raises(PuzzleError, match="raise the job's pad_lines"):
        engine.solve(Job(MIXED, (32).to_bytes(4, "little"), 2**255, pad_lines=16)).wait(120)


def test_a_large_romix_needs_no_check():
    with Engine("cpu", threads=1) as engine:
        assert engine.solve(Job(MIXED, (16384).to_bytes(4, "little"), 2**254, pad_lines=16384)).wait(120)


def test_what_one_search_waits_for_holds_up_no_other():
    """A hash that is being traced, a self-test's check and two callbacks wait until the others are done."""
    over, waiting = threading.Event(), set()

    def stall(name, result=None):
        waiting.add(name)
        over.wait()
        return result

    slow = Puzzle("slow", lambda a: stall("trace", Bytes.of([a.nonce], "big")), data_size=0, digest_size=4)
    plain = Puzzle("plain", lambda a: Bytes.of([a.nonce], "big"), data_size=0, digest_size=4)
    with Engine("cpu", threads=1) as engine:
        stalled = [
            engine.scan(Job(slow, b"", 0), nonces=range(9)),
            engine.scan(
                Job(plain, b"", 0, lambda _, nonce: stall("check", nonce.to_bytes(4))), nonces=range(9)
            ),
            engine.scan(job(2), nonces=range(9), on_solution=lambda _: stall("callback")),
        ]
        engine.throttle(0)
        engine.scan(job(), nonces=range(9)).add_done_callback(lambda _: stall("end"))
        engine.throttle(1)
        wait_until(lambda: len(waiting) == 4)
        assert solving(job(10**5), [engine.solve(job(10**5)).wait(120).nonce])
        over.set()
        assert [len(search.wait(120)) for search in stalled] == [1, 1, 0]


def test_only_a_light_job_is_run_by_the_caller():
    """The caller holds the GIL meanwhile, and cannot time out."""

    def checked_by_the_caller(suffix):
        threads, made = set(), Prefix(b"x", bytes(suffix)).job(8)
        check, made.check = made.check, lambda *at: threads.add(threading.current_thread()) or check(*at)
        for _ in range(3):
            assert engine.solve(made).wait().digest[0] == 0
        return threading.current_thread() in threads

    with Engine("cpu", threads=1) as engine:
        assert checked_by_the_caller(100)
        assert not checked_by_the_caller(512 << 10)


def test_programs_are_dropped(monkeypatch):
    monkeypatch.setattr(loader, "MAX_PROGRAMS", 3)
    with Engine("cpu", threads=1) as engine:
        for k in range(10):
            puzzle = Puzzle(
                "one of many", lambda a, k=k: Bytes.of([a.nonce ^ k], "big"), data_size=0, digest_size=4
            )
            assert engine.solve(Job(puzzle, b"", 0), nonces=range(99)).wait().nonce == k
            wait_until(lambda: not engine.scheduler.searches)  # Until then, its program counts as needed.
        assert len(engine._supervisor.cpu.loader.loaded) == 3


def cancelled(*_):
    raise asyncio.CancelledError


PLAIN = Puzzle("plain", lambda a: Bytes.of([a.nonce], "big"), data_size=0, digest_size=4)
WRONG_OPTIONS = {
    "a wrong known answer": {"known": (1, bytes(4))},
    "a known answer without its nonce": {"known": bytes(4)},
    "rows that are no int": {"rows": 2.0},
    "a check that is cancelled": {"check": cancelled},
    "a check that is cancelled late": {"check": lambda _, n: n.to_bytes(4) if n < 100 else cancelled()},
}


@pytest.mark.parametrize("name", WRONG_OPTIONS)
def test_a_wrong_job_ends_only_its_search(name):
    with Engine("cpu", threads=1) as engine:
        with pytest.raises(ValueError):
            engine.find_all(Job(PLAIN, b"", 200, **WRONG_OPTIONS[name]), 60, nonces=range(300))
        assert engine.find(Job(PLAIN, b"", 0), 60, nonces=range(300)).nonce == 0
        assert_healthy(engine)


@pytest.mark.parametrize("priority", ["high", None, math.nan])
def test_a_priority_without_an_order_is_refused(priority):
    with Engine("cpu", threads=1) as engine:
        search = engine.solve(job())
        with pytest.raises(ValueError, match="priority"):
            search.priority = priority
        with pytest.raises(ValueError, match="priority"):
            engine.solve(job(), priority=priority)


def test_a_callback_that_exits_ends_no_thread_of_the_engine():
    with Engine("cpu", threads=1) as engine:
        engine.throttle(0)
        search = engine.scan(job(), nonces=range(99))
        search.add_done_callback(sys.exit)
        engine.throttle(1)
        assert search.wait(60) == []
        assert solving(job(10**4), [engine.find(job(10**4), 60).nonce])
