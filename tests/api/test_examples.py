"""The examples and the manual's code, run as a user runs them and checked by hashlib."""

import hashlib
import json
import re
import subprocess
import sys

import pytest

from examples import hashcash, nostr
from powsmith.api import SALSA8, Bytes, Hash, Job, Puzzle, pbkdf2, romix, scan, sha256, u32
from tests.devices.support import CPU, CUDA, OPENCL, WEBGPU_32, assert_healthy, engines_on
from tests.support import ROOT

PUBKEY = "ab" * 32


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=ROOT, timeout=120)


def zero_bits(digest):
    return 8 * len(digest) - int.from_bytes(digest).bit_length()


def event_id(event):
    """NIP-01."""
    fields = [0, *(event[name] for name in ("pubkey", "created_at", "kind", "tags", "content"))]
    return hashlib.sha256(json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()).digest()


def test_hashcash_mints_a_stamp():
    stamp = python("examples/hashcash.py", "alice@example.com", "18", "--device", "cpu").stdout.strip()
    assert re.fullmatch(r"1:18:\d{6}:alice@example\.com::[A-Za-z0-9+/=]+:[A-Za-z0-9+/=]+", stamp)
    assert zero_bits(hashlib.sha1(stamp.encode()).digest()) >= 18


@pytest.mark.parametrize("target", [CPU, OPENCL, WEBGPU_32, CUDA])
def test_sha1_from_scratch_is_exact(target):
    rows, nonces = range(10**9 - 3, 10**9), range(123_456_700, 123_456_811)
    with engines_on(target) as engines:
        for size in (0, 54, 55, 56, 64, 300):  # At 55 the row's digits just end the first block.
            header = b"x" * size
            digests = {
                (r, n): hashlib.sha1(hashcash.stamp(header, r, n)).digest() for r in rows for n in nonces
            }
            found = engines().scan(hashcash.job(header, 2), rows=rows, nonces=nonces).wait()
            assert [s[:3] for s in found] == [(*at, d) for at, d in digests.items() if zero_bits(d) >= 2]
        assert_healthy(engines())


def test_nostr_mines_an_id():
    event = json.loads(python("examples/nostr.py", PUBKEY, "Hello", "18", "--device", "cpu").stdout)
    [(name, nonce, committed)] = event["tags"]
    assert (name, nonce.isdecimal(), committed) == ("nonce", True, "18")
    assert event["id"] == event_id(event).hex()
    assert zero_bits(event_id(event)) >= 18


def test_nostr_keeps_other_tags_and_any_content():
    tags, content = [["t", '"]]]'], ["nonce", "1", "2"]], 'a "quote", 100%\n\\ and \u26cf ' * 200
    note = {"pubkey": PUBKEY, "created_at": 1_700_000_000, "kind": 1, "tags": tags, "content": content}
    event = nostr.mine(note, 10, "cpu")
    assert (event["tags"][:-1], event["content"]) == (tags[:1], content)
    assert event["id"] == event_id(event).hex()
    assert zero_bits(event_id(event)) >= 10


@pytest.mark.parametrize(
    "arguments", [("hashcash.py", "a:b"), ("hashcash.py", "a", "161"), ("nostr.py", "npub1", "")]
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
    job = Job(puzzle, b"salt", puzzle.zero_bits(2), check, pad_rows=16)
    found = scan(job, nonces=range(300), device="cpu", threads=1)
    assert [s.nonce for s in found] == [n for n in range(300) if zero_bits(check(0, n)) >= 2]


@pytest.mark.parametrize("page", ["docs/puzzles.md", "docs/prefix.md"])
def test_the_manual_runs(page):
    """Its blocks form one program, and assert their own results."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert any("assert " in block for block in blocks)
    finished = python("-c", "\n".join(blocks))
    assert (finished.returncode, finished.stderr) == (0, "")
