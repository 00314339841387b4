"""The functions that compute an address, against what chains hold, and the input that they refuse."""

import io
import json
import subprocess
import sys

import pytest

from powsmith import salts
from tests.salts import oracle
from tests.salts.oracle import CODE, ME
from tests.support import vectors

# Deployer, salt, hash of the init code, address.
ON_MAINNET = {
    "Seaport 1.6": (
        "0x0000000000FFe8B47B3e2130213B802212439497",
        "0x0000000000000000000000000000000000000000d738b7f0bb99901b1c83f249",
        "0xde057106c8377de87f4547af6ef65fa2c96fddbc136be5748060ed7c32902d94",
        "0x0000000000000068F116a894984e2DB1123eB395",
    ),
    "Uniswap v2's pair of USDC and WETH": (
        "0x5C69bEe701ef814a2B6a3EDD4B1652CB9cc5aA6f",
        oracle.keccak(
            oracle.raw("A0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"),
            oracle.raw("C02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"),
        ),
        "0x96e8ac4277198ff8b6f785478aa9a39f403cb768dd02cbee326c3e7da348845f",
        "0xB4e16d0168e52d35CaCD2c6185b44281Ec28C9Dc",
    ),
}
WORD = "00" * 31 + "07"


@pytest.mark.parametrize("name", ON_MAINNET)
def test_contracts_on_mainnet(name):
    deployer, salt, code_hash, address = ON_MAINNET[name]
    assert salts.create2_address(salt, deployer=deployer, init_code_hash=code_hash) == address


def test_the_first_example_of_eip_1014():
    address = salts.create2_address(0, deployer=bytes(20), init_code=b"\0")
    assert address == "0x4D1A2e2bB4F88F0250f26Ffff098B0b30B26BF38"


def test_tempos_own_example():
    assert salts.tempo_master_id(ME, 0xABF52BAF) == "0x58e21090"
    with pytest.raises(ValueError, match="lacks four zero bytes"):
        salts.tempo_master_id(ME, 0xABF52BB0)


def test_the_reference_vectors():
    known = vectors("salts")
    for case in known["create2"]:
        given = {name: case[name] for name in ("deployer", "init_code_hash")}
        assert salts.create2_address(case["salt"], **given) == case["address"]
    for case in known["createx"]:
        given = {name: case[name] for name in ("caller", "chain_id", "init_code_hash")}
        assert salts.createx_address(case["salt"], **given) == case["address"]
    for case in known["tempo"]:
        assert salts.tempo_master_id(case["address"], case["salt"]) == case["master_id"]
    assert [len(known[scheme]) for scheme in ("create2", "createx", "tempo")] == [4, 16, 1]


