"""Each built-in puzzle's search finds again what the world has found. These need nothing beside the clone."""

from base64 import b64encode

import pytest
from base58 import b58decode

from powsmith.puzzles import algorithms, create2, create3, createx, header, nano, safe, solana, tempo, webcash
from tests.salts.oracle import keccak, raw

# The algorithm, the header, and its proof-of-work hash as explorers print it.
BLOCKS = {
    "Bitcoin's genesis": (  # kyuupichan/electrumx, docs/protocol-methods.rst
        "sha256d",
        "0100000000000000000000000000000000000000000000000000000000000000000000003ba3edfd"
        "7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a29ab5f49ffff001d1dac2b7c",
        "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f",
    ),
    "Bitcoin 951658": (  # spesmilo/electrumx, tests/blocks
        "sha256d",
        "04c03a25324409f3c6f4854ec44ca6b4890235e8ffc9b2a8675c01000000000000000000c731dfc5"
        "a4e40187d893c75dbd6e5e75e5df1f15dea22270ac899bf9679311012f5c1a6a8f0602171a014f96",
        "00000000000000000001cbe4b4add61d60d9a470e0958f1b4024f202db9ca628",
    ),
    "Litecoin's genesis": (  # litecoin-project/litecoin, src/chainparams.cpp
        "scrypt",
        "010000000000000000000000000000000000000000000000000000000000000000000000d9ced4ed"
        "1130f7b7faad9be25323ffafa33232a17c3edf6cfd97bee6bafbdd97b9aa8e4ef0ff0f1ecd513f7c",
        "0000050c34a64b415b6b15b37f2216634b5b1669cb9a2e38d76f7213b0671e00",
    ),
    "Litecoin 2265985": (  # spesmilo/electrumx, tests/blocks
        "scrypt",
        "140000201cd116c7e7bcf752283971c97a9ddead73fa5e02d0f449da942dcd42d1ca8d41be74912f"
        "5d731f7d993a2ac48a9912051369648fe02efadcf450434d4064d9798c218762cd0c011a72e3361b",
        "000000000000008942a50f389d965fad3abfcf3e6f271077ecec7343659602bd",
    ),
    "Yacoin's genesis": (  # yacoin/yacoin, src/main.cpp
        "scrypt-jane",
        "0100000000000000000000000000000000000000000000000000000000000000000000004f24f24c"
        "9df325e9dd69ccb721806db2f7d7579dfad391a57666f09f41768b67b4e38951ffff0f1e7df10100",
        "0000060fc90618113cde415ead019a1052a9abc43afcccff38608ff8751353e5",
    ),
}


def digest_found(engine, job, nonce, row=0):
    """By the search kernel, among the nonce's neighbours."""
    found = engine.scan(job, rows=range(row, row + 1), nonces=range(nonce - 20, nonce + 21)).wait()
    return {solution.nonce: solution.digest for solution in found}.get(nonce)


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks(engine, name):
    algorithm, block, shown = BLOCKS[name]
    block = raw(block)
    job = algorithms.header_job(algorithm, block[:-4] + bytes(4), header.target(block))
    assert digest_found(engine, job, int.from_bytes(block[-4:], "little")) == raw(shown)[::-1]


def test_a_block_whose_miner_rolled_the_version(engine):
    _, block, shown = BLOCKS["Bitcoin 951658"]
    block, version, mask = raw(block), 0x253AC004, algorithms.BIP_320_MASK
    unrolled = (version & ~mask).to_bytes(4, "little") + block[4:]
    job = algorithms.header_job("sha256d", unrolled, header.target(block), mask)
    nonce = int.from_bytes(block[-4:], "little")
    assert digest_found(engine, job, nonce, row=(version & mask) >> 13) == raw(shown)[::-1]


def test_yacoin_1964617(engine):
    """From dev34253/yacoin-cpuminer, tests/data. One hash takes 512 MiB, so its neighbours are left out."""
    block = raw(
        "07000000cfbefd5a915e724e8b4995b450425aa453e9df7e24967e10d7c3a6ea6b0d0000d11404613"
        "7a241aee40f0b9b5764716aa32cd273ac12b27cf8f170002889a36876acc06a00000000ffff0f1ea00007a7"
    )
    job = algorithms.header_job("scrypt-jane", block, header.target(block))
    digest = engine.digest(job, 0, int.from_bytes(block[-4:], "little"))
    assert digest[::-1].hex() == "00000384e8e155597aad553e8609b27aec6321086fe6aeb029869f47dcce17bf"


@pytest.mark.parametrize(
    ("root", "work", "threshold"),
    [  # nano/secure/common.cpp, in nanocurrency/nano-node and in BananoCoin/banano
        ("e89208dd038fbb269987689621d52292ae9c35941a7484756ecced92a65093ba", 0x62F05417DD3FB691, 0xFFFFFFC0),
        ("2514452a978f08d1cf76bb40b6ad064183cf275d3cc5d3e0515dc96e2112ad4e", 0xFA055F79FA56ABCF, 0xFFFFFE00),
    ],
    ids=["Nano", "Banano"],
)
def test_the_work_of_genesis_blocks(engine, root, work, threshold):
    found = engine.scan(nano.job(raw(root), threshold << 32), nonces=range(work - 99, work + 99)).wait()
    assert [solution.nonce for solution in found] == [work]


