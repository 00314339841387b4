import subprocess
import sys

import pytest

from powsmith.cli import dispatch


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, which has the kernels loaded already."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["powsmith", *map(str, arguments)])
        monkeypatch.setattr(dispatch, "_said", set())
        with pytest.raises(SystemExit) as exit:
            dispatch.run()
        return subprocess.CompletedProcess(arguments, exit.value.code, *capsys.readouterr())

    return run
