"""Launches that do not fit a device's memory, and how much one launch carries."""

import pytest

from powsmith.devices import Run
from powsmith.engine import Engine, scheduler, worker
from powsmith.errors import NotEnoughMemory
from tests.engine.fakes import Fake, FakeModule, job, nonces_of, padded, roots_from_now, silent, solving
from tests.support import wait_until


class Small(Fake):
    """It reports a launch that does not fit at once or, like a device in another process, `late`."""

    def __init__(self, name="fake:0", late=False, **options):
        super().__init__(name, **options)
        self.late, self.most_bytes, self.most_launches = late, 1 << 20, 2
        self.in_flight = self.overlaps = self.failures = self.mishaps = 0

    def load(self, artifact, memory=()):
        return SmallModule(self)


class SmallModule(FakeModule):
    def start(self, tasks, results, threads):
        device = self.device

        def fail():
            device.failures += 1
            raise NotEnoughMemory("it is full")

        full = len(tasks) > device.most_bytes or device.in_flight == device.most_launches
        if self.proved and (full or device.mishaps):
            device.mishaps = 0
            return Run(fail) if device.late else fail()
        run = super().start(tasks, results, threads)
        device.overlaps += device.in_flight
        device.in_flight += 1

        def wait():
            run.wait()
            device.in_flight -= 1

        return Run(wait, run.stop)


@pytest.mark.parametrize("late", [False, True])
def test_only_the_search_that_fits_no_device_is_refused(late):
    devices, small, nonces = [Small("fake:0", late), Small("fake:1", late)], job(300), range(3000)
    with Engine(devices) as engine:
        engine.warm(small)
        engine.throttle(0)
        before, large, after = (engine.scan(each, nonces=nonces) for each in (small, padded(1 << 20), small))
        engine.throttle(1)
        with pytest.raises(NotEnoughMemory, match="it is full; it is full"):
            large.wait(60)
        assert nonces_of(before.wait(60)) == nonces_of(after.wait(60)) == solving(small, nonces)
        assert not any(device.retired for device in engine.stats())


def test_launches_overlap_again_once_there_is_room(monkeypatch):
    monkeypatch.setattr(worker, "_CRAMPED_SECONDS", 0.05)
    device = Small(answer=silent)
    device.most_launches = 1
    with Engine([device]) as engine:
        search = engine.scan(job())
        wait_until(lambda: device.failures >= 2)
        device.most_launches = 2
        wait_until(lambda: device.overlaps >= 10)
        assert not search.done()


def test_a_search_survives_one_failure_just_after_another_was_refused():
    device, small, nonces = Small(), job(300), range(3000)
    with Engine([device]) as engine:
        engine.warm(small)
        assert isinstance(engine.scan(padded(1 << 20), nonces=nonces).exception(60), NotEnoughMemory)
        device.mishaps = 1
        assert nonces_of(engine.scan(small, nonces=nonces).wait(60)) == solving(small, nonces)
        assert not device.mishaps


def test_a_long_search_survives_one_failure_after_another():
    device = Small(answer=silent)
    with Engine([device]) as engine:
        search = engine.scan(job())
        for _ in range(3):
            device.mishaps = 1
            wait_until(lambda: not device.mishaps)
            roots_from_now(device, 1)
        assert not search.done()


def test_slices_share_a_launch_however_large_their_one_condition(monkeypatch):
    monkeypatch.setattr(scheduler, "_MOST_BYTES", 1 << 12)
    device, large, nonces = Small(), padded(1 << 13), range(100)
    with Engine([device]) as engine:
        engine.scan(job(300), nonces=range(20_000)).wait(60)
        engine.throttle(0)
        searches = [engine.scan(large, nonces=range(k, k + 1)) for k in nonces]
        device.turns.clear()
        engine.throttle(1)
        assert [s.nonce for search in searches for s in search.wait(60)] == solving(large, nonces)
    assert max(map(len, device.turns)) > 1
