"""Who gets the device: priorities, fairness, batches that pause, throttling, the size of launches."""

import threading
import time
from itertools import groupby
from types import SimpleNamespace

import pytest

from powsmith.compiler.cost import Cost
from powsmith.engine import loader, pacer, tuner
from powsmith.engine.areas import Area
from powsmith.engine.batch import Batch
from powsmith.engine.pacer import Pacer
from powsmith.engine.programs import Capacity, Launch
from powsmith.engine.search import Every
from powsmith.kernels.launch import LaunchArrays, Outcome
from tests.engine.fakes import A, B, C, Fake, job, nonces_of, roots_from_now, solving
from tests.support import wait_until


def test_priority_is_strict_and_may_change(engine, device):
    low, high = engine.solve(job(root=A)), engine.solve(job(root=B), priority=1)
    assert roots_from_now(device, 10).keys() == {B}
    low.priority = 2
    assert roots_from_now(device, 10).keys() == {A}
    low.cancel()
    assert roots_from_now(device, 10).keys() == {B}
    assert not high.done()


def test_equal_priorities_all_get_turns_and_the_easiest_most(engine, device):
    for expected, root in (2**62, A), (2**61, B), (2**60, C):
        engine.solve(job(expected, root))
    turns = roots_from_now(device, 40)
    assert min(turns[A], turns[B]) >= 8
    assert turns[C] >= 20


def test_an_easy_search_does_not_wait_behind_impossible_ones(engine, device):
    device.going.clear()
    for _ in range(300):
        engine.solve(job(root=A))
    easy = engine.scan(job(10, B), nonces=range(100))
    device.going.set()
    assert nonces_of(easy.wait()) == solving(job(10, B), range(100))
    assert next(k for k, turn in enumerate(device.turns) if turn[0].data == B) <= 4


def test_one_launch_carries_many_easy_jobs(engine, device):
    engine.warm(job())
    engine.throttle(0)
    searches = [engine.solve(job(4, bytes([k]) * 32)) for k in range(20)]
    wait_until(lambda: all(search.cost for search in searches))  # The device's thread has seen them.
    engine.throttle(1)
    assert all(solving(search.job, [search.wait().nonce]) for search in searches)
    assert len({piece.data for piece in device.turns[0]}) == 20


def test_warming_is_not_starved_by_a_higher_priority(engine, device):
    engine.solve(job(), priority=5)
    wait_until(lambda: device.turns)
    warming = threading.Thread(target=engine.warm, args=(job(pad_lines=1),), daemon=True)
    warming.start()
    warming.join(60)
    assert len(device.modules) == 2


def test_a_kernel_that_cannot_be_tuned_still_runs(engine, caplog, monkeypatch):
    monkeypatch.setattr(loader, "remembered", lambda *_: None)
    monkeypatch.setattr(tuner.Race, "run", lambda _: 1 / 0)
    engine.warm(job())
    assert "stays untuned" in caplog.text
    assert engine.solve(job(10)).wait()


@pytest.mark.parametrize("turns", [2, 3])
def test_batches_alternate_whole_between_equal_searches(engine, device, turns):
    """An even number of turns once brought the easier search first at the end of every batch."""
    engine.throttle(0)
    engine.solve(job(2**60, A, turns))
    engine.solve(job(2**61, B, turns))
    engine.throttle(1)
    assert roots_from_now(device, 16 * turns)[B] >= 6 * turns
    batches = [len(list(group)) for _, group in groupby(device.turns[: 16 * turns])]
    assert set(batches) == {turns}


def test_a_long_batch_shares_the_device_with_other_puzzles(engine, device):
    for loaded in job(pad_lines=10**6), job():
        engine.warm(loaded)
    engine.solve(job(2**60, A, pad_lines=10**6))
    engine.solve(job(2**60, B, pad_lines=10**6))  # It waits for the scratchpad, and must not take C's turns.
    engine.solve(job(root=C))
    assert roots_from_now(device, 20)[C] >= 8


