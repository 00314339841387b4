"""Nodes that are not Bitcoin Core, and the Python call."""

import asyncio

import base58
import bech32m
import pytest

from powsmith.errors import PowsmithError
from powsmith.mining import Block, failover, mine_blocks
from tests.mining import oracle
from tests.mining.nodes import BitcoinNode, Btcd, RpcError, filler_transactions
from tests.mining.running import ADDRESS, SCRIPT, mine_to_the_end

BITCOIN = "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f"
LITECOIN = "12a765e31ffd4059bada1e25190f6e98c99d9714d334efa41a195a7e7e04bfe2"
DOGECOIN = "1a91e3dace36e2be3bf030a65679fe821aa1d6ef92e7c9902eb318182c355691"
SEGWIT, TAPROOT = bech32m.encode("bc", 0, bytes(20)), bech32m.encode("bc", 1, bytes(32))
BEFORE_SEGWIT = {"rules": ["csv"], "default_witness_commitment": None}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(failover, "FIRST_DELAY", 0.005)


def legacy(prefix):
    return base58.b58encode_check(bytes([prefix]) + bytes(20)).decode()


def mine(node, blocks=1, **options):
    return mine_blocks(node.url, blocks, device="cpu", threads=1, **{"timeout": 60} | options)


def test_the_call_returns_the_blocks_even_to_an_async_test():
    async def main():
        return mine(node, 3, address=ADDRESS)

    with BitcoinNode() as node:
        assert asyncio.run(main()) == [Block(*numbered) for numbered in enumerate(node.chain)][1:]


def test_the_call_gives_up_with_the_reason():
    with BitcoinNode(bits=0x1700FFFF) as node:
        with pytest.raises(TimeoutError, match=r"only 0 of 1 blocks were mined after 0\.2 s"):
            mine(node, address=ADDRESS, timeout=0.2)
        node.faults["getblocktemplate"] = [RpcError(-9, "Not connected")] * 100
        with pytest.raises(PowsmithError, match="templates need a peer"):
            mine(node, address=ADDRESS)


@pytest.mark.parametrize(
    ("chain", "address"),
    [
        ("mainnet", TAPROOT),
        ("testnet3", bech32m.encode("tb", 0, bytes(20))),
        ("simnet", bech32m.encode("sb", 0, bytes(20))),
        ("simnet", legacy(0x3F)),
    ],
)
def test_btcd(chain, address):
    with Btcd(network=chain) as node:
        mine(node, address=address)
        node.transactions = filler_transactions(2, 60)
        commitment = node.call("getblocktemplate", [{}])["default_witness_commitment"]
        mine(node, address=address)
    _, _, script, outputs = oracle.read_coinbase(node.blocks[1])
    assert outputs[1] == (0, bytes.fromhex(f"6a24aa21a9ed{commitment}"))
    assert script.endswith(b"/P2SH/btcd/")


def test_btcd_before_segwit():
    with Btcd() as node, pytest.raises(ValueError, match="anyone could spend"):
        node.status = "started"
        mine(node, address=ADDRESS)


@pytest.mark.parametrize(
    ("template", "payout", "fork"),
    [
        (BEFORE_SEGWIT, {"address": SEGWIT}, "segwit"),
        (BEFORE_SEGWIT, {"script": SCRIPT}, "segwit"),
        (BEFORE_SEGWIT | {"rules": None}, {"address": SEGWIT}, "segwit"),
        ({"rules": ["csv"]}, {"address": SEGWIT}, "segwit"),
        ({"rules": ["csv", "!segwit"]}, {"address": TAPROOT}, "taproot"),
    ],
)
def test_a_payout_that_the_chain_would_not_protect_is_refused(template, payout, fork):
    with BitcoinNode(network="main", **template) as node:
        with pytest.raises(ValueError, match=f"that {fork} is active, so anyone could spend"):
            mine(node, **payout)
        assert node.blocks == []
        mine(node, address=legacy(0))
    has_witness = node.blocks[0][85] == 0
    assert has_witness == (fork == "taproot")


