"""What survives the server's end. `serving` ends each server with SIGKILL."""

import asyncio
import contextlib
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from powsmith.nano.server import store
from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_A, ROOT_B, TRIVIAL, WORK_A, WORK_B, numbered_roots, solves
from tests.nano.serving import serving
from tests.support import wait_until

# Every later version must read this one.
VERSION_1 = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE results (root BLOB NOT NULL UNIQUE, work BLOB NOT NULL, precached NOT NULL);
    CREATE TABLE pending (root BLOB NOT NULL UNIQUE, threshold BLOB NOT NULL);
    PRAGMA user_version = 1;
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "nano-work.sqlite3"


@pytest.fixture
def start(tmp_path):
    return lambda *options: serving("--state-dir", tmp_path, *options)


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def rows(path, query):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def work_for(server, root, difficulty=EASY):
    work = server.call("work_generate", hash=root, difficulty=difficulty)[1]["work"]
    assert solves(root, work, difficulty)
    return work


def precache(server, *roots):
    server.call("work_precache", hashes=roots, difficulty=EASY)
    server.await_searches(0)
    server.call("work_precache", hashes=[])  # Like any other, it is answered once all is written.


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep state elsewhere")
def test_by_default_work_and_precaches_survive_a_kill_and_a_stop(tmp_path):
    default = {"POWSMITH_NANO_STATE_DIR": "", "XDG_STATE_HOME": str(tmp_path)}
    done, unfinished, cancelled, endless, hog = numbered_roots(5)
    with serving(env=default) as server:
        precache(server, done)
        work = work_for(server, done)
        with server.begin("work_generate", hash=hog, difficulty=IMPOSSIBLE):
            server.await_searches(1)
            server.call("work_precache", hashes=[cancelled, endless], difficulty=IMPOSSIBLE)
            server.call("work_cancel", hash=cancelled)
            server.call("work_precache", hash=unfinished, difficulty=EASY)
            server.process.kill()
    assert (tmp_path / "powsmith").stat().st_mode & 0o077 == 0

    for left in "1 results, 2 precaches", "2 results, 1 precaches":
        with serving(env=default) as server:
            assert left in server.log
            server.await_searches(1)
            assert work_for(server, done) == work
            work_for(server, unfinished)
            assert server.status()["cache_hits"] == "2"
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(60) == 0
    with serving("--max-difficulty", "send", env=default) as server:
        assert server.status()["precaching"] == "0"


def test_stored_work_is_checked_before_it_is_served(start, path):
    forged, *_ = numbered_roots(1)
    sql(
        path,
        f"""{VERSION_1}
        INSERT INTO results VALUES (x'{ROOT_B}', x'{WORK_B}', 1), (x'{forged}', x'{WORK_A}', 1),
            (x'{ROOT_A}', 'text', 1), (x'00', x'00', 1), (7, CAST(x'ff' AS TEXT), 'no');
        INSERT INTO pending VALUES (x'00', x'{EASY}'), (x'{ROOT_A}', 1.5), (x'{ROOT_B}', x'{EASY}');""",
    )
    with start() as server:
        assert work_for(server, ROOT_B, "fffffff800000000") == WORK_B
        assert WORK_A not in (work_for(server, forged), work_for(server, ROOT_A))
        assert server.status()["cache_hits"] == "1"
        assert "warning" not in server.log


@pytest.mark.parametrize("spared", [0, 4096], ids=["its header", "its tables"])
def test_a_damaged_store_is_set_aside(start, path, spared):
    sql(path, VERSION_1)
    path.write_bytes(damaged := path.read_bytes()[:spared] + b"\xaa" * 20_000)
    with start() as server:
        precache(server, ROOT_A)
        assert server.log.count("warning: the store is damaged") == 1
    assert path.with_suffix(".damaged").read_bytes() == damaged
    assert rows(path, "SELECT hex(root) FROM results") == [(ROOT_A,)]


def test_a_later_versions_store_is_left_alone(start, path):
    sql(path, "PRAGMA user_version = 2")
    before = path.read_bytes()
    with start() as server:
        precache(server, ROOT_A)
        work_for(server, ROOT_A)
        assert server.log.count("it has version 2") == 1
    assert path.read_bytes() == before


def test_a_store_that_cannot_be_written_costs_one_warning_until_it_can(tmp_path):
    (obstacle := tmp_path / "file").touch()
    with serving("--state-dir", obstacle / "state") as server:
        precache(server, ROOT_A)
        work_for(server, ROOT_A)
        assert server.status()["cache_hits"] == "1"
        obstacle.unlink()
        precache(server, ROOT_B)
        server.await_line("works again")
        assert server.log.count("warning") == 1


def test_a_locked_store_holds_up_no_work(start, path):
    with start() as server, contextlib.closing(sqlite3.connect(path)) as other:
        # This loads the kernel, which could take longer than a write waits for the lock. It is not stored.
        work_for(server, numbered_roots(1)[0], TRIVIAL)
        other.execute("BEGIN EXCLUSIVE")
        with server.begin("work_precache", hash=ROOT_A, difficulty=EASY):
            work_for(server, ROOT_B)
            server.await_searches(0)
        other.rollback()
        wait_until(lambda: rows(path, "SELECT count(*) FROM results") == [(2,)])


def test_two_servers_that_start_together_share_a_store(start):
    roots = numbered_roots(40)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        one, other = servers = list(threads.map(lambda _: stack.enter_context(start()), range(2)))
        list(threads.map(lambda server, part: precache(server, *part), servers, [roots[:20], roots[20:]]))
        assert [work_for(one, root) for root in roots] == [work_for(other, root) for root in roots]
        assert [server.status()["cache_hits"] for server in servers] == ["40", "40"]
        assert "warning" not in one.log + other.log


def test_other_work_never_pushes_out_a_precache(start):
    with start("--cache-size", 2) as server:
        precache(server, ROOT_A)
        for root in [*numbered_roots(3), ROOT_A]:
            work_for(server, root)
        assert server.status()["cache_hits"] == "1"


def test_each_kind_is_trimmed_to_its_newest(monkeypatch, tmp_path, path):
    monkeypatch.setattr(store, "LEAST_KEPT", 0)
    monkeypatch.setattr(store, "_LOCK_SECONDS", 60)  # So that `written` waits for a slow disk.

    async def main():
        with contextlib.closing(store.Store(tmp_path, 3)) as kept:
            for number in range(20):
                kept.save(number.to_bytes(32), number, precached=number < 10)
                kept.set_pending(number.to_bytes(32), number)
            await kept.written()
            return [[number for _, number in part] for part in kept.load(100, 100)]

    assert asyncio.run(main()) == [[7, 8, 9, 17, 18, 19], [17, 18, 19]]


def test_no_persist_writes_nothing(start, tmp_path):
    with start("--no-persist") as server:
        precache(server, ROOT_A)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="files take their folder's permissions")
def test_the_store_is_private_in_a_folder_that_is_not(start, tmp_path):
    tmp_path.chmod(0o755)
    with start() as server:
        precache(server, ROOT_A)
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {f"nano-work.sqlite3{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}
