"""The pages on Nano, mining and Webcash: each example runs on loopback."""

import json
import os
import re
import subprocess
import sys
import tomllib

import bech32m

from tests.devices.oracles import scrypt_jane
from tests.manual import block, blocks, console, shell, text
from tests.mining import oracle
from tests.mining.nodes import BitcoinNode, YacoinNode
from tests.mining.pool import Pool
from tests.mining.running import ADDRESS, SCRIPT
from tests.nano.facts import ROOT_A, ROOT_B, solves
from tests.nano.pasted import BLOCK_INFO
from tests.nano.serving import serving
from tests.support import free_port, program
from tests.webcash import support as wallets
from tests.webcash.server import Server

DEV_SEND = "ffc0000000000000"  # A real send would take seconds, so the examples run on the dev network.


def replaced(example, replacements):
    """No example may be run with an address but those of the test's own servers."""
    for old, new in replacements.items():
        example = example.replace(old, str(new))
    for address in re.findall(r"://([^\s\"']+)", example):
        assert any(address in str(new) for new in replacements.values()), address
    return example


def write_cookie(path, node):
    path.parent.mkdir(parents=True)
    path.write_text(node.login)


def test_the_nano_commands(tmp_path):
    (tmp_path / "roots.txt").write_text(f"{ROOT_A}\n{ROOT_B}\n")
    (tmp_path / "block_info.json").write_text(json.dumps(BLOCK_INFO, indent=4))
    (work, shown_work), (validate, verdict), (many, _), (validate_block, _) = console("docs/nano.md")
    assert solves(ROOT_B, shown_work.strip(), "fffffff800000000")
    assert solves(ROOT_B, shell(work, tmp_path, "--network", "dev").strip(), DEV_SEND)
    assert shell(validate, tmp_path) == shell(validate_block, tmp_path) == verdict
    shell(many, tmp_path)
    works = (tmp_path / "works.txt").read_text().split()
    assert all(solves(*pair, "fffffe0000000000") for pair in zip([ROOT_A, ROOT_B], works, strict=True))


def test_the_nano_library():
    example = block("docs/nano.md", "python")
    on_dev = "from powsmith.nano import NETWORKS; NETWORKS['nano'] = NETWORKS['nano-dev']\n"
    subprocess.run([sys.executable, "-c", on_dev + example], check=True, timeout=120)


def test_the_work_servers_first_request_and_metrics(tmp_path):
    _, (request, shown) = console("docs/nano-server.md")
    program("curl")
    with serving("--network", "dev") as server:
        reply = json.loads(shell(request.replace("localhost:7076", server.url), tmp_path))
        metrics = server.request("GET", "/metrics")[2].decode()
    assert solves(ROOT_B, reply["work"], DEV_SEND) and list(reply) == list(json.loads(shown))
    for name in re.findall(r"# TYPE (powsmith_\w+)", metrics):
        assert f"`{name.removesuffix('_created')}" in text("docs/nano-server.md") + text("docs/monitoring.md")


def test_the_work_servers_file_and_the_nodes(tmp_path):
    port = free_port()
    ours, nodes = (file.replace("7077", str(port)) for file in blocks("docs/nano-server.md", "toml"))
    (tmp_path / "server.toml").write_text(ours)
    (tmp_path / "token").write_text("secret\n")
    with serving("--config", tmp_path / "server.toml", listen=(), devices=()) as server:
        assert server.call("status")[0] == 401
        assert server.call("status", {"Authorization": "Bearer secret"})[0] == 200
    assert tomllib.loads(nodes)["node"]["work_peers"] == [f"::ffff:127.0.0.1:{server.port}"]


def test_the_systemd_units_command(tmp_path):
    unit = block("docs/nano-server.md", "ini")
    unit = unit.replace("7077", "0").replace("%S", str(tmp_path)).replace("%C", str(tmp_path / "cache"))
    keys = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    _, group, command, *options = keys["ExecStart"].split()
    assert (group, command) == ("nano", "serve")
    with serving(listen=options, env=dict(pair.split("=") for pair in keys["Environment"].split())) as server:
        server.await_line("is ready")
    assert (tmp_path / "powsmith/nano-work.sqlite3").exists() and any((tmp_path / "cache/powsmith").iterdir())


