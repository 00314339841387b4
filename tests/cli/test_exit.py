"""A command that has its answer does not wait for a GPU that is still starting."""

import subprocess
import sys

PROGRAM = """
import atexit, sys, threading
from powsmith.cli import main
from powsmith.engine.lifetime import in_background

in_background(threading.Event().wait, "a card", gpu=True)
atexit.register(print, "the exit handlers ran")
sys.argv = ["powsmith", "scan", "nano", "11" * 32, "--count", "3", "--target", "0"]
main()
"""


def test_the_answer_is_flushed_and_the_exit_runs_its_handlers_and_waits_for_nothing():
    finished = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (finished.stdout, finished.stderr, finished.returncode) == (
        "0\n1\n2\nthe exit handlers ran\n",
        "",
        0,
    )