def test_computing_an_address_loads_no_back_end():
    program = (
        "import sys; from powsmith import salts; salts.create2_address(1, init_code='00');"
        "assert not {'llvmlite', 'powsmith.engine', 'asyncio'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("spelling", [ME, ME.lower(), ME[2:].upper(), f" {ME}\r\n", oracle.raw(ME)])
def test_an_address_in_any_spelling(spelling):
    expected = oracle.eip55(oracle.create3(bytes(32), ME))
    assert salts.create3_address(0, deployer=spelling) == expected


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: salts.create3(deployer=ME.replace("f39F", "f39f")), "factory fails its checksum"),
        (lambda: salts.create3(deployer=ME[:-1] + "7"), "fails its checksum"),
        (lambda: salts.createx(caller=""), "caller must be 40 hex digits"),
        (lambda: salts.createx(init_code=""), "init code is empty"),
        (lambda: salts.createx(init_code_hash=""), "64 hex digits"),
        (lambda: salts.createx(chain_id=0), "chain id must be"),
        (lambda: salts.create2(), "give the init code or its hash"),
        (lambda: salts.create2(init_code=CODE, init_code_hash=bytes(32)), "not the one that was given"),
        (lambda: salts.create2(init_code_hash=bytes(32), constructor_args=WORD), "need the init code itself"),
        (lambda: salts.create2(init_code=CODE, constructor_args="a9059cbb" + WORD), "no selector"),
        (lambda: salts.create2_address("0x01", init_code=CODE), "salt must be 64 hex digits"),
        (lambda: salts.createx_address(ME + "00" * 12), "give the caller"),
        (lambda: salts.createx_address(ME + "01" * 12, caller=ME), "give the chain id"),
        (lambda: salts.createx_address(ME + "02" * 12, caller=ME), "CreateX refuses"),
        (lambda: salts.safe(deployer=ME, init_code=CODE, initializer=""), "initializer is empty"),
        (lambda: salts.tempo(bytes(20)), "zero address"),
        (lambda: salts.tempo("11" * 4 + "fd" * 10 + "22" * 6), "virtual address"),
        (lambda: salts.tempo("20c0" + "00" * 17 + "01"), "TIP-20"),
        (lambda: salts.solana(base="1" * 31, owner=bytes(32)), "32 bytes, not 31"),
        (lambda: salts.solana(base=ME, owner=bytes(32)), "Base58, which has no '0'"),
        (
            lambda: salts.solana(base=bytes(32), owner=bytes(11) + b"ProgramDerivedAddress"),
            "refuses this owner",
        ),
        (lambda: salts.solana_address("é" * 17, base=bytes(32), owner=bytes(32)), "at most 32 bytes"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_secret_key_given_by_mistake_is_not_repeated():
    secret = "5" * 88
    with pytest.raises(ValueError, match="public key") as refusal:
        salts.solana(base=secret, owner=bytes(32))
    assert "5555" not in str(refusal.value)


TAKES_ONE = [{"type": "constructor", "inputs": [{"type": "address"}]}]
PLACEHOLDER = "__$" + "a1" * 17 + "$__"
LINKS = {"src/Math.sol": {"Math": [{"start": 1, "length": 20}]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CODE + "\r\n",
        f"{CODE[2:9]}\n{CODE[9:].upper()}\n",
        json.dumps(CODE),
        json.dumps({"abi": TAKES_ONE, "bytecode": {"object": CODE}, "deployedBytecode": {"object": "0x01"}}),
        json.dumps({"abi": TAKES_ONE, "bytecode": CODE, "linkReferences": {}}, indent=2),
        json.dumps({"abi": TAKES_ONE, "evm": {"bytecode": {"object": CODE[2:]}}}),
    ],
    ids=["hex", "wrapped", "from jq", "foundry", "hardhat", "solc"],
)
def test_code_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "code").write_text(text, encoding)
    assert salts.init_code(tmp_path / "code", WORD) == oracle.raw(CODE + WORD)


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        ({"abi": TAKES_ONE, "bytecode": CODE}, None, r"constructor takes \(address\)"),
        ({"abi": [], "bytecode": CODE}, WORD, "takes no arguments"),
        ({"abi": [], "bytecode": "0x"}, None, "abstract contract"),
        (
            {"bytecode": {"object": f"0x73{PLACEHOLDER}", "linkReferences": LINKS}},
            None,
            r"libraries \(Math\)",
        ),
        ({"bytecode": f"0x73{PLACEHOLDER}", "linkReferences": LINKS}, None, r"libraries \(Math\)"),
        (f"73{PLACEHOLDER}".encode(), None, "unlinked libraries"),
        (TAKES_ONE, None, "no contract's artifact"),
        ({"bytecode": {"object": 7}}, None, "no contract's artifact"),
        (b'{"bytecode": "0x60', None, "neither hex text nor JSON"),
        (b"[" * 100_000, None, "neither hex text nor JSON"),
        (b"\x60\x80\x60\x40", None, "neither hex text nor JSON"),
        (b"", None, "holds no code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_code_that_would_give_a_useless_salt(content, arguments, words):
    with pytest.raises(ValueError, match=words):
        salts.init_code(
            io.BytesIO(content if isinstance(content, bytes) else json.dumps(content).encode()), arguments
        )


@pytest.mark.parametrize("content", [{"abi": [], "bytecode": {"object": "0x"}}, "0x"])
def test_an_interface_is_refused_as_text_too(content):
    with pytest.raises(ValueError, match="holds no code"):
        salts.init_code(json.dumps(content))