def test_the_containers_command_and_health_check(tmp_path):
    image = block("docs/nano-server.md", "dockerfile")
    image = image.replace("0.0.0.0", "127.0.0.1").replace("7076", str(free_port()))
    keys = dict(re.findall(r"^(\w+) (.*)", image.replace("/data", str(tmp_path)), re.MULTILINE))
    assert json.loads(keys["ENTRYPOINT"]) == ["powsmith", "nano", "serve"]
    _, *check = json.loads(keys["HEALTHCHECK"].removeprefix("CMD"))
    with serving(listen=(), env=dict(pair.split("=") for pair in keys["ENV"].split())):
        subprocess.run([sys.executable, *check], check=True, env=os.environ | {"no_proxy": "*"}, timeout=60)
    assert (tmp_path / "nano-work.sqlite3").exists()


def test_mining_for_a_pool_by_flags_and_by_the_file(tmp_path):
    commands, file = block("docs/mining.md", "sh"), block("docs/mining.md", "toml")
    with Pool(hashes_per_share=2**16) as pool:
        urls = dict.fromkeys(re.findall(r"stratum\+\w+://[\w.:]+", commands + file), pool.url)
        (tmp_path / "mine.toml").write_text(replaced(file, urls))
        by_file = "powsmith mine -c mine.toml --device cpu --api 0"
        for line in replaced(commands.splitlines()[0], urls), by_file:
            # The miner stops once nobody reads its results.
            first = shell(f"{line} | head -1", tmp_path, "--json")
            assert json.loads(first)["verdict"] == "accepted"
    logins = {request["params"][0] for request in pool.requests if request["method"] == "mining.authorize"}
    assert logins == {"WORKER", "me.rig1"}


def test_mining_for_a_litecoin_node(tmp_path):
    commands = block("docs/mining.md", "sh")
    with BitcoinNode() as node:
        node.proof = oracle.scrypt
        write_cookie(tmp_path / ".litecoin/regtest/.cookie", node)
        ours = {"http://127.0.0.1:19443": node.bare_url, "ADDRESS": bech32m.encode("rltc", 0, SCRIPT[2:])}
        shell(replaced(commands.splitlines()[1], ours), tmp_path)
    assert len(node.blocks) == 10


def test_mining_for_a_yacoin_node(tmp_path):
    commands = block("docs/mining.md", "sh")
    with YacoinNode(lambda header, nfactor: scrypt_jane(header, 2 << nfactor)) as node:
        node.login = "RPCUSER:RPCPASS"
        line = replaced(commands.splitlines()[2], {"http://127.0.0.1:7687": node.bare_url})
        shell(line, tmp_path, "--blocks", 1)
    assert len(node.blocks) == 1


def test_blocks_on_demand(tmp_path, capsys):
    command, example = block("docs/test-networks.md", "sh"), block("docs/test-networks.md", "py")
    with BitcoinNode() as node:
        write_cookie(tmp_path / ".bitcoin/regtest/.cookie", node)
        ours = {"http://127.0.0.1:18443": node.bare_url, "http://user:pass@127.0.0.1:18443": node.url}
        ours["ADDRESS"] = ADDRESS
        *found, summary = map(json.loads, shell(replaced(command, ours), tmp_path).splitlines())
        assert [each["hash"] for each in found] == node.chain[1:] and summary["blocks"] == 101
        exec(replaced(example, ours), {})
    assert capsys.readouterr().out == f"202 {node.chain[-1]}\n"
    assert {*found[0], *summary} <= set(re.findall(r"`(\w+)`", text("docs/test-networks.md")))


def test_the_webcash_commands(tmp_path):
    commands, restore = blocks("docs/webcash.md", "sh")
    mine, info, *upkeep = commands.splitlines()
    wallet = tmp_path / "default_wallet.webcash"
    with Server(bits=16) as server:
        local = "--server", server.url  # In place of the public one.
        shell(f"{mine.partition('#')[0]} | head -1", tmp_path, *local, "--accept-terms", "--json")
        assert server.url in shell(info, tmp_path)
        (tmp_path / "master-secret.txt").write_text(wallets.read(wallet)["master_secret"] + "\n")
        for line in *upkeep, restore:
            assert shell(line, tmp_path, *local).endswith(f"balance: e{server.bank.paid.normalize():f}\n")
        assert server.bank.paid > 0
        wallets.assert_settled(server, wallet)
