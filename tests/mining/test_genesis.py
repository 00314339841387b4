"""Genesis blocks: the real chains' again, and new ones that Bitcoin Core takes."""

import ast
import itertools
import json
import re

import pbk
import pytest

from powsmith.mining import find_genesis
from powsmith.puzzles import sha256d
from tests.devices.oracles import scrypt_jane
from tests.mining import oracle
from tests.support import run

TIMES = "The Times 03/Jan/2009 Chancellor on brink of second bailout for banks"
SATOSHI = (
    "04678afdb0fe5548271967f1a67130b7105cd6a828e03909a67962e0ea1f61de"
    "b649f6bc3f4cef38c4f35504e51ec112de5c384df7ba0b8d578a4c702b6bf11d5f"
)
ROOT = "4a5e1e4baab89f3a32518a88c31bc87f618f76673e2cc77ab2127b7afdeda33b"
CPU = {"device": "cpu", "threads": 1}


def genesis(*arguments):
    return run("genesis", "--message", TIMES, "--pubkey", SATOSHI, "--device", "cpu", "-t", 1, *arguments)


def test_signets_genesis_is_found_again():
    found = json.loads(genesis("--time", 1598918400, "--bits", "0x1e0377ae", "--json").stdout)
    assert (found["merkle_root"], found["time"]) == (ROOT, 1598918400)
    assert found["block"].startswith(found["header"])
    assert oracle.sha256d(bytes.fromhex(found["header"]))[::-1].hex() == found["hash"] < "00000377ae"
    # Signet's own nonce is not its lowest, so its hash checks everything else in the header.
    header = bytes.fromhex(found["header"][:152]) + (52613770).to_bytes(4, "little")
    assert oracle.sha256d(header)[::-1].hex().startswith("00000008819873e925422c1ff0f99f7cc9bbb232af63a077")


def test_dogecoins_genesis_is_found_again_with_its_lines_for_chainparams():
    key = (
        "040184710fa689ad5023690c80f3a49c8f13f8d45b8c857fbcbc8bc4a8e4d3eb"
        "4b10f4d4604fa08dce601aaf0f470216fe1b51850b4acf21b179c45070ac7b03a9"
    )
    block = ["--message", "Nintondo", "--pubkey", key, "--time", 1386325540, "--reward", 88 * 10**8]
    lines = genesis("-a", "scrypt", "--bits", "1e0ffff0", *block).stdout.splitlines()
    assert lines[0] == 'const char* pszTimestamp = "Nintondo";'
    assert f'ParseHex("{key}")' in lines[1]
    assert lines[2].endswith("genesisOutputScript, 1386325540, 99943, 0x1e0ffff0, 1, 88 * COIN);")
    assert '"1a91e3dace36e2be3bf030a65679fe821aa1d6ef92e7c9902eb318182c355691"' in lines[4]


@pytest.mark.parametrize(
    ("algorithm", "proof", "identity"),
    [
        ("sha256d", oracle.sha256d, oracle.sha256d),
        ("scrypt", oracle.scrypt, oracle.sha256d),
        ("scrypt-jane:4", lambda header: scrypt_jane(header, 32), lambda header: scrypt_jane(header, 32)),
    ],
)
def test_the_nonce_is_the_lowest(algorithm, proof, identity):
    for time in range(3):
        found = find_genesis("A new chain", SATOSHI, time=time, bits=0x2007FFFF, algorithm=algorithm, **CPU)
        headers = (found.header[:76] + nonce.to_bytes(4, "little") for nonce in itertools.count())
        assert found.header == next(
            header for header in headers if oracle.number(proof(header)) <= 0x7FFFF << 232
        )
        assert (found.hash, found.pow_hash) == tuple(h(found.header)[::-1].hex() for h in (identity, proof))


def test_the_time_moves_on_when_no_nonce_solves(monkeypatch):
    monkeypatch.setattr(sha256d.PUZZLE, "nonces", 16)
    found = find_genesis("A new chain", SATOSHI, time=1000, bits=0x2000FFFF, **CPU)
    headers = (
        found.header[:68] + time.to_bytes(4, "little") + found.header[72:76] + nonce.to_bytes(4, "little")
        for time in itertools.count(1000)
        for nonce in range(16)
    )
    assert found.header == next(header for header in headers if oracle.sha256d(header)[-1] == 0)
    assert found.time == oracle.number(found.header[68:72]) > 1000


@pytest.mark.parametrize("message", ["", "a" * 75, "a" * 76, "a" * 91, 'é "1" \\ ??/ \n2'])
def test_the_message_is_the_same_in_the_block_and_in_the_source(message):
    found = find_genesis(message, "02" + "11" * 32, time=0, bits=0x207FFFFF, reward=7, **CPU)
    _, coinbase, script, outputs = oracle.read_coinbase(found.block)
    assert script.endswith(bytes([0x4C] * (len(message) > 75) + [len(message.encode())]) + message.encode())
    assert (coinbase, outputs) == (found.header[36:68], [(7, b"\x21\x02" + b"\x11" * 32 + b"\xac")])
    literal = re.match(r".*? = (.*);", found.chainparams)[1]
    assert ast.literal_eval("b" + literal.replace("\\?", "?")) == message.encode()


@pytest.mark.parametrize("message", ["", "a" * 91])
def test_our_genesis_passes_bitcoin_cores_checks(message):
    chain = pbk.ChainParameters(pbk.ChainType.REGTEST)

    def is_valid(block):
        return pbk.Block(block).check(chain.consensus_params).validation_mode == pbk.ValidationMode.VALID

    found = find_genesis(message, SATOSHI, time=1_800_000_000, bits=0x1F00FFFF, **CPU)
    assert is_valid(found.block)
    assert str(pbk.Block(found.block).block_hash) == found.hash
    assert not is_valid(found.block[:-1] + b"\1")
    assert not is_valid(found.block[:76] + (found.nonce - 1).to_bytes(4, "little") + found.block[80:])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"message": "é" * 46}, "92 bytes in UTF-8"),
        ({"message": "a\0b"}, "NUL"),
        ({"pubkey": "11" * 32}, "33 or 65 bytes"),
        ({"bits": 0x1D80FFFF}, "no valid target"),
        ({"bits": "1d00ffff"}, "whole number"),
        ({"time": 2**32}, "the time"),
        ({"reward": -1}, "the reward"),
        ({"algorithm": "nano"}, "no block headers"),
    ],
)
def test_a_bad_draft_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        find_genesis(**{"message": "", "pubkey": SATOSHI, "time": 0, "bits": 0x207FFFFF} | changes)


def test_a_timeout_and_a_reward_in_coins():
    done = genesis("--bits", "1700ffff", "--reward", 50, "--timeout", "0.1s")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines() == [
        "powsmith: --reward counts satoshis; 50 coins are 5000000000",
        "powsmith: no genesis block was found in 0.1 s",
    ]


def test_a_key_as_pasted_and_a_message_from_a_windows_file():
    done = genesis(
        "--bits", "207fffff", "--message", "Hello\r", "--pubkey", f'"02{"11" * 16}\r\n{"11" * 16}"'
    )
    assert f'ParseHex("02{"11" * 32}")' in done.stdout
    assert done.stderr == "powsmith: the message has unseen characters, which change the block: 'Hello\\r'\n"
