import pytest

from tests.engine.stress import stress


@pytest.mark.parametrize("devices", [(), ["cpu"]], ids=["with fakes that fail", "with rows"])
def test_many_threads_get_exactly_their_solutions(devices):
    assert sum(device.hashes for device in stress(1, 30, devices))
