"""`powsmith nano web`, and the files that it finds in its way."""

import json
from pathlib import Path

import pytest

from powsmith.export.folder import update
from tests.support import run

OLD, NEW = {"a.js": "one\n", "lib/b.js": "two\n"}, {"a.js": "three\n", "lib/b.js": "four\n"}


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_command_writes_the_same_package_each_time(tmp_path, module):
    target = tmp_path / "new" / "folder"
    done = run("nano", "web", target)
    assert (done.returncode, done.stderr) == (0, "")
    written = [Path(line).relative_to(target) for line in done.stdout.splitlines()]
    assert {"index.js", "index.d.ts", "index.html", "package.json"} <= set(map(str, written))
    assert all((target / name).read_bytes() == (module / name).read_bytes() for name in written)
    assert "dependencies" not in json.loads((target / "package.json").read_text())


def test_the_command_leaves_a_project_alone(tmp_path):
    (tmp_path / "package.json").write_text('{"name": "my-wallet"}')
    (tmp_path / "index.html").write_bytes(b"\xff\xfemine")
    before = contents(tmp_path)
    done = run("nano", "web", tmp_path)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "index.html, package.json" in line
    assert contents(tmp_path) == before


def test_an_upgrade_replaces_its_own_files_and_keeps_the_rest(tmp_path):
    update(tmp_path, OLD)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "a.js").write_bytes(b"one\r\n")  # As git checks it out on Windows.
    (tmp_path / "lib" / "b.js").write_text(NEW["lib/b.js"])  # As an interrupted upgrade leaves it.
    update(tmp_path, NEW)
    assert {name: (tmp_path / name).read_text() for name in NEW} == NEW
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_files_stay_ours_through_an_export_that_lacks_them(tmp_path):
    update(tmp_path, OLD)
    update(tmp_path, {"other.c": "five\n"})
    update(tmp_path, NEW)
    assert {name: (tmp_path / name).read_text() for name in NEW} == NEW


def test_an_edited_file_stops_everything(tmp_path):
    update(tmp_path, OLD)
    (tmp_path / "lib" / "b.js").write_text("two, improved\n")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"edited lib/b\.js"):
        update(tmp_path, NEW)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("obstacle", ["out", "out/lib", "out/a.js/inside"])
def test_files_and_folders_in_each_others_place(tmp_path, obstacle):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).write_text("mine")
    with pytest.raises(ValueError, match=r"is not a folder|has its own"):
        update(tmp_path / "out", NEW)
    assert contents(tmp_path) == {tmp_path / obstacle: b"mine"}
