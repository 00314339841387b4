import pytest

from powsmith.monitor.meter import Meter
from tests.monitor.fakes import Stats


def rates(total, seconds):
    meter = Meter()
    return [meter.sample(now, [Stats(hashes=total(now))])[0].rate for now in range(seconds)]


def test_a_steady_device_shows_its_rate_from_the_first_second():
    assert rates(lambda now: 5000 + 100 * now, 30) == [0] + [100] * 29


def test_a_change_of_rate_is_followed():
    assert rates(lambda now: 100 * now + 100 * max(0, now - 20), 30)[25:] == [200] * 5


def test_a_stalled_device_falls_to_zero():
    shown = rates(lambda now: 100 * min(now, 20), 40)
    assert shown[20] == 100
    assert shown[22] < 100
    assert shown[24:] == [0] * 16


def test_a_long_pause_is_soon_forgotten():
    shown = rates(lambda now: 100 * (min(now, 20) + max(0, now - 1000)), 1020)
    assert max(shown) == 100
    assert shown[1007:] == [100] * 13


def test_a_batch_a_minute_gives_a_steady_rate_until_batches_stop():
    shown = rates(lambda now: 6000 * (min(now, 300) // 60), 500)
    assert shown[:60] == [0] * 60
    assert shown[60:361] == [100] * 301
    assert shown[390] < 100
    assert shown[422:] == [0] * 78


@pytest.mark.parametrize("spread", [1, 2, 15])
def test_threads_that_end_their_batches_together_never_look_fast(spread):
    shown = rates(lambda now: sum(60 * max(0, (now - late) // 60) for late in range(spread + 1)), 600)
    true = spread + 1
    assert max(shown) <= true
    assert min(shown[60:]) > 0
    assert shown[580] == pytest.approx(true, rel=0.01)


def test_a_retired_device_has_no_rate_at_once():
    meter = Meter()
    meter.sample(0, [Stats()])
    assert meter.sample(1, [Stats(hashes=100)])[0].rate == 100
    [reading] = meter.sample(2, [Stats(hashes=200, retired="wrong results")])
    assert (reading.rate, reading.average, reading.state) == (0, 100, "retired: wrong results")


def test_a_device_that_joins_late_is_counted_in_full():
    meter = Meter()
    meter.sample(0, [Stats()])
    meter.sample(9, [Stats()])
    cpu, gpu = meter.sample(10, [Stats(), Stats("cuda:0", hashes=500)])
    assert (cpu.state, gpu.rate, gpu.hashes, gpu.average) == ("starting", 500, 500, 50)
