"""Real consensus code judges our blocks: Bitcoin Core's library, and Litecoin Core itself."""

import contextlib
import hashlib
import json
import os
import struct
import subprocess

import bech32m
import pbk
import pytest

from powsmith.errors import PowsmithError
from powsmith.mining import mine_blocks
from tests.mining import oracle
from tests.mining.nodes import BitcoinNode
from tests.mining.running import mine_to_the_end, mining
from tests.support import free_port, program, run, wait_until

ANYONE = b"\x51"  # A witness script that needs no signature.


def segwit_spend(coinbase_id, value):
    body = b"\x01" + coinbase_id + bytes(4) + b"\x00\xff\xff\xff\xff\x01" + struct.pack("<Q", value - 1000)
    body += b"\x16\x00\x14" + bytes(20)
    plain = b"\x02\0\0\0" + body + bytes(4)
    whole = b"\x02\0\0\0\x00\x01" + body + b"\x01\x01" + ANYONE + bytes(4)
    ids = {"txid": oracle.sha256d(plain)[::-1].hex(), "hash": oracle.sha256d(whole)[::-1].hex()}
    return {"data": whole.hex(), "fee": 1000, **ids}


def test_bitcoin_core_accepts_our_blocks(engine, log, tmp_path):
    core = pbk.load_chainman(tmp_path, pbk.ChainType.REGTEST)

    class Validating(BitcoinNode):
        def check(self, block):
            with contextlib.suppress(pbk.ProcessBlockException):
                core.process_block(pbk.Block(block))
            return None if core.get_active_chain().height == len(self.chain) else "invalid"

    address = bech32m.encode("bcrt", 0, hashlib.sha256(ANYONE).digest())
    with Validating() as node:
        mine_to_the_end(engine, node.url, coinbase_addr=address, blocks=130)  # Heights of every short form.
        node.transactions = [segwit_spend(oracle.read_coinbase(b)[1], 50 * 10**8) for b in node.blocks[:5]]
        mine_to_the_end(engine, node.url, coinbase_addr=address, blocks=1)
    assert "rejected:" not in log.text
    assert core.get_active_chain().height == 131
    assert len(core.blocks[core.best_entry].transactions) == 6


class Litecoind:
    def __init__(self, folder, *flags):
        folder.mkdir()
        port = free_port()
        self.url, self.cookie = f"http://127.0.0.1:{port}", str(folder / "regtest" / ".cookie")
        self._where = ["-regtest", f"-datadir={folder}", f"-rpcport={port}"]
        alone = ["-connect=0", "-dnsseed=0", "-discover=0", "-listenonion=0", "-printtoconsole=0"]
        local = ["-rpcbind=127.0.0.1", "-rpcallowip=127.0.0.1", "-fallbackfee=0.001", "-keypool=5"]
        self._client = program("litecoin-cli", "litecoind")
        command = [program("litecoind"), *self._where, *alone, *local, *flags]
        # Debian's wrapper makes ~/.litecoin, and fails if another start makes it first.
        self.process = subprocess.Popen(command, env=os.environ | {"HOME": str(folder)})

    def __call__(self, *arguments):
        command = [self._client, *self._where, "-rpcwait", *map(str, arguments)]
        text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()
        return json.loads(text) if text[:1] in ("{", "[") or (len(text) < 10 and text.isdigit()) else text

    def tip(self):
        return self("getblock", self("getbestblockhash"), 2)


@pytest.fixture
def litecoind(tmp_path):
    """A regtest node with spendable coins, and the one peer without which it gives no templates."""
    with contextlib.ExitStack() as stack:

        def start(name, *flags):
            node = Litecoind(tmp_path / name, *flags)
            stack.callback(node.process.wait)
            stack.callback(node.process.kill)
            return node

        address = f"127.0.0.1:{free_port()}"
        peer = start("peer", "-listen=1", f"-bind={address}", "-disablewallet")
        node = start("node", "-listen=0")
        peer("getblockcount")
        node("addnode", address, "onetry")
        node("createwallet", "tests")
        node("generatetoaddress", 110, node("getnewaddress"))
        wait_until(lambda: node("getconnectioncount"))
        yield node


def test_litecoin_core_accepts_segwit_blocks_for_every_kind_of_payout(engine, log, litecoind):
    taproot = bech32m.encode("rltc", 1, hashlib.sha256(b"key").digest())
    kinds = [litecoind("getnewaddress", "", kind) for kind in ("legacy", "p2sh-segwit", "bech32")]
    for address in [*kinds, taproot]:
        sent = litecoind("sendtoaddress", kinds[2], 1)
        litecoind("generateblock", address, "[]")  # Only a new tip renews the node's template at once.
        flags = {"algo": "scrypt", "cookie": litecoind.cookie, "coinbase_addr": address, "blocks": 1}
        mine_to_the_end(engine, litecoind.url, **flags)
        coinbase, spend = litecoind.tip()["tx"]
        assert spend["txid"] == sent != spend["hash"]
        assert (
            coinbase["vout"][0]["scriptPubKey"]["hex"]
            == litecoind("validateaddress", address)["scriptPubKey"]
        )
        assert coinbase["vout"][0]["value"] > 50
    assert litecoind("getblockcount") == 118

    command = ["mine", "-o", litecoind.url, "--cookie", litecoind.cookie, "--device", "cpu", "-t", 1]
    mainnet = run(*command, "-a", "scrypt", "--coinbase-addr", bech32m.encode("ltc", 0, bytes(20)))
    assert mainnet.returncode == 2
    assert mainnet.stderr.endswith("is for Litecoin main, but the node is on a chain named regtest\n")
    assert run(*command, "-a", "scrypt", "--coinbase-addr", taproot, "--blocks", 3).returncode == 0
    assert litecoind("getblockcount") == 121
    with pytest.raises(PowsmithError, match=r"mweb.*is --algo right"):
        mine_to_the_end(engine, litecoind.url, cookie=litecoind.cookie, coinbase_addr=kinds[0])


def test_litecoin_core_accepts_our_blocks_across_the_start_of_mweb(engine, log, litecoind):
    address = litecoind("getnewaddress")
    litecoind("generatetoaddress", 319, address)
    flags = {"algo": "scrypt", "cookie": litecoind.cookie, "coinbase_addr": address, "blocks": 5}
    with mining(engine, litecoind.url, **flags) as miner:
        # The first HogEx has no earlier one to spend, so it has no input at all until someone pegs in.
        wait_until(lambda: "needs a peg-in" in log.text)
        assert litecoind("getblockcount") == 431
        peg_in = litecoind("sendtoaddress", litecoind("getnewaddress", "", "mweb"), 1)
        miner.outcome.result(120)
    assert litecoind("getblockcount") == 434
    assert peg_in in litecoind("getblock", litecoind("getblockhash", 432))["tx"]
    assert "mweb" in litecoind.tip()


def test_litecoins_regtest_is_mined_to_height_500_from_python(litecoind):
    address = litecoind("getnewaddress")
    options = {"algorithm": "scrypt", "cookie": litecoind.cookie, "device": "cpu", "threads": 1}
    blocks = mine_blocks(litecoind.url, 321, address=address, **options)
    litecoind("sendtoaddress", litecoind("getnewaddress", "", "mweb"), 1)
    script = litecoind("validateaddress", address)["scriptPubKey"]
    blocks += mine_blocks(litecoind.url, 69, script=script, **options)
    assert [block.height for block in blocks] == list(range(111, 501))
    assert blocks[-1].hash == litecoind("getbestblockhash")
