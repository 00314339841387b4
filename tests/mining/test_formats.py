"""Addresses, blocks and getwork, against real ones."""

import contextlib
import hashlib
import random

import base58
import bech32m
import msgspec
import pytest

from powsmith.mining import headers
from powsmith.mining.coins import coins_of
from powsmith.mining.serial import block as serialize_block
from powsmith.mining.serial import compact_size, height_of, height_script
from powsmith.mining.solo.address import Payout, parse_payout, parse_script
from powsmith.mining.solo.getwork import Getwork, Reply
from powsmith.mining.solo.template import Blocks, Reward, Template
from powsmith.mining.work import Share
from tests.mining import oracle
from tests.mining.fuzzing import damaged
from tests.mining.nodes import BitcoinNode, YacoinNode, filler_transactions
from tests.mining.running import ADDRESS, SCRIPT
from tests.support import vectors

REWARD = Reward(Payout(SCRIPT))
KEY_HASH = "751e76e8199196d454941c45d1b3a323f1433bd6"


@pytest.mark.parametrize(
    ("address", "chain", "script"),
    [
        ("1BgGZ9tcN4rm9KBzDn7KprQz87SZ26SAMH", "main", f"76a914{KEY_HASH}88ac"),
        ("3P14159f73E4gFr7JterCCQh9QjiTjiZrG", "main", "a914e9c3dd0c07aac76179ebc76a6c78d4d67c6c160a87"),
        (" BC1QW508D6QEJXTDG4Y5R3ZARVARY0C5XW7KV8F3T4\r\n", "main", f"0014{KEY_HASH}"),
        (
            "tb1qrp33g0q5c5txsp9arysrx4k6zdkfs4nce4xj0gdcccefvpysxf3q0sl5k7",
            "signet",
            "00201863143c14c5166804bd19203356da136c985678cd4d27a1b8c6329604903262",
        ),
        (
            "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0",
            "main",
            "512079be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798",
        ),
    ],
)
def test_every_standard_address_type(address, chain, script):
    payout = parse_payout(address)
    assert parse_payout(f'\u200e"{address[:20]}\r\n{address[20:]}",') == payout
    payout.require(coins_of("sha256d"), chain)
    assert payout.script.hex() == script
    with pytest.raises(ValueError, match=r"is for Bitcoin .*, but the node is on Bitcoin regtest"):
        payout.require(coins_of("sha256d"), "regtest")
    with pytest.raises(ValueError, match="not mined with scrypt"):
        payout.require(coins_of("scrypt"))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("1BgGZ9tcN4rm9KBzDn7KprQz87SZ26SAMh", "checksum"),
        (ADDRESS[:-1] + "1", "checksum"),
        (ADDRESS[:10] + ADDRESS[10:].upper(), "checksum"),
        (
            "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqh2y7hd",
            "checksum",
        ),  # Bech32, not bech32m.
        ("bc1gmk9yu", "checksum"),  # No data at all.
        ("", "checksum"),
        ("é" * 30, "checksum"),
        ("1" * 10**6, "checksum"),
        (bech32m.encode("bc", 2, bytes(32)), "anyone could spend"),
        (bech32m.encode("bc", 1, bytes(20)), "anyone could spend"),
        ("ltcmweb1qq0yq03ewm830ugmkkvrvjmyyeslcpwk8ayd7k27qx63sryy6kx3ksqm3", "MWEB"),
        (
            base58.b58encode_check(b"\x80" + bytes(range(32))).decode(),
            "no chain that is known",
        ),  # A private key.
        (base58.b58encode_check(b"\x47" + bytes(20)).decode(), "--coinbase-script"),
        (bech32m.encode("new", 0, bytes(20)), "--coinbase-script"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_address_is_refused_and_not_repeated(address, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        parse_payout(address)
    assert not address or address not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "chain", "script"),
    [
        (base58.b58encode_check(bytes.fromhex(f"1e{KEY_HASH}")).decode(), "main", f"76a914{KEY_HASH}88ac"),
        (base58.b58encode_check(bytes.fromhex(f"16{KEY_HASH}")).decode(), "main", f"a914{KEY_HASH}87"),
        (base58.b58encode_check(bytes.fromhex(f"71{KEY_HASH}")).decode(), "test", f"76a914{KEY_HASH}88ac"),
    ],
)
def test_dogecoins_addresses(address, chain, script):
    assert address[0] in "D9An"
    payout = parse_payout(address)
    payout.require(coins_of("scrypt"), chain)
    assert payout.script.hex() == script


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("", "1 to 10,000 bytes"),
        (ADDRESS, "not hex"),
        (KEY_HASH, "bare key or hash"),
        ("02" + "11" * 32, "bare key or hash"),
        (f"76a914{KEY_HASH[:-6]}88", "cut short"),
        ("4d01", "cut short"),
        ("5220" + "11" * 32, "anyone could spend"),
        ("51024e73", "anyone could spend"),
    ],
)
def test_a_doubtful_script_is_refused(script, cause):
    with pytest.raises(ValueError, match=cause):
        parse_script(script)


