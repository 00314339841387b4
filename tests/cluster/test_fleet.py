"""The engine's side of devices that come and go, with no Ray in it."""

import hashlib
import queue

import pytest

from powsmith.api import DeviceError, Engine, Prefix
from powsmith.devices import Fleet, registry
from powsmith.engine.supervisor import RETIRED_KEPT
from tests.engine.fakes import Fake
from tests.support import wait_until

JOB = Prefix(b"fleet", size=4).job(4)
EXPECTED = [hashlib.sha256(b"fleet%d" % n).digest() for n in range(1000, 10_000)]
EXPECTED = [digest for digest in EXPECTED if digest[0] < 16]


class Unplugged(Fake):
    def open(self):
        raise OSError("no power")


class Arrivals(Fleet):
    def __init__(self, first, patience):
        self.coming, self.patience, self.closed = queue.Queue(), patience, False
        self.coming.put(first)

    def arrivals(self):
        try:
            arrival = self.coming.get(timeout=0.02)
        except queue.Empty:
            return []
        if isinstance(arrival, Exception):
            raise arrival
        return [arrival]

    def close(self):
        self.closed = True


def test_a_search_outlives_the_last_device_if_another_joins():
    fleet = Arrivals(Unplugged(), patience=1000)
    with Engine([fleet]) as engine:
        search = engine.scan(JOB)
        wait_until(lambda: engine.stats()[0].retired)
        fleet.coming.put(registry.discover("cpu", 1)[0])
        assert [solution.digest for solution in search.wait()] == EXPECTED
    wait_until(lambda: fleet.closed)


def test_it_fails_with_the_real_error_if_none_joins():
    with (
        Engine([Arrivals(Unplugged(), patience=0.1)]) as engine,
        pytest.raises(DeviceError, match="no power"),
    ):
        engine.scan(JOB).wait()


def test_it_does_not_wait_for_a_broken_fleet(caplog):
    fleet = Arrivals(Unplugged(), patience=1000)
    with Engine([fleet]) as engine:
        search = engine.scan(JOB)
        fleet.coming.put(OSError("no network"))
        with pytest.raises(DeviceError, match="no power"):
            search.wait()
    assert "no network" in caplog.text


def test_devices_that_were_lost_long_ago_are_forgotten_but_not_their_counts():
    fleet, lost = Arrivals(Unplugged(), patience=1000), RETIRED_KEPT + 10
    with Engine([fleet]) as engine:
        search = engine.scan(JOB)
        for _ in range(lost - 1):
            fleet.coming.put(Unplugged())
        wait_until(lambda: fleet.coming.empty() and all(device.retired for device in engine.stats()))
        wait_until(lambda: len(engine.stats()) == RETIRED_KEPT)
        wait_until(lambda: sum(device.errors for device in engine.stats()) >= lost)
        fleet.coming.put(registry.discover("cpu", 1)[0])
        assert [solution.digest for solution in search.wait()] == EXPECTED
