"""The cache holds machine code, so it is bounded and trusts only its own user."""

import os

import pytest

from powsmith.kernels import cache

posix = pytest.mark.skipif(os.name != "posix", reason="it needs owners and modes")


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path))
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    [path] = tmp_path.iterdir()
    return path


@posix
def test_an_entry_that_others_could_have_written_is_not_used(entry, monkeypatch):
    entry.chmod(0o620)
    assert cache.read("key") is None
    assert cache.remembered("key", lambda: b"again") == cache.read("key") == b"again"
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.read("key") is None


@posix
def test_a_pipe_in_an_entry_s_place_does_not_block(entry):
    entry.unlink()
    os.mkfifo(entry)
    assert cache.read("key") is None


@pytest.mark.parametrize("limit", [{"MAX_FILES": 5}, {"MAX_BYTES": 5 * 132}])
def test_the_least_recently_used_go_and_other_files_stay(entry, monkeypatch, limit):
    for name, value in (limit | {"_PRUNE_EVERY": 1}).items():
        monkeypatch.setattr(cache, name, value)
    (stranger := entry.with_name("notes.txt")).write_bytes(bytes(9999))
    for number in range(20):
        for path in entry.parent.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cache.read("key")
        cache.write(number, bytes(100))
    assert [number for number in range(20) if cache.read(number)] == [16, 17, 18, 19]
    assert stranger.exists()