@pytest.mark.parametrize(
    ("height", "script"),
    [
        (1, "51"),
        (16, "60"),
        (17, "0111"),
        (127, "017f"),
        (128, "028000"),
        (32768, "03008000"),
        (2265985, "03819322"),
    ],
)
def test_heights(height, script):
    assert height_script(height).hex() == script
    assert height_of(bytes(42) + bytes.fromhex(script)) == height


def test_compact_sizes():
    assert [compact_size(n).hex() for n in (252, 253, 65535, 65536)] == [
        "fc",
        "fdfd00",
        "fdffff",
        "fe00000100",
    ]


@pytest.mark.parametrize("others", [*range(10), 255, 256])
def test_a_branch_leads_to_the_root_of_the_whole_tree(others):
    ids = [oracle.sha256d(bytes([number])) for number in range(others)]
    root = oracle.merkle_root([oracle.sha256d(b"coinbase"), *ids])
    assert headers.merkle_root(b"coinbase", headers.merkle_branch(ids)) == root


@pytest.mark.parametrize("coin", ["bitcoin", "litecoin"])
def test_real_blocks_are_rebuilt_byte_for_byte(coin):
    real = vectors(coin)["blocks"]
    assert real
    for block in real:
        header, mweb = bytes.fromhex(block["header"]), block["mweb"] and bytes.fromhex(block["mweb"])
        whole = serialize_block(header, [bytes.fromhex(data) for data in block["transactions"]], mweb)
        assert hashlib.sha256(whole).hexdigest() == block["block_sha256"]
        root, *others = map(bytes.fromhex, block["txids"])
        for sibling in headers.merkle_branch(others):
            root = oracle.sha256d(root + sibling)
        assert root == header[36:68]


def template(**extra):
    node = BitcoinNode(**extra)
    node.transactions = filler_transactions(2, 60)
    return node.call("getblocktemplate", [{}])


@pytest.mark.parametrize("segwit", [True, False])
def test_the_coinbase_pays_everything_to_the_address(segwit):
    given = template() if segwit else template(default_witness_commitment=None)
    blocks = Blocks(msgspec.convert(given, Template), REWARD)
    block = bytes.fromhex(blocks.submission(Share(5, blocks.header(5), 0))[0])
    count, coinbase, script, outputs = oracle.read_coinbase(block)
    commitment = [(0, bytes.fromhex(given["default_witness_commitment"]))] if segwit else []
    assert (count, script[0], outputs) == (3, 0x51, [(50 * 10**8 + 2, SCRIPT), *commitment])
    ids = [bytes.fromhex(transaction["txid"])[::-1] for transaction in given["transactions"]]
    assert oracle.merkle_root([coinbase, *ids]) == block[36:68]


def test_two_miners_with_one_template_do_different_work():
    given = msgspec.convert(template(), Template)
    assert Blocks(given, REWARD).header(0) != Blocks(given, REWARD).header(0)


def test_recorded_getwork_is_rebuilt_byte_for_byte():
    recorded = vectors("scrypt-jane")["getwork"]
    assert recorded
    for vector in recorded:
        work = Getwork(Reply(vector["data"], vector["target"]), 1)
        assert (work.header(0).hex(), work.target) == (vector["header"], 0xFFFF << 232)
        solved = work.header(0)[:80] + vector["first_nonce"].to_bytes(4, "little")
        assert work.submission(Share(0, solved, 0)) == [vector["submit_data"]]


@pytest.mark.parametrize(
    ("message", "shape", "build"),
    [
        (template(mweb="00", noncerange="000000000000ffff"), Template, lambda given: Blocks(given, REWARD)),
        (YacoinNode(None).call("getwork", []), Reply, lambda given: Getwork(given, 1)),
    ],
    ids=["getblocktemplate", "getwork"],
)
def test_a_damaged_reply_is_refused_or_usable(message, shape, build):
    rng, usable = random.Random(3), 0
    for _ in range(2000):
        work = None
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            work = build(msgspec.json.decode(damaged(message, rng, rate=1), type=shape))
        if work is not None:
            assert work.nonces
            assert len(work.submission(Share(0, work.header(0), 0))[0]) > 160
            usable += 1
    assert 0 < usable < 1500
