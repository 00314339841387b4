"""A few lines that stay at the foot of the terminal, below whatever is printed.

Between writes the cursor rests at the footer's *top*, and each write first erases all that is below it. The
usual way, to rest at the bottom and go up as many lines as were drawn, fails once a narrower window has
wrapped them. A thread does the drawing, so a terminal that takes no output holds up no event loop.
"""

import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from powsmith.monitor.keyboard import Keyboard, in_background

# The footer's lines, for a width and whether keys are read.
Lines = Callable[[int, bool], list[str]]

_POLL_SECONDS = 0.1
_ERASE_BELOW = "\r \x1b[J\r"  # Not from the first column: in the top corner, tmux would archive the screen.
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Footer:
    def __init__(self, screen: TextIO) -> None:
        self.screen = screen
        self._keyboard = Keyboard()
        self._lines: Lines = lambda width, keys: []
        self._drawn = ""
        self._writing = threading.RLock()
        self._closing = threading.Event()
        self._suspending = False
        self._thread = threading.Thread(target=self._run, name="powsmith-view", daemon=True)
        self._thread.start()

    def show(self, lines: Lines) -> None:
        self._lines = lines

    def print_above(self, text: str) -> None:
        self._write(text, None)

    def suspend(self, *_: object) -> None:
        self._suspending = True

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)
        self._keyboard.release()

    def _write(self, above: str, footer: str | None) -> None:
        with self._writing:
            erase = _ERASE_BELOW + _SHOW_CURSOR if self._drawn else ""
            if footer is not None:
                self._drawn = footer
            self.screen.write(erase + above + self._drawn)
            self.screen.flush()

    def _draw(self, lines: list[str]) -> None:
        back_up = f"\x1b[{len(lines) - 1}A" if len(lines) > 1 else ""
        # With no wrapping, the count of lines holds even if the window has just narrowed.
        text = "\r\n".join(lines)
        self._write("", f"{_HIDE_CURSOR}{_NO_WRAP}{text}{_WRAP}\r{back_up}" if lines else "")

    def _run(self) -> None:
        fd, shown = self.screen.fileno(), None
        with contextlib.suppress(OSError), contextlib.ExitStack() as at_end:  # The terminal may close.
            at_end.callback(self._draw, [])
            while not self._closing.wait(_POLL_SECONDS):
                if self._suspending and sys.platform != "win32":
                    self._suspending, shown = False, None
                    self._draw([])
                    self._keyboard.release()
                    signal.raise_signal(signal.SIGSTOP)
                if in_background(fd):
                    continue
                keys = self._keyboard.take()
                if keys and self._keyboard.read().endswith((b"q", b"Q")):
                    signal.raise_signal(signal.SIGINT)
                lines, size = self._lines, os.get_terminal_size(fd)
                if (lines, size) != shown:
                    shown = lines, size
                    self._draw(lines(size.columns or 80, keys)[: (size.lines or 24) - 1])


class _Above(io.TextIOBase):
    """Stands in for a standard stream, and passes on whole lines."""

    def __init__(self, footer: Footer) -> None:
        self._footer, self._unfinished = footer, ""

    def write(self, text: str) -> int:
        lines, end, self._unfinished = (self._unfinished + text).rpartition("\n")
        if end:
            self._footer.print_above(lines + end)
        return len(text)

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._footer.screen.fileno()


@contextlib.contextmanager
def footer() -> Iterator[Footer]:
    """Keep a footer on standard error during the block; `q` acts as Ctrl-C. For the main thread only."""
    if sys.platform == "win32":  # The old console obeys escape sequences only when asked.
        from ctypes import windll

        windll.kernel32.SetConsoleMode(windll.kernel32.GetStdHandle(-12), 7)
    # A stream of its own: Python aborts at exit if a stuck thread holds the lock of sys.stderr.
    fd, encoding = sys.stderr.fileno(), sys.stderr.encoding
    screen = open(fd, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    with contextlib.ExitStack() as stack:
        shown = Footer(screen)
        stack.enter_context(contextlib.redirect_stderr(_Above(shown)))
        if sys.stdout and sys.stdout.isatty():
            stack.enter_context(contextlib.redirect_stdout(_Above(shown)))
        if sys.platform != "win32":
            stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, shown.suspend))
        stack.callback(shown.close)
        yield shown
