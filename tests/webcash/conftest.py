import pytest

from tests.webcash.server import Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def stranger():
    """A second server, with a ledger of its own."""
    with Server() as server:
        yield server


@pytest.fixture
def wallet(tmp_path):
    """The path of a wallet that does not exist yet, under the only name that the reference client opens."""
    (tmp_path / "wallet").mkdir()
    return tmp_path / "wallet" / "default_wallet.webcash"
