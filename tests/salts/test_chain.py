"""Mined salts, deployed on anvil through the real factories, land on the address that was printed."""

import json
import re
import sys

import pytest

from powsmith import salts
from tests import manual
from tests.salts.foundry import Tools, anvil
from tests.salts.oracle import CODE, CREATEX, DEPLOYER, ME

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the manual's commands are for a POSIX shell")

CHAIN_ID = 31337
CREATEX_SIGNER = "0xeD456e05CaAb11d66C4c797dD6c1D6f9A7F352b5"
CONTRACTS = """
pragma solidity ^0.8.24;

import {Hooks} from "v4-core/libraries/Hooks.sol";
import {IHooks} from "v4-core/interfaces/IHooks.sol";
import {CREATE3} from "solady/utils/CREATE3.sol";

contract MyHook {
    address public immutable manager;

    constructor(address poolManager) {
        Hooks.Permissions memory permissions;
        permissions.beforeSwap = permissions.afterSwap = true;
        Hooks.validateHookPermissions(IHooks(address(this)), permissions);
        manager = poolManager;
    }
}

contract Factory {
    function plain(bytes32 salt, bytes memory code) public {
        CREATE3.deployDeterministic(code, salt);
    }

    function hashing(bytes32 salt, bytes memory code) external {
        plain(keccak256(abi.encodePacked(msg.sender, salt)), code);
    }
}

library Math {
    function one() external pure returns (uint256) {
        return 1;
    }
}

contract Unlinked {
    uint256 public value = Math.one();
}
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="module")
def chain(tools):
    with anvil(tools) as chain:
        chain.ask("anvil_setBalance", CREATEX_SIGNER, hex(10**20))
        chain.receipt(chain.ask("eth_sendRawTransaction", tools.createx_transaction()))
        yield chain


def example(words, language="sh"):
    return manual.block("docs/salts.md", language, words)


@pytest.fixture(scope="module")
def project(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    remappings = [
        f"forge-std/={tools.path('uniswap')}/lib/forge-std/src/",
        f"v4-core/={tools.path('uniswap')}/src/",
        f"solady/={tools.path('solady')}/src/",
    ]
    files = {
        "foundry.toml": f'[profile.default]\nsolc = "{tools.solc}"\nremappings = {json.dumps(remappings)}\n'
        'evm_version = "cancun"\n[lint]\nlint_on_build = false\n',
        "src/MyHook.sol": CONTRACTS,
        "script/DeployHook.s.sol": example("contract DeployHook", "solidity"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    tools.run("forge", "build", cwd=folder)
    return folder


@pytest.fixture
def mine(command):
    def mine(*arguments):
        done = command("salt", *arguments, "--starts-with", "c0d", "--json")
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert found["address"].lower().startswith("0xc0d")
        return found["address"], found["salt"]

    return mine


def assert_lands(chain, address, factory, *call):
    assert not chain.has_code(address)
    chain.send(ME, factory, chain.tools.run("cast", "calldata", *call) if len(call) > 1 else call[0])
    assert chain.has_code(address)


def test_the_default_deployer(chain, mine):
    address, salt = mine("create2", "-i", CODE, "--caller", ME)
    assert salt.startswith(ME.lower())
    assert_lands(chain, address, DEPLOYER, salt + CODE[2:])


@pytest.mark.parametrize("kind", ["Create2", "Create3"])
@pytest.mark.parametrize("caller", [[], ["--caller", ME]], ids=["anyone", "caller"])
@pytest.mark.parametrize("bound", [[], ["--chain-id", CHAIN_ID]], ids=["anywhere", "chain"])
def test_createx(chain, mine, kind, caller, bound):
    address, salt = mine("createx", *(["-i", CODE] if kind == "Create2" else []), *caller, *bound)
    assert_lands(chain, address, CREATEX, f"deploy{kind}(bytes32,bytes)", salt, CODE)


def test_the_manuals_create3(tools, chain):
    search, deploy = example("deployCreate3").splitlines()
    address, salt = re.findall(r"0x\w+", tools.run("sh", "-ec", search, ME=ME))
    variables = {"SALT": salt, "INIT_CODE": CODE, "ME": ME, "ETH_RPC_URL": chain.url}
    tools.run("sh", "-ec", f"{deploy} --unlocked", **variables)
    assert chain.has_code(address)


@pytest.mark.parametrize("start", ["00" * 20, "ab" * 20], ids=["zeros", "a stranger"])
def test_createx_with_a_salt_that_does_not_name_its_caller(chain, start):
    salt = f"0x{start}01{'33' * 11}"
    address = salts.createx_address(salt, caller=ME, chain_id=CHAIN_ID)
    assert_lands(chain, address, CREATEX, "deployCreate3(bytes32,bytes)", salt, CODE)


@pytest.mark.parametrize("bound", [[], ["--chain-id", CHAIN_ID]], ids=["anywhere", "chain"])
def test_safe(tools, chain, mine, bound):
    artifacts = tools.path("safe") / "build/artifacts/contracts"
    singleton, factory = (
        chain.send(ME, None, json.loads((artifacts / name).read_text())["bytecode"])["contractAddress"]
        for name in ("Safe.sol/Safe.json", "proxies/SafeProxyFactory.sol/SafeProxyFactory.json")
    )
    nobody = "0x" + "00" * 20
    signature = "setup(address[],uint256,address,bytes,address,address,uint256,address)"
    setup = tools.run("cast", "calldata", signature, f"[{ME}]", 1, nobody, "0x", nobody, nobody, 0, nobody)
    if bound:
        proxy = [
            "-i",
            artifacts / "proxies/SafeProxy.sol/SafeProxy.json",
            "--constructor-args",
            singleton[2:].zfill(64),
        ]
        address, salt = mine("safe", "-d", factory, "--initializer", setup, *proxy, *bound)
    else:
        variables = {"FACTORY": factory, "SINGLETON": singleton, "SETUP": setup, "ETH_RPC_URL": chain.url}
        address, salt = re.findall(r"0x\w+", tools.run("sh", "-ec", example("salt safe"), **variables))
    function = "createChainSpecificProxyWithNonce" if bound else "createProxyWithNonce"
    assert_lands(chain, address, factory, f"{function}(address,bytes,uint256)", singleton, setup, salt)


def test_what_forge_builds(tools, chain, project, mine, command):
    """One test, so that one process compiles: the manual's hook, a CREATE3 factory, and a missing library."""
    commands = example("forge script").replace("--broadcast", "--broadcast --unlocked")
    tools.run("sh", "-ec", commands, cwd=project, POOL_MANAGER=CREATEX, RPC_URL=chain.url, ME=ME)
    hook = json.loads((project / "hook.json").read_text())["address"]
    assert chain.has_code(hook)

    built = project / "out/MyHook.sol"
    code = json.loads((built / "Factory.json").read_text())["bytecode"]["object"]
    factory = chain.send(ME, None, code)["contractAddress"]
    for function, option in ("plain", "--caller"), ("hashing", "--hashed-caller"):
        address, salt = mine("create3", "-d", factory, option, ME)
        assert_lands(chain, address, factory, f"{function}(bytes32,bytes)", salt, CODE)

    assert (
        "unlinked libraries (Math)"
        in command("salt", "create2", "-i", built / "Unlinked.json", "-s", "0").stderr
    )


