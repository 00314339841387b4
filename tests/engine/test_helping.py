"""A search that one slice is sure to solve still ends sooner on several devices."""

import pytest

from powsmith.engine import Engine
from powsmith.engine.pacer import Pacer
from tests.engine.fakes import A, B, Fake, job, solving
from tests.support import wait_until


@pytest.mark.parametrize(
    ("expected", "can_stop", "devices"),
    [(32, True, 3), (32, False, 1), (2, True, 1)],
    ids=["worth it", "nothing could stop them", "not worth a launch"],
)
def test_idle_devices_join_a_short_search(expected, can_stop, devices, monkeypatch):
    monkeypatch.setattr(Pacer, "learn", lambda *_: None)  # A launch keeps one nonce for each lane.
    fakes = [Fake(f"fake:{number}") for number in range(3)]
    with Engine(fakes) as engine:
        engine.warm(job())
        wait_until(lambda: not any(worker._running for worker in engine.working_on(job())))
        for fake in fakes:
            fake.going.clear()
            fake.can_stop = can_stop
        search = engine.solve(job(expected, A))
        wait_until(lambda: sum(A in fake.roots() for fake in fakes) >= devices)
        engine.solve(job(root=B), priority=-1)  # Whoever has not joined takes this.
        wait_until(lambda: all({A, B} & set(fake.roots()) for fake in fakes))
        assert sum(A in fake.roots() for fake in fakes) == devices
        for fake in fakes:
            fake.going.set()
        assert solving(search.job, [search.wait(60).nonce])
