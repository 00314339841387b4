"""Searches in a line, and awaiting them."""

import asyncio

import pytest

from powsmith.engine.batch import Action, decide
from powsmith.engine.bridge import Bridge
from powsmith.engine.pacer import Pacer
from tests.engine.fakes import A, B, C, job, nonces_of, roots_from_now, solving
from tests.support import wait_until


def test_only_the_earliest_runs_and_the_queue_counts_as_one(engine, device):
    queue = engine.queue()
    first, *_ = [queue.solve(job(root=root)) for root in (A, B, B, B)]
    assert roots_from_now(device, 10).keys() == {A}
    engine.solve(job(root=C))
    turns = roots_from_now(device, 40)
    assert turns.keys() == {A, C}
    assert min(turns.values()) >= 10
    first.cancel()
    assert (roots_from_now(device, 10).keys(), len(queue)) == ({B, C}, 3)
    queue.cancel()
    assert (roots_from_now(device, 10).keys(), len(queue)) == ({C}, 0)


def test_winding_down_keeps_what_is_under_way(engine, device):
    queue = engine.queue()
    device.going.clear()
    search, unstarted = queue.scan(job(10)), queue.scan(job(10, A))
    wait_until(lambda: device.turns)
    queue.wind_down()
    device.going.set()
    assert nonces_of(search.wait(60)) == solving(job(10), range(search.hashes)) != []
    assert unstarted.wait(60) == []


def test_a_search_that_is_likely_solved_gets_one_slice_at_a_time(engine, device, monkeypatch):
    """Each slice runs until its own hit, so a second one doubles the wait."""
    monkeypatch.setattr(Pacer, "learn", lambda *_: None)  # A slow moment would shrink slices to a few hashes.
    for _ in range(20):
        del device.turns[:]
        found = engine.solve(job(300)).wait().nonce
        *_, last = (piece for turn in device.turns for piece in turn)
        assert last.nonce <= found < last.nonce + last.size


def test_awaiting(engine):
    async def main():
        endless, ended = engine.solve(job()), asyncio.Event()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await endless
        Bridge().when_ended(engine.solve(job(10)), ended.set)
        await ended.wait()
        return endless.cancelled(), await engine.solve(job(10))

    cancelled, solution = asyncio.run(main())
    assert cancelled
    assert solving(job(10), [solution.nonce])


class Stub:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_decisions():
    search, other, plain, pad = Stub(), Stub(), Stub(memory=()), Stub(memory=[1])
    flying = [Stub(program=plain)]
    assert decide(None, None, [], None, 2) is Action.SLEEP
    assert decide(None, None, flying, None, 2) is Action.WAIT
    assert decide(search, plain, flying, None, 2) is Action.START
    assert decide(search, plain, flying, None, 1) is Action.WAIT
    assert decide(search, pad, flying, None, 2) is Action.WAIT
    assert decide(search, pad, [], Stub(search=search), 2) is Action.RESUME
    assert decide(search, pad, [], Stub(search=other), 2) is Action.PREEMPT
