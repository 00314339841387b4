import pytest

from tests.nano.serving import serving


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("POWSMITH_NANO_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture(scope="module")
def module_server():
    with serving() as server:
        yield server


@pytest.fixture
def server(module_server):
    """A server with default limits. Every test must leave it idle, and with no crash in its log."""
    yield module_server
    module_server.await_searches(0)
    assert " error: " not in module_server.log