def test_a_webcash_report_of_28_bits(engine):
    """From maaku/webminer, test/server.cc. Webcash has no chain, and a report that paid is a secret."""
    kept = "e190000:secret:b0e7525b420bc6efa5c356d0bb707d96a9d599c5c218134bd0f1dc5cf107e213"
    subsidy = "e10000:secret:301b4fe3587ac6a871c6c7d4e06595d4eab9572a0515fe7295067d4e52772ed2"
    start = (
        f'{{"legalese": {{"terms": true}}, "webcash": ["{kept}", "{subsidy}"], "subsidy": ["{subsidy}"], '
        '"difficulty": 28, "nonce":      1'
    )
    digest = digest_found(engine, webcash.job([b64encode(start.encode())], 2**228 - 1), 366624)
    assert digest.hex() == "0000000a5fb0c7bba617fc97275fa258617216c11f929ffaffb3f8f9c57f8799"


def assert_salt_gives(engine, address, salt, place, job):
    """The job gets the salt without the eight bytes that its nonce is."""
    start = place.salt(bytes(32), 2**64 - 1).index(0xFF)
    nonce = int.from_bytes(salt[start : start + 8], "little")
    assert digest_found(engine, job(place.salt(salt, 0), int(address, 16)), nonce) == raw(address)


def test_seaport_1_6_by_create2(engine):
    """From ProjectOpenSea/seaport, docs/Deployment.md."""
    factory = raw("0000000000FFe8B47B3e2130213B802212439497")
    code = raw("de057106c8377de87f4547af6ef65fa2c96fddbc136be5748060ed7c32902d94")
    assert_salt_gives(
        engine,
        "0000000000000068F116a894984e2DB1123eB395",
        raw("0000000000000000000000000000000000000000d738b7f0bb99901b1c83f249"),
        create2.PLACE,
        lambda stem, target: create2.job(factory, stem, code, target),
    )


# Spritz's SpritzPayCore, which CreateX deployed by CREATE3. Its README has the address, its scripts the salt.
SPRITZ = "000000000012F55170d4A2aB5ace512Eeb925Dca"
SPRITZ_SALT = raw("badfaceb351045374d7fd1d3915e62501ba9916c009a4573d5a53c4f001a7dda")
SPRITZ_GUARD = bytes(12) + SPRITZ_SALT[:20]


def test_spritz_by_createx(engine):
    assert_salt_gives(
        engine, SPRITZ, SPRITZ_SALT, createx.PLACE, lambda stem, to: createx.job(SPRITZ_GUARD, stem, to)
    )


def test_spritz_by_create3_with_createx_as_its_factory(engine):
    factory, salt = raw("ba5Ed099633D3B313e4D5F7bdc1305d3c28ba5Ed"), keccak(SPRITZ_GUARD, SPRITZ_SALT)
    assert_salt_gives(engine, SPRITZ, salt, create3.PLACE, lambda stem, to: create3.job(factory, stem, to))


def test_a_safe_of_three_owners(engine):
    """Its address and the call that made it are from a public script that repeats it on other chains.

    The code is that of the proxy in @gnosis.pm/safe-contracts 1.3.0, with the singleton 0xd9Db270c...9552.
    """
    factory = raw("a6B71E26C5e0845f74c812102Ca7114b6a896AB2")
    code = raw("56e3081a3d1bb38ed4eed1a39f7729c3cc77c7825794c15bbf326f3047fd779c")
    initializer = raw("16e1e4e763729e55baf151472fadcc5ad9cab6886a7e671d87953d6e76d7429d")  # Its hash.
    assert_salt_gives(
        engine,
        "242daE44F5d8fb54B198D03a94dA45B5a4413e21",
        (1678956703240).to_bytes(32),
        safe.PLACE,
        lambda stem, target: safe.job(factory, code, initializer, stem, b"", target),
    )


def test_tempo_s_published_master(engine):
    """From wevm/ox, pull request 221."""
    master = raw("f39Fd6e51aad88F6F4ce6aB8827279cffFb92266")
    salt = (0xABF52BAF).to_bytes(32)
    assert_salt_gives(
        engine, "0000000058e21090", salt, tempo.PLACE, lambda stem, to: tempo.job(master, stem, to)
    )


def test_a_solana_token_account(engine):
    """From a node's record of the transaction that made it, in slot 303059653 of the main network."""
    base = b58decode("DNfuF1L62WWyW3pNakVkyGGFzVVhj4Yr52jSmdTyeBHm")
    owner = b58decode("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
    address = b58decode("7piXtLodyY7njk7eWqgt1jh8ux7dWjkmTKRwW2nEED1k")
    seed = b"77E91L6GPissU9SJQJtHdHEERLsfLnVn"
    row, nonce = (int.from_bytes(b58decode(part)) for part in (seed[20:24], seed[28:]))
    job = solana.job(base, seed[:20] + b"1111" + seed[24:28] + b"1111", owner, int.from_bytes(address))
    assert digest_found(engine, job, nonce, row) == address