def test_hook_flags_are_uniswaps(tools):
    source = (tools.path("uniswap") / "src/libraries/Hooks.sol").read_text()
    constants = re.findall(r"constant (\w+_FLAG) = 1 << (\d+);", source)
    permissions = re.findall(r"bool (\w+);", re.search(r"struct Permissions \{(.*?)\}", source, re.DOTALL)[1])
    assert len(constants) == len(salts.HOOK_FLAGS) == 14
    for (constant, bit), permission in zip(constants, permissions, strict=True):
        for name in f"Hooks.{constant}", permission:
            found = salts.create2(init_code=CODE, hook_flags=name).find()
            assert int(found.address, 16) % 2**14 == 1 << int(bit)


@pytest.mark.parametrize(
    "line",
    [
        f"-s 0xab -e 1 -i {CODE} -j 0 --no-random",
        f"--matching A{'X' * 38}b -c --init-code={CODE[2:]} --deployer {CREATEX} --jobs 1 -vv --color never",
        f"-cs aB --init-code-hash 0x{'12' * 32} --seed 0x{'34' * 32} --caller {ME} -d {ME} --threads 2",
    ],
)
def test_a_command_line_of_cast(tools, command, line):
    ending = r"Address: (0x\w{40})\nSalt: (0x\w{64}) \((\d+)\)\n?"
    assert re.search(ending + r"\Z", tools.run("cast", "create2", *line.split()))
    address, salt, decimal = re.fullmatch(ending, command("salt", "create2", *line.split()).stdout).groups()
    assert int(salt, 16) == int(decimal)
    contract = " ".join(re.findall(r"(?:-i|-d|--init-code|--init-code-hash|--deployer)[ =]\S+", line)).split()
    assert tools.run("cast", "create2", *contract, "--salt", salt) == address
    assert command("salt", "create2", *contract, "--salt", salt).stdout == address + "\n"
