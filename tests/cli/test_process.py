"""Signals, pipes and terminals."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support import POWSMITH, run, wait_until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs signals and pseudo-terminals")

CPU = ["--device", "cpu", "--threads", "1"]
ENDLESS = ["scan", "nano", "11" * 32, "--target", "f" * 16, *CPU]
FLOOD = ["scan", "nano", "11" * 32, "--target", "8" + "0" * 15, *CPU]
MEMORY_HARD = [
    "grind",
    "-a",
    "scrypt-jane",
    "07" + "00" * 75 + "ffff001d" + "00" * 4,
    "--memory",
    "256M",
    *CPU,
]


@contextmanager
def started(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*POWSMITH, *arguments], stdout=stdout, stderr=stderr, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "number"),
    [(ENDLESS, signal.SIGINT), (ENDLESS, signal.SIGTERM), (MEMORY_HARD, signal.SIGINT)],
    ids=["Ctrl-C", "SIGTERM", "Ctrl-C at N-factor 21"],
)
def test_a_signal_ends_long_work_and_a_pipe_gets_no_progress(arguments, number):
    with started(arguments) as process:
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > 1.5, 200)
        process.send_signal(number)
        assert (*process.communicate(timeout=100), process.returncode) == (b"", b"", 128 + number)


@pytest.mark.parametrize(
    ("hook", "arguments"),
    [
        ("sys.addaudithook(lambda event, about: event == 'import' and about[0] == 'typer' and stop())", []),
        ("from powsmith.compiler import assembler; assembler._compile = stop", ENDLESS),
        ("from powsmith.engine import tuner; tuner.Race.run = stop", ["bench", *CPU]),
    ],
    ids=["importing", "compiling", "tuning"],
)
def test_ctrl_c_waits_for_nothing(tmp_path, hook, arguments):
    code = f"""if True:
        import os, signal, sys, time

        def stop(*_):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(1000)

        {hook}
        import powsmith.__main__
    """
    environment = os.environ | {"POWSMITH_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, env=environment, timeout=100
    )
    assert (done.stderr, done.returncode) == (b"", 130)


def test_ctrl_c_inside_a_destructor_is_not_lost():
    code = """if True:
        import signal
        from powsmith.engine import Engine

        class Struck:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        def submit(engine, search, submit=Engine.submit):
            Struck()
            submit(engine, search)

        Engine.submit = submit
        import powsmith.__main__
    """
    done = subprocess.run([sys.executable, "-c", code, *ENDLESS], capture_output=True, timeout=100)
    assert (done.stderr, done.returncode) == (b"", 130)


def test_a_signal_inside_a_destructor_ends_the_read_that_follows():
    code = """if True:
        import signal
        from powsmith.cli import nano

        class Struck:
            def __del__(self):
                signal.raise_signal(signal.SIGTERM)

        def chunks(prompt, chunks=nano._standard_input):
            reading = chunks(prompt)
            Struck()
            yield from reading

        nano._standard_input = chunks
        import powsmith.__main__
    """
    with subprocess.Popen([sys.executable, "-c", code, "nano", "validate"], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 143


@pytest.mark.parametrize("arguments", [ENDLESS, ["bench", "nano", "--seconds", "1000", *CPU]])
def test_the_loss_of_the_last_device_is_a_failure_of_one_line(arguments):
    code = """if True:
        from powsmith.devices.cpu.driver import CpuDevice
        from powsmith.engine import tuner

        def run(self, calls, run=CpuDevice.run, launches=iter(range(5))):
            if next(launches, None) is None:
                raise OSError("gone")
            return run(self, calls)

        CpuDevice.run, tuner.Race.run = run, lambda _: None
        import powsmith.__main__
    """
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, timeout=200)
    assert (done.stdout, done.stderr, done.returncode) == (b"", b"powsmith: cpu is retired: gone\n", 1)


def test_a_warning_that_comes_after_the_same_failure_is_left_out():
    """The thread that retires the last device may be the slower of the two."""
    code = """if True:
        import atexit, logging
        atexit.register(logging.warning, "Could not determine home directory.")
        import powsmith.__main__
    """
    arguments = ["webcash", "info", "--wallet", "~no-such-user/wallet"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, timeout=200)
    assert (done.stderr, done.returncode) == (b"powsmith: Could not determine home directory.\n", 1)


def test_a_reader_that_leaves_ends_the_scan():
    with started(FLOOD) as process:
        assert process.stdout.readline().strip().isdigit()
        process.stdout.close()
        assert process.wait(100) == 1
        assert len(process.stderr.readlines()) <= 1


@pytest.mark.parametrize(("redirection", "cause"), [(">&-", "closed"), (">/dev/full", "No space left")])
def test_output_that_cannot_be_written_is_an_error(redirection, cause):
    if not os.access("/dev/full", os.W_OK):
        pytest.skip("there is no /dev/full")
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *POWSMITH, "hash", "sha256d", "00"]
    done = subprocess.run(command, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line


def test_with_stderr_closed_an_error_stays_out_of_the_results():
    done = subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", *POWSMITH, "hash", "x", "00"], capture_output=True)
    assert (done.stdout, done.returncode) == (b"", 2)


def test_a_path_that_the_output_s_encoding_lacks_is_no_failure(tmp_path):
    done = run("nano", "web", tmp_path / "\u65e5", env={"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    assert r"\u65e5/index.js" in done.stdout


def test_a_path_that_cannot_be_resolved_is_one_line():
    done = run("webcash", "info", "--wallet", "~no-such-user/wallet")
    assert done.stderr == "powsmith: Could not determine home directory.\n"


def test_a_terminal_shows_progress_and_gets_its_cursor_back():
    screen, terminal = os.openpty()
    with started(ENDLESS, stderr=terminal) as process, os.fdopen(screen, "rb", 0) as reader:
        os.close(terminal)
        shown = b""
        while not re.search(rb"H/s, .* elapsed, .* expected", shown):
            shown += reader.read(4096)
        process.send_signal(signal.SIGINT)
        while b"\x1b[?25h" not in shown:
            shown += reader.read(4096)
        assert (process.stdout.read(), process.wait(100)) == (b"", 130)
