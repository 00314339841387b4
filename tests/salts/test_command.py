"""`powsmith salt`, as a person or a script meets it."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from powsmith.salts import goal
from tests import manual
from tests.salts import oracle
from tests.salts.oracle import CODE, ME, assert_found
from tests.support import POWSMITH, run, wait_until

CREATE2 = ["salt", "create2", "-i", CODE]
TEMPO_SEED = "157"  # Of many seeds, one whose first find comes early.
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a pseudo-terminal")


def finds(text):
    return [(found["address"], found["salt"]) for found in map(json.loads, text.splitlines())]


def test_code_from_a_file_and_from_stdin(tmp_path):
    artifact = json.dumps({"abi": [], "bytecode": {"object": CODE}})
    (tmp_path / "0xToken.json").write_text(artifact)
    for source in tmp_path / "0xToken.json", "-":
        done = run(
            "salt",
            "create2",
            "-i",
            source,
            "--hook-flags",
            "beforeSwap",
            "--hook-flags",
            "0x40",
            "--json",
            stdin=artifact,
        )
        assert (done.returncode, done.stderr) == (0, "")
        assert_found(*finds(done.stdout), "(?i).*[048c]0c0")


def test_code_as_tools_print_it(command):
    remix = {"abi": [], "data": {"bytecode": {"object": CODE[2:], "linkReferences": {}}}}
    expected = oracle.create2(bytes(32)).hex()
    for code in f'"{CODE}"\r', f" {CODE[2:6]}\n{CODE[6:]}", json.dumps(remix, indent=2):
        assert command("salt", "create2", "-i", code, "--salt", "00" * 32).stdout.lower() == f"0x{expected}\n"


def test_hook_flags_as_solidity_writes_them(command, caplog):
    flags = "uint160(Hooks.BEFORE_SWAP_FLAG | Hooks.AFTER_SWAP_FLAG);"
    assert_found(*finds(command(*CREATE2, "--hook-flags", flags, "--json").stdout), "(?i).*[048c]0c0")
    assert not caplog.text
    assert_found(*finds(command(*CREATE2, "--hook-flags", "192", "--json").stdout), "(?i).*[048c]192")
    assert "if 192 is decimal, write 0xc0" in caplog.text


def test_output_is_appended_after_an_unfinished_line(command, tmp_path):
    (tmp_path / "found").write_text("a note")
    done = command(*CREATE2, "-s", "ab", "--count", 3, "--json", "--output", tmp_path / "found")
    assert len(set(finds(done.stdout))) == 3
    assert (tmp_path / "found").read_text() == "a note\n" + done.stdout


def test_an_output_that_cannot_be_written_is_refused_before_the_search(command, tmp_path):
    done = command(*CREATE2, "--leading-zeros", 12, "--output", tmp_path / "absent" / "found")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot append to" in done.stderr


def test_the_time_limit(command, monkeypatch):
    # The first searches have a minute to compile and find, and each later one has what is left: 0.3 s.
    clock = SimpleNamespace(monotonic=chain([0] * 4, repeat(59.7)).__next__)
    with monkeypatch.context() as patch:
        patch.setattr(goal, "time", clock)
        best = command(*CREATE2, "--best", "--time-limit", "60s", "--json", "--seed", 1)
    addresses = [int(address, 16) for address, _ in finds(best.stdout)]
    assert best.returncode == 0 and len(addresses) > 1
    assert addresses == sorted(set(addresses), reverse=True)
    none = command(*CREATE2, "--leading-zeros", 12, "--time-limit", "100ms")
    assert (none.returncode, none.stdout) == (1, "")
    assert "nothing was found within the time limit" in none.stderr


@posix
def test_finds_come_at_once_a_long_wait_is_announced_and_ctrl_c_keeps_all(tmp_path):
    line = [
        *POWSMITH,
        *CREATE2,
        "--leading-zeros",
        "2",
        "--count",
        "1000000000",
        "--json",
        "-o",
        tmp_path / "found",
    ]
    with (tmp_path / "printed").open("w") as printed:
        process = subprocess.Popen(line, stdout=printed, stderr=subprocess.PIPE, text=True)
    with process:
        try:
            estimate = process.stderr.readline()
            wait_until((tmp_path / "printed").read_text)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert re.fullmatch(
        r"powsmith: at \S+ .?H/s a find takes .* on average.*; [\d,]+ more take .*\n", estimate
    )
    kept = finds((tmp_path / "found").read_text())
    assert finds((tmp_path / "printed").read_text()) in (kept, kept[:-1])
    assert_found(kept[-1], "0000.*")


@posix
def test_a_terminal_shows_the_rate_the_chance_and_the_best():
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    line = [*POWSMITH, *CREATE2, "--best", "--time-limit", "60"]
    wanted, shown = re.compile(rb"H/s, \d+% chance so far, .*\s+best 0x000"), b""
    with subprocess.Popen(line, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while not wanted.search(shown) and (piece := screen.read(4096)):
                shown += piece
            process.terminate()
    assert wanted.search(shown), shown


def test_tempo(command):
    found = json.loads(command("salt", "tempo", ME, "--seed", TEMPO_SEED, "--json").stdout)
    digest = oracle.keccak(oracle.raw(ME), oracle.raw(found["salt"]))
    assert found == {"salt": found["salt"], "master_id": "0x" + digest[4:8].hex()}
    assert digest[:4] == bytes(4)


def test_solana(command):
    done = command(
        "salt", "solana", "--base", oracle.BASE, "--owner", oracle.OWNER, "-s", "ab", "--ignore-case"
    )
    address, seed = re.fullmatch("Address: (.*)\nSeed: (.*)\n", done.stdout).groups()
    assert address == str(oracle.solana(seed))
    assert address.lower().startswith("ab")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (CREATE2, "say what the address should look like"),
        ([*CREATE2, "-c"], "say what the address should look like"),
        ([*CREATE2, "-s", "1", "--leading-zeros", "1"], "contradict each other"),
        ([*CREATE2, "-s", "1", "--salt", "00" * 32], "give no pattern"),
        ([*CREATE2, "-s", "1", "--seed", "1", "--no-random"], "not both"),
        ([*CREATE2, "-s", "1", "-d", ""], "deployer must be 40 hex digits"),
        ([*CREATE2, "-s", "1", "--constructor-args", ""], "constructor's input is empty"),
        ([*CREATE2, "-s", "1", "--output", "."], "plain file"),
        (["salt", "create2", "-s", "1", "-i", "out/Absent.json"], "cannot read the init code from out"),
        (["salt", "create2", "-s", "1", "-i", "0x60zz"], "init code is not hex"),
        (["salt", "create2", "-s", "1", "-i", "60" * 2000 + "zz"], "init code is not hex"),
        (["salt", "createx", "-s", "1", "-i", ""], "init code is empty"),
        (["salt", "solana", "--base", oracle.BASE, "--owner", oracle.OWNER], "say what"),
        (["hash", "create2", "00"], "84 bytes, not 1"),
    ],
)
def test_refusals(command, arguments, words):
    done = command(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_hash_and_scan(command):
    deployer, code_hash = oracle.DEPLOYER, oracle.keccak(oracle.raw(CODE)).hex()
    message = deployer + "00" * 32 + code_hash
    assert command("hash", "create2", message).stdout == oracle.create2(bytes(32)).hex() + "\n"
    addresses = (oracle.create2(bytes(23) + nonce.to_bytes(9, "little")) for nonce in range(2000))
    expected = [str(nonce) for nonce, address in enumerate(addresses) if address[0] == 0]
    assert (
        command("scan", "create2", message, "--count", 2000, "--target", "ff" * 19).stdout.split() == expected
    )


def test_the_manuals_long_searches_start(command, tmp_path, monkeypatch):
    page = manual.text("docs/salts.md").replace("--base $ME", f"--base {oracle.BASE}")
    lines = re.findall(r"^powsmith (salt (?:create2 -i out/Router|tempo|solana).*)", page, re.MULTILINE)
    assert len(lines) == 4
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/Router.sol").mkdir(parents=True)
    (tmp_path / "out/Router.sol/Router.json").write_text(json.dumps({"bytecode": {"object": CODE}}))
    for line in lines:
        done = command(*shlex.split(line), "--time-limit", "50ms")
        assert done.returncode == 0 or "within the time limit" in done.stderr
