"""A service's log: timestamped lines on stderr, which neither a flood nor a slow reader can turn against it.

Each logging statement has an allowance of its own, so that a flood of one message cannot drown the others.
A thread does the writing. If nobody reads, lines wait up to a limit and are then dropped, and counted.
"""

import asyncio
import logging
import threading
import time

from powsmith.net.output import Writer
from powsmith.net.redaction import quote

# As a record's `extra`: something would be lost with it, so it is never limited, cut or redacted.
VITAL = {"vital": True}

MAX_LINE = 4000
MAX_WAITING = 1 << 20  # Characters that the reader has not taken.
MAX_WAITING_VITAL = 64 << 20
# Characters that one statement may log at once, and then in each second.
ROUTINE_ALLOWANCE, WARNING_ALLOWANCE = (1 << 20, 16 << 10), (32 << 10, 256)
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


class _Handler(logging.Handler):
    """One line a record, whatever the record holds."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = Writer("stderr")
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
