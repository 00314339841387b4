"""`powsmith solve`."""

import hashlib
import itertools
import json

import pytest

from powsmith.cli import solve
from powsmith.puzzles.prefix import HASHES
from tests.support import ROOT

CPU = ["--device", "cpu", "--threads", 1]
PREFIX, SUFFIX = "caf\u00e9:".encode(), b":end\n"


def digest(nonce):
    return hashlib.sha256(PREFIX + b"%d" % nonce + SUFFIX).hexdigest()


def lowest(solves, start=0):
    return next(nonce for nonce in itertools.count(start) if solves(digest(nonce)))


@pytest.fixture
def solved(command):
    def run(*more):
        done = command("solve", "--prefix", PREFIX.decode(), "--suffix", SUFFIX.decode(), *more, *CPU)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return run


def test_any_nonce(solved):
    found = solved("--bits", 16, "--json")
    assert found == {"nonce": found["nonce"], "digest": digest(found["nonce"])}
    assert found["digest"].startswith("0000")
    assert found["nonce"] < 2**53


def test_the_lowest_for_each_kind_of_goal(solved):
    assert solved("--bits", 12, "--lowest", "--hash", "SHA-256") == lowest(
        lambda text: text.startswith("000")
    )
    assert solved("--starts-with", "ABC", "--lowest") == lowest(lambda text: text.startswith("abc"))
    assert solved("--target", "3" + "0" * 61, "--lowest") == lowest(lambda text: text < "003")


def test_a_nonce_that_javascript_would_round_is_text(solved):
    found = solved("--bits", 4, "--lowest", "--start", 2**64, "--count", 1000, "--json")
    assert found["nonce"] == str(lowest(lambda text: text[0] == "0", 2**64))


def test_hex_and_files_give_the_same_bytes(command, tmp_path):
    (tmp_path / "prefix").write_bytes(PREFIX)
    (tmp_path / "suffix").write_bytes(SUFFIX)
    for given in (
        ["--prefix-hex", f"0x{PREFIX.hex().upper()}", "--suffix-file", tmp_path / "suffix"],
        ["--prefix-file", tmp_path / "prefix", "--suffix-hex", SUFFIX.hex()],
    ):
        done = command("solve", *given, "--bits", 8, "--lowest", *CPU)
        assert done.stdout == f"{lowest(lambda text: text.startswith('00'))}\n"


def test_a_hash_of_the_users(command):
    own = f"{ROOT / 'examples/md5.py'}:md5"
    nonce = int(command("solve", "--hash", own, "--prefix", "", "--bits", 8, *CPU).stdout)
    assert hashlib.md5(b"%d" % nonce).digest()[0] == 0


def test_help_names_every_hash():
    assert list(HASHES) == solve._HASHES


@pytest.mark.parametrize(
    ("more", "status", "cause"),
    [
        (["--bits", 99, "--count", 1000], 1, "no nonce from 0 to 999 solves"),
        (["--bits", 99, "--timeout", "50ms"], 1, "no solution within 0.05 s"),
        ([], 2, "give one of --bits"),
        (["--bits", 1, "--target", "1"], 2, "give one of --bits"),
        (["--bits", 257], 2, "0 to 256"),
        (["--target", "0000ffff"], 2, "8 of the digest's 64 hex digits"),
        (["--starts-with", "xyz"], 2, "not hex"),
        (["--starts-with", ""], 2, "1 to 64 hex digits"),
        (["--bits", 1, "--hash", "md5"], 2, "unknown hash 'md5': use sha256"),
        (["--bits", 1, "--hash", "math:pi"], 2, "math has no function pi"),
        (["--bits", 1, "--digest-size", 20], 2, "sha256 is 32"),
        (["--bits", 1, "--prefix-hex", "00"], 2, "only one of --prefix"),
        (["--bits", 1, "--suffix-file", "no such file"], 2, "cannot read the suffix from no such file"),
        (["--bits", 1, "--start", 2**53], 2, "give --count too"),
    ],
)
def test_a_failure_is_one_line(command, more, status, cause):
    done = command("solve", "--prefix", PREFIX.decode(), *more, *CPU)
    assert (done.returncode, done.stdout) == (status, "")
    [line] = done.stderr.splitlines()
    assert cause in line
