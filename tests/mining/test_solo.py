"""Solo mining against nodes that fail on purpose."""

import time

import pytest

from powsmith.errors import PowsmithError
from powsmith.mining import failover
from powsmith.mining.solo import bitcoin, node, rpc
from powsmith.mining.work import Verdict
from tests.mining import oracle
from tests.mining.certificates import certified
from tests.mining.nodes import BitcoinNode, RpcError, filler_transactions
from tests.mining.running import ADDRESS, SCRIPT, mine_to_the_end, mining
from tests.support import wait_until

IMPOSSIBLE, EASY = 0x1700FFFF, 0x207FFFFF


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(failover, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(node, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(bitcoin, "POLL_SECONDS", 0.02)


def mine(engine, url, blocks=1, **flags):
    return mine_to_the_end(engine, url, **{"coinbase_addr": ADDRESS, "blocks": blocks} | flags)


def long_polls(server):
    return [request for (request,) in server.params_of("getblocktemplate") if "longpollid" in request]


def test_exactly_the_blocks_asked_for_are_mined(engine, log, monkeypatch):
    monkeypatch.setattr(node, "RESCUE_SECONDS", 60)
    with BitcoinNode() as server:
        server.transactions = filler_transactions(300, 80)
        miner = mine(engine, server.url, blocks=20)
    assert len(server.blocks) == len(server.params_of("submitblock")) == miner.sources[0].tally.blocks == 20
    for block in server.blocks:
        assert oracle.read_coinbase(block)[3][0] == (50 * 10**8 + 300, SCRIPT)
        assert block[:80].hex() not in log.text
    assert "secret-word" not in log.text


def test_a_tiny_nonce_range_moves_on_to_new_extranonces(engine, log):
    with BitcoinNode(bits=0x2000FFFF, noncerange="0000000500000006") as server:
        mine(engine, server.url, blocks=5)
    assert {oracle.number(block[76:80]) for block in server.blocks} <= {5, 6}
    assert any(oracle.read_coinbase(block)[2][-4:] != bytes(4) for block in server.blocks)


@pytest.mark.parametrize("extra", [{}, {"longpollid": None}], ids=["long poll", "no long poll"])
def test_a_new_tip_is_noticed(engine, log, monkeypatch, extra):
    monkeypatch.setattr(bitcoin, "REFRESH_SECONDS", 1000)
    with BitcoinNode(IMPOSSIBLE, **extra) as server:
        with mining(engine, server.url, coinbase_addr=ADDRESS, blocks=1) as miner:
            wait_until(lambda: long_polls(server) or server.params_of("getbestblockhash"))
            server.bits = EASY
            tip = server.extend()
            miner.outcome.result(60)
        assert server.blocks[0][4:36][::-1].hex() == tip


def test_one_long_poll_outlives_many_refreshes(engine, log, monkeypatch):
    monkeypatch.setattr(bitcoin, "REFRESH_SECONDS", 0.02)
    with BitcoinNode(IMPOSSIBLE) as server, mining(engine, server.url, coinbase_addr=ADDRESS):
        wait_until(lambda: long_polls(server))
        before = len(server.params_of("getblocktemplate"))
        wait_until(lambda: len(server.params_of("getblocktemplate")) > before + 10)
    assert len(long_polls(server)) == 1


def test_a_block_is_sent_again_until_the_node_answers(engine, log, monkeypatch):
    monkeypatch.setattr(node, "PATIENCE_SECONDS", 0.05)
    with BitcoinNode() as server:
        server.faults["submitblock"] = [ConnectionError()] * 10 + [RpcError(-28, "Loading block index...")]
        server.lost_answers["submitblock"] = [ConnectionError()]
        miner = mine(engine, server.url)
    assert server.params_of("submitblock") == [[server.blocks[0].hex()]] * 13
    assert miner.sources[0].tally.shares == {Verdict.ACCEPTED: 1}
    assert "Loading block index" in log.text
    assert log.text.count(f"submitblock {server.blocks[0].hex()}\n") == 1


def test_a_block_that_is_unanswered_at_the_end_is_logged_for_rescue(engine, log, monkeypatch):
    class Stuck(BitcoinNode):
        def rpc_submitblock(self, text):
            self.changed.wait_for(lambda: self.closed)

    monkeypatch.setattr(node, "PATIENCE_SECONDS", 0.05)
    with Stuck() as server, mining(engine, server.url, coinbase_addr=ADDRESS):
        [[block], *_] = wait_until(lambda: server.params_of("submitblock"))
    assert f"submitblock {block}\n" in log.text


def test_a_block_that_left_the_main_chain_does_not_count(engine, log):
    class Reorganising(BitcoinNode):
        def check(self, block):
            if len(self.blocks) == 1:
                self.chain[1] = "aa" * 32

    with Reorganising() as server:
        mine(engine, server.url, blocks=2)
    assert len(server.blocks) == 3


def test_an_overtaken_block_is_stale(engine, log):
    class Overtaken(BitcoinNode):
        def rpc_submitblock(self, text):
            if len(self.chain) == 1:
                self.extend()
            return super().rpc_submitblock(text)

    with Overtaken() as server:
        miner = mine(engine, server.url)
    assert miner.sources[0].tally.shares == {Verdict.STALE: 1, Verdict.ACCEPTED: 1}


def test_a_rejection_is_shown_and_slows_the_miner_down(engine, log):
    with BitcoinNode() as server:
        server.verdict, start = "bad-cb-amount", time.monotonic()
        with mining(engine, server.url, coinbase_addr=ADDRESS):
            wait_until(lambda: len(server.params_of("submitblock")) >= 5)
            assert time.monotonic() - start > 0.75 * (0.02 + 0.04 + 0.08 + 0.16)
            assert len(long_polls(server)) <= 1
            server.verdict = None
            wait_until(lambda: server.blocks)
    assert "it rejected our block: bad-cb-amount" in log.text


def test_the_nodes_errors_reach_the_user_and_are_outlasted(engine, log):
    with BitcoinNode() as server:
        server.faults["getblocktemplate"] = [RpcError(-9, "Not connected!"), RpcError(-10, "In \x1b[2Jsync")]
        mine(engine, server.url)
    assert "getblocktemplate: Not connected! (templates need a peer" in log.text
    assert r"In \x1b[2Jsync" in log.text


@pytest.mark.parametrize("extra", [{"bits": "00000000"}, {"height": "high"}, {"previousblockhash": "00"}])
def test_a_senseless_template_is_outlasted(engine, log, extra):
    server = BitcoinNode()
    server.extra = extra
    with server, mining(engine, server.url, coinbase_addr=ADDRESS):
        wait_until(lambda: "trying again" in log.text)
        server.extra = {}
        wait_until(lambda: server.blocks)


def test_the_cookie_is_read_afresh(engine, log, tmp_path):
    cookie = tmp_path / ".cookie"
    with BitcoinNode() as server, mining(engine, server.bare_url, coinbase_addr=ADDRESS, cookie=str(cookie)):
        wait_until(lambda: "cannot read the cookie" in log.text)
        for login in ["__cookie__:first", "__cookie__:second"]:
            server.login, mined = login, len(server.blocks)
            (tmp_path / "new").write_text(f"{login}\r\n")
            (tmp_path / "new").replace(cookie)
            wait_until(lambda mined=mined: len(server.blocks) > mined + 2)
    assert "__cookie__" not in log.text


def test_an_echoed_cookie_or_token_is_not_shown_and_a_wrong_file_is_refused(engine, log, tmp_path):
    (cookie := tmp_path / ".cookie").write_text("__cookie__:hunter2")
    with BitcoinNode() as server:
        server.login = cookie.read_text()
        server.faults["getblocktemplate"] = [RpcError(-1, "hunter2 may not use /v1/swordfish")]
        mine(engine, f"{server.bare_url}/v1/swordfish", cookie=str(cookie))
        assert "getblocktemplate: *** may not use ***;" in log.text
        for no_cookie in bytes(5000), b"", b"rpcpassword=hunter2\nrpcbind=127.0.0.1:1\n":
            cookie.write_bytes(no_cookie)
            with pytest.raises(PowsmithError, match="no cookie"):
                mine(engine, server.bare_url, cookie=str(cookie))


def test_a_backup_node_takes_over(engine, log):
    with BitcoinNode() as primary, BitcoinNode() as backup:
        primary.faults["getblockchaininfo"] = [ConnectionError()] * 1000
        mine_to_the_end(engine, primary.url, backup.url, coinbase_addr=ADDRESS, blocks=2)
    assert (len(primary.blocks), len(backup.blocks)) == (0, 2)


def test_what_can_never_work_stops_start_up(engine, log):
    with BitcoinNode(network="main") as server:
        with pytest.raises(ValueError, match="is for Bitcoin regtest, but the node is on Bitcoin main"):
            mine(engine, server.url)
        with pytest.raises(PowsmithError, match="HTTP 401"):
            mine(engine, server.url.replace("secret", "wrong"))
        with pytest.raises(PowsmithError, match="getwork: Method not found; is --algo right"):
            mine(engine, server.url, algo="scrypt-jane", coinbase_addr=None)
    assert server.params_of("getblocktemplate") == []


def test_only_a_signet_that_needs_no_signature_is_mined(engine, log):
    address = "tb1qw508d6qejxtdg4y5r3zarvary0c5xw7kxpjzsx"
    with BitcoinNode(network="signet", signet_challenge="51") as server:
        mine(engine, server.url, coinbase_addr=address)
        assert server.params_of("getblocktemplate")[0] == [{"rules": ["segwit", "signet"]}]
        server.extra["signet_challenge"] = "0014" + "00" * 20
        with pytest.raises(PowsmithError, match="need a signature"):
            mine(engine, server.url, coinbase_addr=address)


def test_a_node_behind_tls(engine, log):
    server = BitcoinNode()
    _, server.tls, fingerprint = certified("localhost")
    with server:
        with pytest.raises(PowsmithError, match="not trusted"):
            mine(engine, server.url)
        with pytest.raises(PowsmithError, match="not the pinned one"):
            mine(engine, server.url, tls_fingerprint="00" * 32)
        assert server.calls == []
        mine(engine, server.url, tls_fingerprint=fingerprint.hex())
    assert len(server.blocks) == 1


def test_a_silent_node_and_an_endless_reply_hit_their_limits(engine, log, monkeypatch):
    monkeypatch.setattr(rpc, "MAX_REPLY", 1000)
    with BitcoinNode() as server:
        server.transactions = filler_transactions(1, 1000)
        with mining(engine, server.url, coinbase_addr=ADDRESS, timeout=0.5):
            wait_until(lambda: "its reply is over the limit of 1000 B" in log.text)
            with server.changed:
                wait_until(lambda: "did not answer in time" in log.text)
    assert server.blocks == []
