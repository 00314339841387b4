"""The manual's examples run, its options exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from benchmarks._chart import chart
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/commands.md"])
def test_python_examples(page):
    [program] = blocks(page, "python")
    assert "assert " in program
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_command_examples():
    examples = blocks("docs/commands.md", "sh", "console")
    assert len(examples) == 5
    for example in examples:
        command, _, shown = example.removeprefix("$ ").partition("\n")
        finished = run(*shlex.split(command)[1:])
        assert (finished.returncode, finished.stderr) == (0, "")
        assert finished.stdout == shown if shown else finished.stdout


def test_every_example_uses_real_options():
    used = {}
    for block in (block for page in PAGES for block in blocks(page, "sh", "console", "text", "ini")):
        for group, command, rest in re.findall(
            r"powsmith (nano |webcash |salt |)([a-z][a-z0-9]*)([^#;\n]*)", block
        ):
            used.setdefault((*group.split(), command), set()).update(re.findall(r" (--?[a-z][a-z-]*)", rest))
    assert len(used) > 10
    for command, options in used.items():
        finished = run(*command, "--help")
        assert finished.returncode == 0, command
        assert options <= set(re.findall(r"--?[a-z][a-z-]*", finished.stdout)), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_ci_runs_the_readmes_test_command():
    [command] = (block for block in blocks("README.md", "sh") if "pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()


def test_the_chart_shows_the_figures():
    assert (ROOT / "docs/chart.svg").read_text("utf-8") == chart()
