import logging

import pytest

from powsmith.engine import Engine


@pytest.fixture(scope="session")
def engine():
    with Engine(["cpu"], threads=1) as engine:
        yield engine


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, logger="powsmith")
    yield caplog
    assert not [record for record in caplog.get_records("call") if record.name == "asyncio"]
