"""A service's log: timestamped lines on stderr, which neither a flood nor a slow reader can turn against it.

Each logging statement has an allowance of its own, so that a flood of one message cannot drown the others.
A thread does the writing. If nobody reads, lines wait up to a limit and are then dropped, and counted.
"""

import asyncio
import contextlib
import logging
import os
import sys
import threading
import time
from collections import deque

from powsmith.net.redaction import quote

# As a record's `extra`: something would be lost with it, so it is never limited, cut or redacted.
VITAL = {"vital": True}

MAX_LINE = 4000
MAX_WAITING = 1 << 20  # Characters that the reader has not taken.
MAX_WAITING_VITAL = 64 << 20
# Characters that one statement may log at once, and then in each second.
ROUTINE_ALLOWANCE, WARNING_ALLOWANCE = (1 << 20, 16 << 10), (32 << 10, 256)
_PATIENCE_SECONDS = 1.0  # A reader that takes nothing for this long is not waited for.
_PIECE = 1 << 16
_SHORTEST_HIDDEN = 8

_secrets: set[str] = set()


def hide_from_log(secret: str) -> None:
    """Keep every spelling of a secret out of the log, whoever logs it.

    This is the second line of defence, after `quote`. It leaves out short secrets, such as "test": blanking
    those in our own words would give them away.
    """
    if len(secret) >= _SHORTEST_HIDDEN:
        _secrets.add(secret)


class _Allowance:
    def __init__(self, level: int) -> None:
        self._most, self._rate = WARNING_ALLOWANCE if level >= logging.WARNING else ROUTINE_ALLOWANCE
        self.left, self._time = float(self._most), time.monotonic()
        self.skipped = 0
        self.last_skipped: logging.LogRecord | None = None

    def refill(self) -> None:
        before, self._time = self._time, time.monotonic()
        self.left = min(self._most, self.left + (self._time - before) * self._rate)


class _Writer:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._lines: deque[str] = deque()
        self._waiting = 0  # Characters in `_lines` or being written.
        self._progress = 0.0  # When the reader last took something, or had nothing to take.
        threading.Thread(target=self._run, name="powsmith-log", daemon=True).start()

    def put(self, line: str, room: int) -> bool:
        with self._changed:
            if self._waiting > room:
                return False
            if not self._waiting:
                self._progress = time.monotonic()
            self._lines.append(line)
            self._waiting += len(line)
            self._changed.notify_all()
        return True

    def flush(self) -> None:
        with self._changed:
            while self._waiting and (patience := self._progress + _PATIENCE_SECONDS - time.monotonic()) > 0:
                self._changed.wait(patience)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                text = "".join(self._lines)
                self._lines.clear()
            with contextlib.suppress(OSError, ValueError):  # The reader has gone, or the disk is full.
                self._write(text)
            with self._changed:
                self._waiting -= len(text)
                self._progress = time.monotonic()
                self._changed.notify_all()
            time.sleep(0.002)  # Under load, one wake-up then serves many lines.

    def _write(self, text: str) -> None:
        stream = sys.stderr  # Looked up each time: the live view replaces it in order to print above itself.
        if sys.platform == "win32" or sys.__stderr__ is None or stream is not sys.__stderr__:
            stream.write(text)
            return
        # Not through the stream: a thread stuck there holds its lock, and Python aborts on that at exit.
        data = memoryview(text.encode(stream.encoding, "backslashreplace"))
        while data:
            data = data[os.write(stream.fileno(), data[:_PIECE]) :]
            self._progress = time.monotonic()


class _Handler(logging.Handler):
    """One line a record, whatever the record holds."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = _Writer()
        self._allowances: dict[tuple[str, int, int], _Allowance] = {}

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._emit(record)
        except Exception:
            self.handleError(record)
        # Outside the event loop, a line keeps its place among prompts and errors, and outlives `os._exit`.
        if threading.current_thread() is threading.main_thread() and not asyncio._get_running_loop():
            self._writer.flush()

    def _emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "vital", False):
            self._writer.put(_line(record, record.getMessage()), MAX_WAITING_VITAL)
            return
        statement = (record.pathname, record.lineno, record.levelno)
        if (allowance := self._allowances.get(statement)) is None:
            allowance = self._allowances[statement] = _Allowance(record.levelno)
        allowance.refill()
        if allowance.left <= 0 or not self._put(record, allowance):
            allowance.skipped += 1
            allowance.last_skipped = record

    def _put(self, record: logging.LogRecord, allowance: _Allowance) -> bool:
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += f": {record.exc_info[1]!r}"
        message = quote(message, *_secrets, limit=MAX_LINE)
        if allowance.skipped:
            message += f" (and {allowance.skipped:,} more like it, left out)"
        line = _line(record, message)
        if not self._writer.put(line, MAX_WAITING):
            return False
        allowance.left -= len(line)
        allowance.skipped, allowance.last_skipped = 0, None
        return True

    def flush(self) -> None:
        self.acquire()
        try:
            for allowance in self._allowances.values():
                if (record := allowance.last_skipped) is not None:
                    allowance.skipped -= 1
                    if not self._put(record, allowance):
                        allowance.skipped += 1
        finally:
            self.release()
        self._writer.flush()


def _line(record: logging.LogRecord, message: str) -> str:
    level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(record.created))} {level}{message}\n"


def _handlers() -> list[_Handler]:
    return [handler for handler in logging.root.handlers if isinstance(handler, _Handler)]


def log_to_stderr(level: int = logging.INFO) -> None:
    """Log powsmith's records from `level` up, and other libraries' warnings."""
    logging.basicConfig(handlers=_handlers() or [_Handler()], level=max(level, logging.WARNING), force=True)
    logging.getLogger("powsmith").setLevel(level)


def flush_log() -> None:
    """Say what was left out, and wait for the log to be written, for as long as someone reads it."""
    for handler in _handlers():
        handler.flush()
