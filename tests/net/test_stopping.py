import asyncio
import re
import signal
import subprocess
import sys
import threading

import pytest

from powsmith.net import run_until_stopped

PROGRAM = """
import asyncio, logging, signal, sys
from powsmith.net import log_to_stderr, run_until_stopped

async def main():
    try:
        logging.getLogger("powsmith.test").info("pool says %s", "a\\x1b[2J\\nb")
        print("running", flush=True)
        await asyncio.Event().wait()
    finally:
        print("cleaning", flush=True)
        await asyncio.sleep(float(sys.argv[1]))
        print("clean")

signal.signal(signal.SIGHUP, signal.SIG_DFL)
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
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_lets_clean_up_finish(name):
    number = signal.Signals[name]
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


@posix
def test_a_signal_acts_when_the_loops_wake_up_pipe_is_full():
    async def main():
        for _ in range(50_000):
            asyncio.get_running_loop().call_soon_threadsafe(int)
        signal.raise_signal(signal.SIGTERM)
        await asyncio.Event().wait()

    assert run_until_stopped(main, time_limit=20) is signal.SIGTERM


@posix
def test_a_signal_ends_a_process_whose_loop_is_stuck():
    program = """
import signal, time
from powsmith.net import stopping

async def main():
    signal.raise_signal(signal.SIGTERM)
    time.sleep(1000)

stopping.STUCK_SECONDS = 0.1
stopping.run_until_stopped(main)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 143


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
