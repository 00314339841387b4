"""Writing to a standard stream from an event loop, which must go on turning if nobody reads."""

import asyncio
import json
import logging
import os
import sys
import threading
import time
from collections import deque
from typing import Literal

log = logging.getLogger(__name__)

MAX_WAITING_JSON = 16 << 20  # Characters that the reader has not taken: some 60,000 shares.
_PIECE = 1 << 16


class Writer:
    """A thread writes the lines, in order."""

    def __init__(self, stream: Literal["stdout", "stderr"]) -> None:
        self.failure: Exception | None = None  # The latest: the reader has gone, or the disk is full.
        self._stream = stream
        self._changed = threading.Condition()
        self._lines: deque[str] = deque()
        self._waiting = 0  # Characters in `_lines` or being written.
        self._progress = 0.0  # When the reader last took something, or had nothing to take.
        threading.Thread(target=self._run, name=f"powsmith-{stream}", daemon=True).start()

    def put(self, line: str, room: int) -> bool:
        """Return False, and drop the line, if over `room` characters are waiting already."""
        with self._changed:
            if self._waiting > room:
                return False
            if not self._waiting:
                self._progress = time.monotonic()
            self._lines.append(line)
            self._waiting += len(line)
            self._changed.notify_all()
        return True

    def flush(self, patience: float | None = 1.0) -> None:
        """Wait until all is written, or until the reader has taken nothing for `patience` seconds."""
        with self._changed:
            while self._waiting and (patience is None or time.monotonic() < self._progress + patience):
                self._changed.wait(0.1)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                text = "".join(self._lines)
                self._lines.clear()
            try:
                self._write(text)
            except (OSError, ValueError) as error:
                self.failure = error
            with self._changed:
                self._waiting -= len(text)
                self._progress = time.monotonic()
                self._changed.notify_all()
            time.sleep(0.002)  # Under load, one wake-up then serves many lines.

    def _write(self, text: str) -> None:
        # Looked up each time: the live view replaces stderr in order to print above itself.
        stream = getattr(sys, self._stream)
        if sys.platform == "win32" or stream is not getattr(sys, f"__{self._stream}__"):
            stream.write(text)
            stream.flush()
            return
        # Not through the stream: a thread stuck there holds its lock, and Python aborts on that at exit.
        data = memoryview(text.encode(stream.encoding, "backslashreplace"))
        while data:
            data = data[os.write(stream.fileno(), data[:_PIECE]) :]
            self._progress = time.monotonic()


class JsonLines(Writer):
    """A service's results on stdout, one object a line, and last a summary."""

    def __init__(self) -> None:
        super().__init__("stdout")
        self._left_out = 0

    def add(self, result: dict[str, object]) -> None:
        if not self.put(json.dumps(result) + "\n", MAX_WAITING_JSON):
            self._left_out += 1
            log.warning("nobody reads standard output, so a result is left out")

    def finish(self, totals: dict[str, object]) -> None:
        summary = {"event": "summary", **totals, "left_out": self._left_out}
        self.put(json.dumps(summary) + "\n", 2 * MAX_WAITING_JSON)

    async def until_failure(self) -> None:
        """Return once the results go nowhere, as after `| head -1`."""
        while self.failure is None:
            await asyncio.sleep(0.25)
