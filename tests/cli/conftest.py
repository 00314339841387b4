import subprocess
import sys

import pytest

from powsmith import cli


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `main` in this process, which has the kernels loaded already."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["powsmith", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return subprocess.CompletedProcess(arguments, exit.value.code, *capsys.readouterr())

    return run
