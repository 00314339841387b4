"""The examples, run as a user runs them and judged by the real counterparts."""

import hashlib
import json
import re
import subprocess
import sys

import pytest
from nostr_sdk import UnsignedEvent

from examples import md5, nostr
from powsmith.api import SALSA8, Bytes, Hash, Job, Puzzle, pbkdf2, romix, scan, sha256, u32
from tests.support import ROOT, program

PUBKEY = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"  # The curve's generator.


def python(*arguments, cwd=ROOT):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd, timeout=120)


def zero_bits(digest):
    return 8 * len(digest) - int.from_bytes(digest).bit_length()


def event_id(event):
    """As rust-nostr computes it."""
    unsigned = UnsignedEvent.from_json(json.dumps({name: event[name] for name in event if name != "id"}))
    return unsigned.ensure_id().id().as_bytes()


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run([program("git"), *identity, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_git_takes_the_commit_and_gives_it_the_id(tmp_path, hash):
    git(tmp_path, "init", f"--object-format={hash}")
    git(tmp_path, "commit", "--allow-empty", "-m", "Subject\n\nA body with \u26cf.")
    tree = git(tmp_path, "rev-parse", "HEAD^{tree}")
    for digits in "C0fFe", "ab":  # The second copy replaces the first one's nonce.
        copy = python(ROOT / "examples/git_commit.py", digits, "--device", "cpu", cwd=tmp_path).stdout.strip()
        git(tmp_path, "reset", "--soft", copy)
        assert git(tmp_path, "rev-parse", "HEAD").startswith(digits.lower())
        assert re.fullmatch(
            tree + r" Subject\n\nA body with \u26cf\.\n\nNonce: \d+", git(tmp_path, "log", "--format=%T %B")
        )
    git(tmp_path, "fsck", "--strict")


@pytest.mark.parametrize("resource", ["alice@example.com", "Bob@Example.com"])
def test_hashcash_accepts_the_stamp(resource):
    stamp = python("examples/hashcash.py", resource, "18", "--device", "cpu").stdout.strip()

    def status(stamp):
        check = [program("hashcash"), "-c", "-y", "-b", "18", "-r", resource, stamp]
        return subprocess.run(check, capture_output=True).returncode

    assert (status(stamp), status(stamp + "0")) == (0, 1)


def test_md5_from_scratch():
    digest, text = python("examples/md5.py", "abc", "18", "--device", "cpu").stdout.split()
    assert digest == hashlib.md5(text.encode()).hexdigest() < "00004"
    job = Job(md5.PUZZLE, bytes(range(16)), md5.PUZZLE.zero_bits(2))
    assert [solution.nonce for solution in scan(job, nonces=range(99), device="cpu", threads=1)] == [
        n for n in range(99) if hashlib.md5(job.data + n.to_bytes(4, "little")).digest()[0] < 64
    ]


def test_nostr_mines_an_id():
    event = json.loads(python("examples/nostr.py", PUBKEY, "Hello", "18", "--device", "cpu").stdout)
    [(name, nonce, committed)] = event["tags"]
    assert (name, nonce.isdecimal(), committed) == ("nonce", True, "18")
    assert event["id"] == event_id(event).hex()
    assert zero_bits(event_id(event)) >= 18


def test_nostr_keeps_other_tags_and_any_content():
    tags, content = [["t", '"]]]'], ["nonce", "1", "2"]], 'a "quote", 100%\n\\\t\x01\x7f and \u26cf ' * 200
    note = {"pubkey": PUBKEY, "created_at": 1_700_000_000, "kind": 1, "tags": tags, "content": content}
    event = nostr.mine(note, 10, "cpu")
    assert (event["tags"][:-1], event["content"]) == (tags[:1], content)
    assert event["id"] == event_id(event).hex()
    assert zero_bits(event_id(event)) >= 10


@pytest.mark.parametrize(
    "arguments",
    [
        ("hashcash.py", "a:b"),
        ("hashcash.py", "a", "161"),
        ("nostr.py", "npub1", ""),
        ("git_commit.py", "xyz"),
    ],
)
def test_examples_refuse_bad_input(arguments):
    finished = python(f"examples/{arguments[0]}", *arguments[1:])
    assert (finished.returncode, finished.stdout, "Traceback" in finished.stderr) == (2, "", False)


def test_a_memory_hard_puzzle_needs_only_the_public_names():
    def scrypt(attempt):
        hash, password = Hash(sha256, 64), Bytes.of([attempt.nonce], "big")
        block = pbkdf2(hash, password, attempt.data, 128).words(32, "little")
        return pbkdf2(hash, password, Bytes.of(romix(SALSA8, block, u32(16), attempt.pad), "little"), 32)

    def check(_, nonce):
        return hashlib.scrypt(nonce.to_bytes(4), salt=b"salt", n=16, r=1, p=1, dklen=32)

    puzzle = Puzzle("my scrypt", scrypt, data_size=4)
    job = Job(puzzle, b"salt", puzzle.zero_bits(2), check, pad_lines=16)
    found = scan(job, nonces=range(300), device="cpu", threads=1)
    assert [s.nonce for s in found] == [n for n in range(300) if zero_bits(check(0, n)) >= 2]


def test_pad_rows_is_another_name_for_pad_lines():
    job = Job(md5.PUZZLE, bytes(16), md5.PUZZLE.zero_bits(2), pad_rows=16)
    assert (job.pad_rows, job.pad_lines) == (16, 16)
