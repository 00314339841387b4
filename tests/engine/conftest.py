import pytest

from powsmith.engine import Engine
from tests.engine.fakes import Fake


@pytest.fixture
def device():
    return Fake()


@pytest.fixture
def engine(device):
    with Engine([device]) as engine:
        yield engine
        device.going.set()


@pytest.fixture
def cpu_engine():
    with Engine("cpu", threads=1) as engine:
        yield engine
