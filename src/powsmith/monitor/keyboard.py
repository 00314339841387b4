"""Single keys from the terminal, unechoed. A job in the background leaves the terminal to its shell."""

import os
import sys

if sys.platform == "win32":
    import msvcrt

    def in_background(fd: int) -> bool:
        return False

    class Keyboard:
        def take(self) -> bool:
            return os.isatty(0)

        def read(self) -> bytes:
            return msvcrt.getch() if msvcrt.kbhit() else b""

        def release(self) -> None:
            pass

else:
    import contextlib
    import select
    import termios
    from typing import Any

    def in_background(fd: int) -> bool:
        try:
            return os.tcgetpgrp(fd) != os.getpgrp()
        except OSError:  # No shell's job control applies to this terminal.
            return False

    class Keyboard:
        def __init__(self) -> None:
            self._modes: list[Any] | None = None  # Those to restore.

        def take(self) -> bool:
            """Whether keys can be read now. Reading them from the background would stop the process."""
            if not os.isatty(0) or in_background(0):
                return False
            if self._modes is None:
                self._modes, modes = termios.tcgetattr(0), termios.tcgetattr(0)
                modes[3] &= ~(termios.ECHO | termios.ICANON)
                modes[6][termios.VMIN] = modes[6][termios.VTIME] = 0
                termios.tcsetattr(0, termios.TCSANOW, modes)
            return True

        def read(self) -> bytes:
            return os.read(0, 1024) if select.select([0], [], [], 0)[0] else b""

        def release(self) -> None:
            modes, self._modes = self._modes, None
            if modes is not None and not in_background(0):
                with contextlib.suppress(termios.error):  # The terminal has closed.
                    termios.tcsetattr(0, termios.TCSANOW, modes)
