"""`powsmith grind` in the place of `bitcoin-util grind`."""

import json
import struct

import pbk
import pytest

from powsmith.puzzles import sha256d
from tests.devices import oracles
from tests.support import run, vectors

REGTEST_GENESIS = bytes.fromhex("0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206")[::-1]


def header(bits, previous=bytes(32), merkle_root=bytes(range(32)), time=1_700_000_000):
    return struct.pack("<I32s32sIII", 0x20000000, previous, merkle_root, time, bits, 0xDEADBEEF)


def test_stdout_is_the_header_in_lower_case_and_nothing_else():
    given = header(0x1E3EA75F)
    done = run("grind", f" 0x{given.hex().upper()}\n", "--threads", 1)
    solved = bytes.fromhex(done.stdout)
    assert (done.returncode, done.stdout, done.stderr) == (0, solved.hex() + "\n", "")
    assert solved[:76] == given[:76]
    assert int.from_bytes(oracles.sha256d(solved), "little") <= 0x3EA75F << 216


def test_a_real_signet_header_is_solved_again(command):
    vector = next(vector for vector in vectors("bitcoin")["vectors"] if vector["network"] == "signet")
    solved = command("grind", vector["header"][:-8] + "00" * 4, "--device", "cpu", "-t", 1).stdout
    assert solved[:152] == vector["header"][:152]
    assert int.from_bytes(oracles.sha256d(bytes.fromhex(solved)), "little") <= int(vector["target"], 16)


def test_scrypt(command):
    solved = bytes.fromhex(command("grind", "-a", "scrypt", header(0x2000FFFF).hex(), "-t", 1).stdout)
    assert solved[:76] == header(0x2000FFFF)[:76]
    assert oracles.scrypt(solved, 1024)[-1] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Must specify block header to grind"),
        ([header(0x207FFFFF).hex()] * 2, "Must specify block header to grind"),
        ([""], "Could not decode block header"),
        (["zz" * 80], "Could not decode block header"),
        ([header(0x207FFFFF).hex()[:-1]], "Could not decode block header"),
        ([header(0x207FFFFF).hex()[:-2]], "Could not decode block header"),
        (["-a", "scrypt-jane", "00" * 82], "Could not decode block header"),
        *(
            ([header(bits).hex()], "Could not satisfy difficulty target")
            for bits in (0, 0x1D80FFFF, 0xFF123456)
        ),
    ],
)
def test_failures_are_bitcoin_util_s(command, arguments, message):
    done = command("grind", *arguments)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", message + "\n")


def test_json_and_a_timeout(command):
    found = json.loads(command("grind", "-a", "scrypt", "--json", header(0x2000FFFF).hex(), "-t", 1).stdout)
    solved = bytes.fromhex(found["header"])
    assert solved == header(0x2000FFFF)[:76] + found["nonce"].to_bytes(4, "little")
    assert found["hash"] == oracles.sha256d(solved)[::-1].hex()
    assert found["pow_hash"] == oracles.scrypt(solved, 1024)[::-1].hex()
    late = command("grind", "--timeout", "0.05s", header(0x1700FFFF).hex(), "--device", "cpu", "-t", 1)
    assert (late.returncode, late.stdout, late.stderr) == (1, "", "powsmith: no nonce was found in 0.05 s\n")


def test_when_no_nonce_solves_nothing_else_is_changed(command, monkeypatch):
    monkeypatch.setattr(sha256d.PUZZLE, "nonces", 10**5)
    done = command("grind", header(0x1800FFFF).hex(), "--device", "cpu", "-t", 1)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "Could not satisfy difficulty target\n")


def test_bitcoin_core_accepts_ground_regtest_blocks(command, tmp_path):
    core, previous = pbk.load_chainman(tmp_path, pbk.ChainType.REGTEST), REGTEST_GENESIS
    for height in range(1, 17):  # Half of all nonces meet regtest's target, so one block would prove little.
        spent = b"\1" + bytes(32) + b"\xff" * 4 + bytes([2, 0x50 + height, 0]) + b"\xff" * 4
        coinbase = b"\1\0\0\0" + spent + b"\1" + bytes(8) + b"\1\x51" + bytes(4)
        unsolved = header(0x207FFFFF, previous, oracles.sha256d(coinbase), 1_700_000_000 + height)
        solved = bytes.fromhex(command("grind", unsolved.hex(), "-t", 1).stdout)
        core.process_block(pbk.Block(solved + b"\1" + coinbase))
        assert core.get_active_chain().height == height
        previous = oracles.sha256d(solved)
