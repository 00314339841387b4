"""Searches that a waiting caller runs or checks on its own thread."""

import gc
import threading
import weakref

import pytest

from powsmith.engine import Engine, inline, loader
from powsmith.engine.search import Key
from powsmith.errors import NoSolution, PuzzleError
from powsmith.puzzles import Job
from tests.devices.support import assert_healthy
from tests.engine.fakes import Fake, install, job, nonces_of, solving
from tests.support import wait_until


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However slow this machine is, the caller keeps its search."""
    monkeypatch.setattr(inline, "WAITING_SECONDS", 1e6)


@pytest.fixture(scope="module", params=[1, 3])
def warm(request):
    with Engine("cpu", threads=request.param) as engine:
        engine.warm(job())
        engine.scan(job(), nonces=range(10**5)).result(60)
        yield engine
        assert_healthy(engine)


def checked_by(threads, expected):
    """A job that notes the threads on which it is checked."""
    plain = job(expected)

    def check(row, nonce):
        threads.add(threading.current_thread())
        return plain.check(row, nonce)

    return Job(plain.puzzle, plain.data, plain.target, check)


def idle(engine):
    [worker] = engine.working_on(job())
    wait_until(lambda: not engine.scheduler.searches and not worker._running)
    return worker


def test_each_kind_of_search_is_exact_without_the_device_s_thread(warm):
    threads, nonces = set(), range(2**32 - 60_001, 2**32 + 60_000)
    wanted, launches = checked_by(threads, 20_000), idle(warm).launches
    expected = solving(wanted, nonces)
    assert len(expected) > 2
    assert nonces_of(warm.find_all(wanted, nonces=nonces)) == expected
    assert warm.find(wanted, nonces=nonces).nonce in expected
    assert warm.find(wanted, nonces=nonces, lowest=True).nonce == expected[0]
    [best] = warm.find_all(wanted, nonces=nonces, best_only=True)
    assert best.digest[::-1] == max(wanted.check(0, nonce)[::-1] for nonce in expected)
    with pytest.raises(NoSolution):
        warm.find(wanted, nonces=range(nonces.start, expected[0]))
    assert (threads, idle(warm).launches) == ({threading.current_thread()}, launches)


def test_callers_and_the_device_s_thread_take_turns_with_the_cpu_s_threads(warm):
    wanted, nonces = job(5000), range(50_001)
    expected = solving(wanted, nonces)
    for turn in range(200):
        background = warm.scan(wanted, nonces=nonces) if turn % 3 == 0 else None
        assert nonces_of(warm.find_all(wanted, nonces=nonces)) == expected
        assert not background or nonces_of(background.result(60)) == expected


@pytest.mark.parametrize("claimed", [2, 10**9])
def test_many_hits_are_left_to_the_engine_s_threads(warm, claimed):
    """Even if the job was not expected to have many."""
    threads, nonces = set(), range(2001)
    wanted = checked_by(threads, 2)
    wanted.expected = claimed
    idle(warm)
    assert nonces_of(warm.find_all(wanted, nonces=nonces)) == solving(job(2), nonces)
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("call", ["find", "find_all"])
def test_a_timeout_does_not_wait_for_a_check(warm, monkeypatch, call):
    monkeypatch.setattr(inline, "WAITING_SECONDS", 0.03)
    plain, over = job(10**5), threading.Event()
    stuck = Job(plain.puzzle, plain.data, plain.target, lambda *at: over.wait(60) and plain.check(*at))
    idle(warm)
    try:
        with pytest.raises(TimeoutError):
            getattr(warm, call)(stuck, 0.5, nonces=range(10**6))
    finally:
        over.set()


def test_the_device_s_thread_finishes_what_the_caller_has_no_time_for(warm, monkeypatch):
    wanted, nonces = job(20_000), range(200_000)
    ran, slices = inline._ran, []

    def a_part(supervisor, worker, loaded, search, hashes):
        slices.append(search)
        return len(slices) == 1 and ran(supervisor, worker, loaded, search, 50_000)

    monkeypatch.setattr(inline, "_ran", a_part)
    launches = idle(warm).launches
    assert nonces_of(warm.find_all(wanted, nonces=nonces)) == solving(wanted, nonces)
    assert len(slices) == 2
    assert idle(warm).launches > launches


def test_an_engine_that_is_dropped_after_a_search_needs_no_collection():
    card = Fake()
    engine = Engine([card])
    engine.warm(job())
    gc.disable()
    try:
        engine.find(job(300))
        alive = weakref.ref(engine)
        del engine
        wait_until(lambda: card.closed and not alive())
    finally:
        gc.enable()


def test_a_check_that_raises_ends_only_the_caller_s_search(warm):
    plain = job(10**5)
    with pytest.raises(PuzzleError, match="ZeroDivisionError"):
        warm.find(Job(plain.puzzle, plain.data, plain.target, lambda row, nonce: 1 / 0))
    assert solving(plain, [warm.find(plain).nonce])


def test_the_caller_checks_what_a_device_s_thread_has_found(engine):
    engine.warm(job())
    threads = set()
    assert solving(job(300), [engine.find(checked_by(threads, 300)).nonce])
    assert threads == {threading.current_thread()}


def test_short_searches_add_up_to_tuning(monkeypatch):
    monkeypatch.setattr(loader, "_TUNE_AFTER", 0.2)
    with Engine("cpu", threads=1) as engine:
        engine.find(job(10**5))
        loaded = idle(engine).loader.loaded[Key.of(job())]
        wait_until(lambda: engine.find(job(10**6)) and (loaded.tuning or loaded.tuned))


def test_short_searches_add_up_to_looking_for_gpus(monkeypatch):
    monkeypatch.setattr(loader, "_TUNE_AFTER", 1e6)
    install(monkeypatch, cuda=[Fake("cuda:0")])
    with Engine(threads=1) as engine:
        wait_until(lambda: len(engine.stats()) == 2 or not engine.find(job(10**6)))
