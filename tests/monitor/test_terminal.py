import contextlib
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
import asyncio, logging
from powsmith.monitor import Monitor
from powsmith.net import log_to_stderr, run_until_stopped
from tests.monitor.fakes import ScriptedEngine, Stats

async def main():
    async with Monitor(ScriptedEngine(Stats()), "the title", lambda: {"Pool": "up"}).showing():
        await asyncio.sleep(0)
        logging.getLogger("powsmith").info("[red]%s", "ab" * 200)
        print("the result")

log_to_stderr()
run_until_stopped(main)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_on_a_terminal_the_view_leaves_log_lines_whole_and_stdout_alone():
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    pipes = {"stdout": subprocess.PIPE, "stderr": terminal}
    process = subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=ROOT, env=environment, **pipes)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", 0) as reader, contextlib.suppress(OSError):  # Linux ends it with EIO.
        while chunk := reader.read(4096):
            shown += chunk
    assert process.communicate()[0] == b"the result\n"
    assert b"the title  0:00:00" in shown
    assert b"[red]" + b"ab" * 200 in shown
    hide_cursor, show_cursor, summary = (shown.rindex(x) for x in (b"\x1b[?25l", b"\x1b[?25h", b"Pool: up"))
    assert hide_cursor < show_cursor < summary
