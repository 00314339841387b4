"""`FILE.py:NAME` and `module:NAME`, in the commands and in `powsmith.api`."""

import hashlib
import json
import sys

import pytest

from powsmith import api
from powsmith.puzzles import naming

CPU = ["--device", "cpu", "--threads", 1]
DATA, EASY = b"8 bytes!", "0f" + "f" * 62
SOURCE = """
from powsmith.api import Bytes, Job, Prefix, Puzzle, sha256
from own_neighbour import ORDER

def plain(attempt):
    return sha256(attempt.data + attempt.row_data + Bytes.of([attempt.nonce], ORDER))

PLAIN = Puzzle("plain", plain, data_size=8)
TABLED = Puzzle("tabled", plain, data_size=8, row_size=4)
JOB = Job(TABLED, bytes(8), 1 << 255, rows=2, table=b"zeroone!")
CHALLENGE = Prefix(b"123", b"4", size=3)

if __name__ == "__main__":
    raise SystemExit("this is not to be run")
"""


def oracle(nonce, row=b""):
    return hashlib.sha256(DATA + row + nonce.to_bytes(4, "big")).digest()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_puzzles.py").write_text(SOURCE)
    (tmp_path / "own_neighbour.py").write_text("ORDER = 'big'")
    (tmp_path / "broken.py").write_text("x = 1\nx.y\n")
    (tmp_path / "unparsed.py").write_text("def\n")
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    (tmp_path / "needy.py").write_text("import not_installed\n")
    (tmp_path / "chatty.py").write_text("print('hello')\nfrom own_puzzles import PLAIN\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def lines(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("name", ["own_puzzles.py:PLAIN", "own_puzzles:PLAIN", "chatty.py:PLAIN"])
def test_hash_and_scan(command, name):
    assert lines(command("hash", name, DATA.hex())) == [oracle(0).hex()]
    assert lines(command("hash", name, DATA.hex(), "--nonce", 2**32 - 1)) == [oracle(2**32 - 1).hex()]
    found = lines(command("scan", name, DATA.hex(), "--target", EASY, "--start", 5, "--count", 300, *CPU))
    assert found == [str(nonce) for nonce in range(5, 305) if oracle(nonce)[0] < 16]


def test_a_file_elsewhere_imports_its_neighbours(command, folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "own_neighbour", raising=False)
    monkeypatch.chdir(folder.parent)
    assert lines(command("hash", f"{folder / 'own_puzzles.py'}:PLAIN", DATA.hex())) == [oracle(0).hex()]


@pytest.mark.parametrize("given", [("TABLED", DATA, b"zero", b"one!"), ("JOB", DATA)])
def test_rows_follow_the_data_or_come_from_a_job(command, given):
    name, *messages = given
    area = ["--target", EASY, "--count", 200, *CPU]
    assert lines(command("scan", f"own_puzzles.py:{name}", *(m.hex() for m in messages), *area)) == [
        f"{k} {nonce}"
        for k, row in enumerate([b"zero", b"one!"])
        for nonce in range(200)
        if oracle(nonce, row)[0] < 16
    ]


def test_a_prefix_stands_for_its_raw_job(command):
    done = command("hash", "own_puzzles.py:CHALLENGE", b"abc!".hex(), "--row", 2, "--nonce", 34)
    assert lines(done) == [hashlib.sha256(b"abc334!").hexdigest()]


def test_json(command):
    def objects(*arguments):
        return [json.loads(line) for line in lines(command(*arguments, "--json"))]

    assert objects("hash", "own_puzzles.py:PLAIN", DATA.hex()) == [{"digest": oracle(0).hex()}]
    assert objects("scan", "own_puzzles.py:JOB", DATA.hex(), "--target", "f" * 64, "--count", 1, *CPU) == [
        {"row": k, "nonce": 0, "digest": oracle(0, row).hex()} for k, row in enumerate([b"zero", b"one!"])
    ]
    [work] = objects("scan", "nano", "11" * 32, "--target", "0", "--start", 2**64 - 1, *CPU)
    assert work["nonce"] == str(2**64 - 1)
    assert objects("kernel", "nano") == [{"target": "llvm", "source": command("kernel", "nano").stdout}]
    first, *_ = objects("kernel", "nano", "--passes")
    assert (first["pass"], first["total"]) == ("trace", sum(first["operations"].values()))


def test_bench_and_kernel(command):
    [row] = json.loads(command("bench", "own_puzzles.py:PLAIN", "--seconds", 0, "--json", *CPU).stdout)
    assert (row["algorithm"], row["hashes_per_second"] > 0) == ("own_puzzles.py:PLAIN", True)
    assert ".entry search" in command("kernel", "own_puzzles.py:PLAIN", "--target", "ptx").stdout


def test_only_a_hash_that_uses_rows_is_timed_with_them():
    assert api.algorithm("own_puzzles.py:PLAIN").sample().rows == 1
    assert api.algorithm("own_puzzles.py:TABLED").sample().rows > 1


def test_the_same_from_python():
    job = api.algorithm("own_puzzles.py:PLAIN").job([DATA], 0)
    assert api.digest(job, 77) == oracle(77)
    assert "@compute" in api.kernel(job.puzzle, "wgsl")
    assert api.bench(job.puzzle, 0, device="cpu", threads=1)["cpu"] > 0


def test_a_drive_letter_is_part_of_the_path():
    assert naming.split(r"C:\My puzzles\own.PY:PLAIN") == (r"C:\My puzzles\own.PY", "PLAIN")
    assert naming.split(r"C:\own.py") is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.py:PLAIN", "00"], "there is no file missing.py"),
        (["missing:PLAIN", "00"], "no module has that name"),
        (["missing.inner:PLAIN", "00"], "no module has that name"),
        (["own_puzzles.py", "00"], "FILE.py:NAME"),
        (["own_puzzles.py:PLANE", "00"], "own_puzzles.py has no PLANE: name a Puzzle, such as PLAIN"),
        (["own_puzzles:plain", "00"], "plain in own_puzzles is a function: name a Puzzle"),
        (["broken.py:X", "00"], "broken.py, line 2, raised AttributeError"),
        (["unparsed.py:X", "00"], "SyntaxError: invalid syntax (unparsed.py, line 1)"),
        (["script.py:X", "00"], "exits when loaded"),
        (["needy:X", "00"], "No module named 'not_installed'"),
        (["own_puzzles.py:PLAIN", "00" * 7], "8 bytes, not 7"),
        (["own_puzzles.py:PLAIN", "00" * 9], "8 bytes, not 9"),
        (["own_puzzles.py:PLAIN", "00" * 8, "--nonce", 2**32], "within 0 to 4294967295"),
        (["own_puzzles.py:JOB", "00" * 8, "--row", 2], "within 0 to 1"),
        (["sha256d", "00", "--nonce", 1], "holds its nonce"),
    ],
)
def test_each_mistake_gets_one_line(command, arguments, cause):
    done = command("hash", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert cause in line


def test_a_miner_runs_no_file(command):
    assert "unknown algorithm" in command("grind", "-a", "script.py:X", "00" * 80).stderr
