"""scrypt-jane, solo by getwork and in a pool. The servers check with a plain Python hash."""

import pytest

from powsmith.mining.solo import getwork, node, yacoin
from powsmith.mining.work import Verdict
from tests.devices.oracles import scrypt_jane
from tests.mining.nodes import RpcError, YacoinNode
from tests.mining.pool import Pool
from tests.mining.running import mine_to_the_end, mining
from tests.support import wait_until

IMPOSSIBLE = 0x1700FFFF


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(node, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(yacoin, "POLL_SECONDS", 0.02)


def yacoind(**settings):
    return YacoinNode(lambda header, nfactor: scrypt_jane(header, 2 << nfactor), **settings)


@pytest.mark.parametrize("nfactor", [4, 6])
def test_blocks_at_the_nodes_nfactor(engine, log, nfactor):
    with yacoind(nfactor=nfactor) as server:
        miner = mine_to_the_end(engine, server.url, algo="scrypt-jane", blocks=3)
    assert len(server.blocks) == 3
    assert miner.sources[0].tally.shares == {Verdict.ACCEPTED: 3}
    assert all(f"block {block} accepted" in log.text for block in server.chain[1:])


def test_work_is_fetched_only_for_a_new_tip(engine, log):
    with (
        yacoind(bits=IMPOSSIBLE) as server,
        mining(engine, server.url, algo="scrypt-jane", blocks=1) as miner,
    ):
        wait_until(lambda: len(server.params_of("getbestblockhash")) > 10)
        assert server.params_of("getwork") == [[]]
        server.bits = 0x2007FFFF
        tip = server.extend()
        miner.outcome.result(60)
    assert server.blocks[0][4:36][::-1].hex() == tip


def test_a_spent_header_is_replaced(engine, log, monkeypatch):
    monkeypatch.setattr(getwork.Getwork, "nonces", range(10))
    with yacoind(bits=IMPOSSIBLE) as server, mining(engine, server.url, algo="scrypt-jane"):
        wait_until(lambda: len(server.saved) > 3)
    assert {stem[4:36][::-1].hex() for stem in server.saved} == {server.chain[0]}


def test_a_solution_is_kept_while_the_node_cannot_take_it(engine, log):
    class Troubled(YacoinNode):
        def rpc_getwork(self, *data):
            if data and troubles:
                raise troubles.pop(0)
            return super().rpc_getwork(*data)

    troubles = [
        RpcError(-9, "Yacoin is not connected!"),
        RpcError(-100, "Unable to sign block, wallet locked?"),
    ]
    with Troubled(yacoind().hash) as server:
        mine_to_the_end(engine, server.url, algo="scrypt-jane", blocks=1)
    submissions = [params for params in server.params_of("getwork") if params]
    assert submissions == submissions[:1] * 3
    assert "wallet locked?" in log.text


def test_a_pool_of_80_byte_headers(engine, log):
    pool = Pool("scrypt-jane", 2**14, hash=lambda header: scrypt_jane(header, 32))
    with pool, mining(engine, pool.url, algo="scrypt-jane:4"):
        wait_until(lambda: len(pool.accepted) >= 3 or pool.rejected)
    assert pool.rejected == []
