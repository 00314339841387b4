"""What tests of every layer share."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
POWSMITH = [sys.executable, "-m", "powsmith"]


def absent(reason):
    """A missing prerequisite skips a test for a user and fails it in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, package=None):
    return shutil.which(name) or absent(f"{name} is not installed (Debian package {package or name})")


def vectors(name):
    """The reference vectors, beside the checkout or in POWSMITH_VECTORS. Call this inside a test."""
    path = Path(os.environ.get("POWSMITH_VECTORS") or ROOT.parent / "shared" / "vectors") / f"{name}.json"
    if not path.exists():
        absent(f"the reference vectors are not at {path} (POWSMITH_VECTORS names their folder)")
    return json.loads(path.read_text())


def run(*arguments, stdin="", env=None, timeout=120):
    """Run the real command in a new process."""
    return subprocess.run(
        [*POWSMITH, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=isinstance(stdin, str),
        env=os.environ | (env or {}),
        timeout=timeout,
    )


def free_port():
    """It is left in TIME_WAIT: a server can bind it by number, but the system gives it to no other test."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """Return the condition's first true value. The limit only ends a hung test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
