"""Work and unfinished precaches on disk, in SQLite, which other servers may be using too.

All of it can be computed again, so no failure here is more than a warning. Nothing here is trusted either:
whoever takes work from the store checks it. A thread writes, and in WAL mode no reader waits for it.
"""

import asyncio
import contextlib
import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

FILE = "nano-work.sqlite3"
VERSION = 1
LEAST_KEPT = 50_000  # A server with a small cache must not empty the store of one with the default.

# Numbers are 8 big-endian bytes, since SQLite's are signed. The newest row has the highest rowid.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS results (root BLOB NOT NULL UNIQUE, work BLOB NOT NULL, precached NOT NULL);
    CREATE INDEX IF NOT EXISTS results_by_kind ON results (precached);
    CREATE TABLE IF NOT EXISTS pending (root BLOB NOT NULL UNIQUE, threshold BLOB NOT NULL);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_SAVE = (
    "REPLACE INTO results VALUES (?1, ?2, ?3 OR EXISTS (SELECT 1 FROM results WHERE root = ?1 AND precached))"
)
# Each is trimmed by itself, so that no number of ordinary requests pushes out precached work.
_KINDS = (("results", "precached = 1"), ("results", "precached = 0"), ("pending", "1"))
_TRIM_EVERY = 1000  # Changes.
_MOST_UNWRITTEN = 200_000
_LOCK_SECONDS = 2.0  # The wait for another server's transaction, and for our own at shutdown.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _sound(rows: list[tuple[object, object]]) -> list[tuple[bytes, int]]:
    return [
        (root, int.from_bytes(number))
        for root, number in rows
        if isinstance(root, bytes) and isinstance(number, bytes) and (len(root), len(number)) == (32, 8)
    ]


class _Database:
    """One thread's connection to whichever file has the path now: it may be deleted, or set aside."""

    def __init__(self, path: Path, patience: float) -> None:
        self.path, self._patience = path, patience
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def use(self, action: Callable[[sqlite3.Connection], T]) -> T:
        """Run one transaction. Raises `sqlite3.Error` or `OSError`."""
        try:
            if not (self._connection and self.path.exists() and self.path.stat().st_ino == self._inode):
                self._connection = self._open()
            with self._connection:
                return action(self._connection)
        except (sqlite3.Error, OSError):
            self.close()
            raise

    def _open(self) -> sqlite3.Connection:
        self.close()
        # Roots tell whose accounts are served. SQLite gives its other files this one's mode. One that exists
        # is not opened here, since closing it would release this process's locks on it.
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self.path.touch(0o600, exist_ok=False)
        self._connection = connection = sqlite3.connect(self.path, self._patience, check_same_thread=False)
        connection.text_factory = bytes
        self._inode = self.path.stat().st_ino
        [version] = connection.execute("PRAGMA user_version").fetchone()
        if version not in (0, VERSION):
            raise sqlite3.NotSupportedError(f"it has version {version}, from a later powsmith")
        if not version:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
        connection.execute("PRAGMA synchronous = NORMAL")  # Only a power cut can lose the latest changes.
        return connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


@dataclass
class _Changes:
    results: dict[bytes, tuple[int, bool]] = field(default_factory=dict)  # Work, and whether precached.
    pending: dict[bytes, int | None] = field(default_factory=dict)  # A threshold, or None once it has ended.
    written: asyncio.Event = field(default_factory=asyncio.Event)

    def __len__(self) -> int:
        return len(self.results) + len(self.pending)

    def apply(self, connection: sqlite3.Connection) -> None:
        results = [(root, work.to_bytes(8), precached) for root, (work, precached) in self.results.items()]
        begun = [(root, aim.to_bytes(8)) for root, aim in self.pending.items() if aim is not None]
        ended = [(root,) for root, aim in self.pending.items() if aim is None]
        connection.executemany(_SAVE, results)
        connection.executemany("REPLACE INTO pending VALUES (?, ?)", begun)
        connection.executemany("DELETE FROM pending WHERE root = ?", ended)


