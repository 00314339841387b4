import asyncio
import re
import signal
import subprocess
import sys
import threading

import pytest

from powsmith.monitor import run_until_stopped

PROGRAM = """
import asyncio, logging, sys
from powsmith.monitor import log_to_stderr, run_until_stopped

async def main():
    try:
        logging.getLogger("powsmith.test").info("pool says %s", "a\\x1b[2J\\nb")
        print("running", flush=True)
        await asyncio.Event().wait()
    finally:
        print("cleaning", flush=True)
        await asyncio.sleep(float(sys.argv[1]))
        print("clean")

log_to_stderr()
print(run_until_stopped(main).name)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")


def start(clean_up_seconds):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", PROGRAM, str(clean_up_seconds)], **pipes)
    assert process.stdout.readline() == "running\n"
    return process


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_clean_up_finish(number):
    process = start(0.05)
    process.send_signal(number)
    out, err = process.communicate()
    assert (process.returncode, out.split()) == (0, ["cleaning", "clean", number.name])
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d pool says a\\x1b\[2J\\nb\n", err)


@posix
def test_a_second_signal_cuts_clean_up_short():
    process = start(1000)
    process.terminate()
    assert process.stdout.readline() == "cleaning\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0] == "SIGTERM\n"


def test_the_time_limit_ends_it_and_handlers_are_restored():
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    assert run_until_stopped(lambda: asyncio.sleep(1000), time_limit=0.01) is None
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before


def test_a_failure_reaches_the_caller():
    async def main():
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        run_until_stopped(main)


@pytest.mark.parametrize("limit", [0, -1, float("nan")])
def test_a_senseless_time_limit_is_refused(limit):
    with pytest.raises(ValueError, match="time limit"):
        run_until_stopped(lambda: asyncio.sleep(0), limit)


def test_the_end_does_not_wait_for_a_name_that_is_being_looked_up(monkeypatch):
    ended, waits = threading.Event(), []
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: waits.append(ended.wait(20)))
    run_until_stopped(lambda: asyncio.get_running_loop().getaddrinfo("localhost", 1), 0.1)
    ended.set()
    assert False not in waits
