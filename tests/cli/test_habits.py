"""What every command does alike: help, completion, durations and shares."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from powsmith import text
from powsmith.cli import dispatch
from tests.support import program


def _commands(command, path=()):
    if not hasattr(command, "commands"):
        return {path: command}
    return {
        k: v for name, each in command.commands.items() for k, v in _commands(each, (*path, name)).items()
    }


COMMANDS = _commands(typer.main.get_command(dispatch._application([])))


@pytest.mark.parametrize("path", [(), ("nano",), *COMMANDS], ids=" ".join)
def test_h_is_help(command, path):
    short, long = command(*path, "-h"), command(*path, "--help")
    assert (short.returncode, short.stdout) == (0, long.stdout)
    assert short.stdout.startswith(" ".join(["Usage: powsmith", *path]))


@pytest.mark.parametrize("path", [path for path, each in COMMANDS.items() if each.epilog], ids=" ".join)
def test_examples_are_shown_whole_and_use_real_options(command, path):
    shown = command(*path, "-h").stdout.partition("\nExamples:\n")[2]
    assert shown.split("\n")[:-1] == [
        f"  {line.strip()}" for line in COMMANDS[path].epilog.strip().splitlines()
    ]
    known = {
        name for parameter in COMMANDS[path].params for name in (*parameter.opts, *parameter.secondary_opts)
    }
    for line in shown.splitlines():
        words = shlex.split(line.partition("|")[0], comments=True)
        assert {word.partition("=")[0] for word in words if word.startswith("-") and word != "-"} <= known


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_command_has_the_same_habits(path):
    options = {name: parameter for parameter in COMMANDS[path].params for name in parameter.opts}
    assert COMMANDS[path].epilog
    assert "--json" in options or path in [("completion",), ("nano", "serve")]
    for name, spelt, value in ("--timeout", "2m", 120), ("--time-limit", "2m", 120), ("--duty", "50%", 0.5):
        if name in options:
            assert options[name].type.convert(spelt, options[name], None) == value


def test_a_mistyped_algorithm_gets_only_those_that_work_there(command, tmp_path):
    for_headers = command("grind", "-a", "sha256", "00").stderr
    exportable = command("export", "sha256", "--target", "c", tmp_path).stderr
    assert ("scrypt" in for_headers, "nano" in for_headers) == (True, False)
    assert ("scrypt" in exportable, "nano" in exportable) == (False, True)


def test_help_is_grouped_by_subject(command):
    lines = command("nano", "work", "-h").stdout.splitlines()
    assert [line for line in lines if line.endswith(":") and line[0] != " "] == [
        "Arguments:",
        "Options:",
        "Devices:",
        "Examples:",
    ]
    assert lines[lines.index("Devices:") + 1].startswith("  --device NAME")


@pytest.mark.parametrize(
    ("typed", "offers"),
    [
        ("na", ["nano"]),
        ("nano v", ["validate"]),
        ("nano work --dif", ["--difficulty"]),
        ("nano work --network b", ["banano"]),
        ("grind --device c", ["cpu", "cuda"]),
    ],
)
def test_bash_completes(typed, offers):
    script = f"""eval "$(powsmith completion bash)"
        COMP_WORDS=(powsmith {typed}) COMP_CWORD={len(typed.split())}
        _powsmith_completion powsmith; echo "${{COMPREPLY[@]}}" """
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert (
        subprocess.check_output([program("bash"), "-c", script], env=os.environ | path).decode().split()
        == offers
    )


@pytest.mark.parametrize(
    ("spelt", "seconds"),
    [
        ("90", 90),
        ("0", 0),
        ("1e3", 1000),
        (" .5S ", 0.5),
        ("250ms", 0.25),
        ("10m", 600),
        ("10 min", 600),
        ("1h30m", 5400),
        ("1 day, 2 hours", 93_600),
    ],
)
def test_durations(spelt, seconds):
    assert text.seconds(spelt) == seconds


@pytest.mark.parametrize(
    "spelt", ["", "m", "-1", "-1m", "nan", "inf", "1h30", "1:30", "1,5h", "3 months", "9" * 400]
)
def test_what_is_no_duration(spelt):
    with pytest.raises(ValueError, match="is not a duration such as"):
        text.seconds(spelt)


def test_a_duration_that_rounds_to_a_second_is_shown_as_one():
    assert [text.show_duration(seconds) for seconds in (0.9994, 0.9996)] == ["999 ms", "1.0 s"]


def test_shares():
    assert [text.share(spelt) for spelt in ("50%", " 12.5 % ", "0.5", "1", "100%")] == [0.5, 0.125, 0.5, 1, 1]
    for spelt in ("", "%", "0", "0%", "50", "101%", "nan", "half"):
        with pytest.raises(ValueError, match="such as 50%"):
            text.share(spelt)