def test_a_higher_priority_takes_the_scratchpad_and_the_batch_is_run_again(engine, device):
    device.going.clear()
    low = engine.scan(job(5, A, pad_lines=5), nonces=range(200))
    wait_until(lambda: device.turns)
    high = engine.scan(job(5, B, pad_lines=5), nonces=range(200), priority=1)
    device.going.set()
    for search in high, low:
        assert nonces_of(search.wait()) == solving(search.job, range(200))
    assert device.roots() == [A] + [B] * 5 + [A] * 5


def test_cancelling_frees_the_scratchpad_in_the_middle_of_a_batch(engine, device):
    endless = engine.solve(job(root=A, pad_lines=10**6))
    wait_until(lambda: device.turns)
    endless.cancel()
    assert engine.solve(job(5, B, pad_lines=2)).wait()
    wait_until(lambda: [module.closed for module in device.modules] == [True, False])


def test_throttling_to_zero_pauses(engine, device):
    engine.warm(job())
    engine.throttle(0, "fake:0")
    search = engine.solve(job(10))
    with pytest.raises(TimeoutError):
        search.result(0.2)
    assert not device.turns
    engine.throttle(1)
    assert search.wait()


@pytest.mark.parametrize("duty", [1e-6, 1e-300])
def test_a_rest_is_in_proportion_and_ends_when_the_throttle_opens(engine, device, duty):
    engine.throttle(duty)
    search = engine.solve(job())
    wait_until(lambda: search.hashes)
    time.sleep(0.1)
    assert len(device.turns) == 1
    engine.throttle(1)
    wait_until(lambda: len(device.turns) > 5)


@pytest.mark.parametrize("duty", [-0.1, 1.1, float("nan")])
def test_a_duty_is_a_share(engine, duty):
    with pytest.raises(ValueError, match="from 0 to 1"):
        engine.throttle(duty)


@pytest.mark.parametrize("wait", [0.001, 0.005, 0.02])
def test_busy_python_threads_do_not_shrink_launches_to_nothing(monkeypatch, wait):
    """A GPU's launch is several calls, after each of which the GIL may take 5 ms to come back."""
    monkeypatch.setattr(pacer, "_wait_for_gil", lambda: wait)
    pace, rate = pacer.Pacer(1000), 1e9
    for _ in range(200):
        pace.learn(pace.budget, 5 * wait + pace.budget / rate, wanted_seconds=0.002)
    assert pace.budget / rate > 2 * wait


def test_a_driver_that_is_compiling_holds_up_no_other_puzzle(engine, device):
    load, compiling, compiled = device.load, threading.Event(), threading.Event()

    def slow_for_scratchpads(artifact, memory=()):
        if memory:
            compiling.set()
            compiled.wait()
        return load(artifact, memory)

    device.load = slow_for_scratchpads
    slow = engine.solve(job(10, pad_lines=2))
    compiling.wait()
    try:
        assert engine.solve(job(10)).wait(60)
    finally:
        compiled.set()
    assert slow.wait(60)


def test_launches_that_are_slow_to_copy_do_not_shrink_to_nothing():
    search = Every(job(), Area(0, 1, 0, 2**64), 0)
    search.cost = Cost(1, 0)
    search.test.data += bytes(5 << 20)
    loaded = SimpleNamespace(pacer=Pacer(10**5), tuning=False, building=False)
    program = SimpleNamespace(device=Fake("slow"), memory=())
    for _ in range(30):
        portion = search.take(Capacity(1, 1, 2**31), loaded.pacer.budget)
        batch = Batch(program, [portion], loaded, alone=False)
        batch.launch = Launch(LaunchArrays([portion.slice]), None)
        batch.seconds = 0.015 + portion.area.size / 1e10  # The copying, and then the hashing.
        batch.note_speed([portion], [Outcome([], True, portion.area.size)])
    assert loaded.pacer.budget / 1e10 > 0.03
