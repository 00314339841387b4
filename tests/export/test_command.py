"""`powsmith export`: what it refuses, and what it leaves alone."""

import json

import pytest

from powsmith import api
from tests.export import lantern
from tests.support import run

OWN = """
from powsmith.api import *
from tests.export.lantern import WANDERER

CONSTANT = Puzzle("constant", lambda attempt: attempt.data, data_size=4, digest_size=4)
STRAY = Job(WANDERER, bytes([9, 0, 0, 0]), 0)
SHORT, FITTING = Mask(b"1", b"1"), Mask(b"1111", b"1111")
"""


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path / "own.py"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("scrypt --target c", "scrypt needs a scratchpad"),
        ("nanno --target c", "unknown algorithm"),
        ("nano --target rust", "unknown target 'rust': use c, cuda, opencl"),
        ("nano", "--target"),
        ("nano --target c --name my-lib", "must be a letter and"),
        ("{}:MISSING --target c", "has no MISSING: name a Puzzle, such as"),
        ("{}:CONSTANT --target opencl", "never changes"),
        ("{}:STRAY --target cuda", "read past the job's data"),
        ("{}:WANDERER --target c --condition {}:SHORT", "the Mask has 1 bytes, and the digest 4"),
        ("{}:WANDERER --target c --condition {}:STRAY", "is a Job: name a Condition, such as SHORT"),
        ("nano --target c --condition 20", "--condition is FILE.py:NAME"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(arguments, complaint, own, tmp_path):
    done = run("export", *(word.format(own) for word in arguments.split()), tmp_path / "out")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "") and complaint in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("theirs", ["Makefile", "example", "notes/today.txt"])
def test_a_folder_with_other_files_is_left_alone(theirs, tmp_path):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    done = run("export", "nano", "--target", "c", tmp_path)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and f"has other files ({theirs.partition('/')[0]})" in line
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def test_an_export_is_repeatable_until_a_file_is_edited(own, tmp_path):
    folder = tmp_path / "out"
    (folder / ".git").mkdir(parents=True)
    arguments = ["export", f"{own}:WANDERER", "--target", "OpenCL", "--condition", f"{own}:FITTING", folder]
    listed = [json.loads(line)["file"] for line in run(*arguments, "--json").stdout.splitlines()]
    assert str(folder / "wanderer_opencl.h") in listed
    (folder / "search.o").write_text("built")
    before = contents(folder)
    assert run(*arguments).stdout.splitlines() == listed
    assert contents(folder) == before

    (folder / "example.c").write_text("improved")
    before = contents(folder)
    with pytest.raises(ValueError, match=r"edited example\.c"):
        api.export(lantern.LANTERN, folder, "cuda")
    assert contents(folder) == before