@pytest.mark.parametrize(
    ("template", "demand"),
    [
        ({"rules": ["!segwit", "!drivechain"]}, "!drivechain"),
        ({"masternode": [{"payee": "X", "amount": 1}]}, "masternode"),
        ({"payee": "X", "payee_amount": 1}, "payee, payee_amount"),
        ({"coinbase_payload": "0200"}, "coinbase_payload"),
        ({"coinbasetxn": {"data": "00"}, "coinbasevalue": None}, "coinbasetxn"),
        ({"community": {"script": "51", "amount": 1}}, "community"),
    ],
)
def test_a_demand_that_we_do_not_understand_is_refused(template, demand):
    with BitcoinNode(**template) as node, pytest.raises(PowsmithError, match=f"invalid: {demand}$"):
        mine(node, address=ADDRESS)
    assert node.params_of("submitblock") == []


def test_mere_facts_are_no_demands_and_the_known_ones_are_met(engine):
    facts = {
        "rules": ["segwit", "novelty"],
        "superblock": [],
        "sizelimit": 1,
        "vbavailable": {"testdummy": 28},
    }
    with BitcoinNode(workid="w1", vbrequired=4, **facts) as node:
        mine_to_the_end(engine, node.url, coinbase_addr=ADDRESS, coinbase_sig="rig é", blocks=1)
    assert node.params_of("submitblock")[0][1] == {"workid": "w1"}
    assert node.blocks[0][0] == 4
    assert oracle.read_coinbase(node.blocks[0])[2].endswith(b"\x06" + "rig é".encode())


@pytest.mark.parametrize(("version", "is_rolled"), [(0x30000000, True), (0x00010100, False), (4, False)])
def test_only_a_version_with_spare_bits_is_rolled(version, is_rolled):
    with BitcoinNode(bits=0x1E3FFFFF, version=version) as node:
        mine(node, 12, address=ADDRESS)
    versions = {oracle.number(block[:4]) for block in node.blocks}
    assert all(rolled & version == version for rolled in versions)
    assert (versions != {version}) == is_rolled


def test_dogecoin_is_told_from_litecoin_by_its_genesis():
    with BitcoinNode(network="main", version=0x00620004, **BEFORE_SEGWIT) as node:
        node.chain, node.proof = [DOGECOIN], oracle.scrypt
        with pytest.raises(ValueError, match="for Litecoin main, but the node is on Dogecoin main"):
            mine(node, algorithm="scrypt", address=legacy(0x30))
        with pytest.raises(ValueError, match="Dogecoin's, which is mined with -a scrypt"):
            mine(node, address=legacy(0))
        mine(node, algorithm="scrypt", address=legacy(0x1E))
        node.chain = [LITECOIN]
        with pytest.raises(ValueError, match="for Dogecoin main, but the node is on Litecoin main"):
            mine(node, algorithm="scrypt", address=legacy(0x1E))
    assert len(node.blocks) == 1


def test_a_script_pays_a_new_chain():
    with BitcoinNode(network="newchain") as node:
        with pytest.raises(ValueError, match=r"a chain named newchain.*--coinbase-script"):
            mine(node, address=ADDRESS)
        mine(node, script="0x51")
        node.network, node.chain = "main", [BITCOIN]
        with pytest.raises(ValueError, match="Bitcoin's main chain"):
            mine(node, script="51")
    assert [oracle.read_coinbase(block)[3][0][1] for block in node.blocks] == [b"\x51"]


def test_forbidden_is_not_about_the_password():
    with BitcoinNode() as node, pytest.raises(PowsmithError, match="rpcallowip") as refusal:
        node.refusal, node.login = 403, "another"
        mine(node, address=ADDRESS)
    assert "password" not in str(refusal.value)
