"""The live view in a real terminal, which wraps its lines again when it narrows."""

import contextlib
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, program, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

PROGRAM = """
import asyncio, itertools, logging
from powsmith.monitor import Monitor
from powsmith.net import log_to_stderr, run_until_stopped
from tests.monitor.fakes import ScriptedEngine, Stats

async def main():
    turns = itertools.count()
    fields = lambda: {"Turn": f"<{next(turns)}>"}
    async with Monitor(ScriptedEngine(Stats()), "the title", fields, log_seconds=0.1).showing():
        await asyncio.sleep(0.3)
        logging.getLogger("powsmith").info("[red]%s", "ab" * 100)
        print("the result", flush=True)
        await asyncio.sleep(1000)

log_to_stderr()
print("ended by", run_until_stopped(main).name)
"""


class Terminal:
    def __init__(self, directory):
        self._tmux = [program("tmux"), "-u", "-f", "/dev/null", "-S", directory / "tmux"]
        (directory / "view.py").write_text(PROGRAM)
        self.command = shlex.join(["env", "PYTHONPATH=.", sys.executable, str(directory / "view.py")])
        self.do("new-session", "-d", "-x", "120", "-y", "30", "-c", ROOT, "PS1='ready> ' bash --norc")
        self.wait_for("ready>")

    def do(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], encoding="utf-8")

    def type(self, *keys):
        self.do("send-keys", *keys)

    @property
    def text(self):
        """With all that has scrolled away, and wrapped lines joined."""
        return self.do("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, words):
        wait_until(lambda: words in self.text)

    def wait_for_redrawing(self):
        for _ in range(2):
            before = self.text
            wait_until(lambda before=before: self.text != before)


@pytest.fixture
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("t"))
    yield terminal
    with contextlib.suppress(subprocess.CalledProcessError):
        terminal.do("kill-server")


def test_keys_and_resizing_leave_no_fragments_and_q_quits(terminal):
    terminal.type(f"seq 30; {terminal.command}", "Enter")
    terminal.wait_for("the result")
    terminal.wait_for("q quits")  # Until then, keys are echoed.
    for width, height in [(70, 30), (45, 20), (120, 30)]:
        terminal.type("zzz", "Enter", "Enter", "Up")
        terminal.do("resize-window", "-x", str(width), "-y", str(height))
        terminal.wait_for_redrawing()
        assert [terminal.text.count(words) for words in ("the title", "Device", "zzz")] == [1, 1, 0]
    assert "q quits" in terminal.text
    terminal.type("q")
    terminal.wait_for("ended by SIGINT")
    lines = [line.rstrip() for line in terminal.text.splitlines()]
    assert "the result" in lines
    assert any(line.endswith("[red]" + "ab" * 100) for line in lines)
    assert not any(words in terminal.text for words in ("the title", "Device", "zzz"))
    terminal.type("stty -a", "Enter")
    terminal.wait_for(" echo echoe")
    assert terminal.do("display-message", "-p", "#{cursor_flag}#{wrap_flag}") == "11\n"


def test_in_the_background_it_leaves_the_terminal_to_the_shell_and_stdout_alone(terminal, tmp_path):
    terminal.type(f"clear; {terminal.command} > {tmp_path}/out", "Enter")
    terminal.wait_for("the title")
    terminal.wait_for_redrawing()
    terminal.type("C-z")
    terminal.wait_for("Stopped")
    terminal.type("bg; sleep 0.5; jobs", "Enter", "q", "BSpace")
    terminal.wait_for("Running")
    assert "the title" not in terminal.text
    terminal.type("fg", "Enter")
    terminal.wait_for("q quits")
    wait_until((tmp_path / "out").read_text)
    terminal.type("q")
    wait_until(lambda: (tmp_path / "out").read_text() == "the result\nended by SIGINT\n")
