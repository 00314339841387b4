import pytest

from powsmith.engine import Engine


@pytest.fixture(scope="module")
def engine():
    with Engine("cpu", threads=1) as engine:
        yield engine