class Store:
    """For the event loop's thread. With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None, most: int) -> None:
        self.path = folder and folder / FILE
        self.trouble: str | None = None  # Why the latest use failed.
        self._most = max(most, LEAST_KEPT)
        self._loop = asyncio.get_running_loop()
        self._changes = _Changes()
        self._writing: _Changes | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._hurried = False
        self._batches: queue.SimpleQueue[_Changes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._keep_writing, name="powsmith-store", daemon=True)
        if self.path:
            self._reader, self._writer = _Database(self.path, 0), _Database(self.path, _LOCK_SECONDS)
            self._thread.start()

    def load(self, results: int, pending: int) -> tuple[list[tuple[bytes, int]], list[tuple[bytes, int]]]:
        """At the start: the newest so many roots with work, and with a threshold; each oldest first."""

        def newest(query: str, count: int) -> list[tuple[bytes, int]]:
            query += " ORDER BY rowid DESC LIMIT ?"
            rows = self._carefully(lambda connection: connection.execute(query, [count]).fetchall())
            return _sound(rows or [])[::-1]

        if not self.path:
            return [], []
        works = newest("SELECT root, work FROM results", results)
        return works, newest("SELECT root, threshold FROM pending", pending)

    def look_up(self, root: bytes) -> int | None:
        if not self.path or self.trouble:
            return None
        query = "SELECT root, work FROM results WHERE root = ?"
        try:
            rows = self._reader.use(lambda connection: connection.execute(query, [root]).fetchall())
        except (sqlite3.Error, OSError):
            return None  # If it lasts, the next write meets it too, and deals with it.
        return dict(_sound(rows)).get(root)

    def save(self, root: bytes, work: int, precached: bool) -> None:
        if self._has_room():
            _, was_precached = self._changes.results.pop(root, (0, False))
            self._changes.results[root] = work, precached or was_precached
            # Work that a caller has been given is seldom wanted again, so it waits for company.
            self._write_soon(hurry=precached)

    def unsave(self, root: bytes) -> None:
        self._changes.results.pop(root, None)

    def set_pending(self, root: bytes, threshold: int | None) -> None:
        if self._has_room():
            self._changes.pending[root] = threshold
            self._write_soon(hurry=True)

    async def written(self) -> None:
        """Wait until the changes so far would survive `kill -9`, or the store has failed or is too slow."""
        if (changes := self._changes or self._writing) and not self.trouble:
            self._write_soon(hurry=True)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOCK_SECONDS):
                    await changes.written.wait()

    def close(self) -> None:
        if self.path:
            self.path = None
            self._reader.close()
            self._batches.put(self._changes)
            self._batches.put(None)
            self._thread.join(_LOCK_SECONDS)

    def _has_room(self) -> bool:
        return self.path is not None and len(self._changes) < _MOST_UNWRITTEN

    def _write_soon(self, hurry: bool) -> None:
        if hurry and not self._hurried:
            self._hurried = True
            self._loop.call_soon(self._write)
        elif self._timer is None:
            self._timer = self._loop.call_later(1, self._write_soon, True)

    def _write(self) -> None:
        """One batch at a time: what changes meanwhile gathers in the next."""
        if self._writing:
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._hurried = None, False
        if self._changes:
            self._writing, self._changes = self._changes, _Changes()
            self._batches.put(self._writing)

    def _wrote(self, changes: _Changes) -> None:
        changes.written.set()
        self._writing = None
        if self._hurried:
            self._write()

    # On the writer's thread.

    def _keep_writing(self) -> None:
        untrimmed = _TRIM_EVERY
        while (changes := self._batches.get()) is not None:
            if changes:
                self._carefully(changes.apply)
                untrimmed += len(changes)
                if untrimmed >= _TRIM_EVERY and not self.trouble:
                    untrimmed = 0
                    self._carefully(self._trim)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._wrote, changes)
        self._writer.close()

    def _trim(self, connection: sqlite3.Connection) -> None:
        for table, kind in _KINDS:
            first_too_old = f"SELECT rowid FROM {table} WHERE {kind} ORDER BY rowid DESC LIMIT 1 OFFSET ?"
            connection.execute(
                f"DELETE FROM {table} WHERE {kind} AND rowid <= ({first_too_old})", [self._most]
            )

    def _carefully(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        try:
            result = self._repairing(action)
        except (sqlite3.Error, OSError) as error:
            trouble = getattr(error, "strerror", None) or str(error)
            if trouble != self.trouble:
                log.warning(
                    "cannot use %s, so work will not survive a restart: %s", self._writer.path, trouble
                )
            self.trouble = trouble
            return None
        if self.trouble:
            log.info("%s works again", self._writer.path)
        self.trouble = None
        return result

    def _repairing(self, action: Callable[[sqlite3.Connection], T]) -> T:
        path, deadline = self._writer.path, time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return self._writer.use(action)
            except sqlite3.Error as error:
                if time.monotonic() > deadline or _code(error) not in (*_DAMAGE, sqlite3.SQLITE_BUSY):
                    raise
                if _code(error) in _DAMAGE:
                    for suffix in ("-wal", "-shm"):
                        path.with_name(path.name + suffix).unlink(missing_ok=True)
                    aside = path.replace(path.with_suffix(".damaged"))
                    log.warning("the store is damaged (%s): it is now %s, and a new one begins", error, aside)
                time.sleep(0.01)  # SQLite does not wait for a server that is creating the same file.
