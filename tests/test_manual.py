"""The manual leaves out no option or public name, its links lead somewhere, and its examples run.

Examples that need a server, a chain or another language's compiler run beside those, through `tests.manual`.
"""

import hashlib
import importlib
import re
import subprocess
import sys

import pytest

from benchmarks._chart import chart
from tests import manual
from tests.cli.test_habits import COMMANDS
from tests.devices.support import open_engine
from tests.support import ROOT, program

# The page of each command, or of each group of commands. The rest are in docs/commands.md.
COMMAND_PAGES = {
    ("nano",): "docs/nano.md",
    ("nano", "serve"): "docs/nano-server.md",
    ("nano", "web"): "docs/browser.md",
    ("salt",): "docs/salts.md",
    ("mine",): "docs/mining.md",
    ("genesis",): "docs/test-networks.md",
    ("webcash",): "docs/webcash.md",
    ("solve",): "docs/prefix.md",
    ("export",): "docs/export.md",
    ("devices",): "docs/devices.md",
    ("doctor",): "docs/devices.md",
}
PACKAGE_PAGES = {
    "powsmith": "docs/commands.md",
    "powsmith.api": "docs/puzzles.md",
    "powsmith.nano": "docs/nano.md",
    "powsmith.salts": "docs/salts.md",
    "powsmith.mining": "docs/test-networks.md",
}


def options(command):
    names = {name for each in COMMANDS[command].params for name in (*each.opts, *each.secondary_opts)}
    return {name for name in names if name.startswith("-")}


def words_in_code(page):
    spans = re.findall(r"(`+)(.*?)\1", manual.text(page), re.DOTALL)
    return set(re.findall(r"[\w-]+", " ".join(code for _, code in spans)))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_option_is_on_its_page(command):
    page = COMMAND_PAGES.get(command) or COMMAND_PAGES.get(command[:1], "docs/commands.md")
    assert {command[-1], *options(command)} - words_in_code(page) == set()


@pytest.mark.parametrize("package", PACKAGE_PAGES)
def test_every_public_name_is_on_its_page(package):
    assert set(importlib.import_module(package).__all__) - words_in_code(PACKAGE_PAGES[package]) == set()


def test_every_example_uses_real_options():
    examples = "".join(
        block for page in manual.PAGES for block in manual.blocks(page, "sh", "console", "text", "ini")
    )
    calls = re.findall(
        r"powsmith ((?:nano |webcash |salt )?[a-z][a-z0-9-]*)([^#;|&\n]*)", examples.replace("\\\n", "")
    )
    assert len(calls) > 40
    for command, rest in calls:
        assert set(re.findall(r" (--?[a-z][a-z-]*)", rest)) <= {"-h", *options(tuple(command.split()))}, (
            command
        )


@pytest.mark.parametrize("page", manual.PAGES)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", manual.text(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", manual.text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page for page in manual.PAGES[1:] if f"]({page})" not in manual.text("README.md")] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("commands", "prefix", "puzzles", "salts", "test-networks")),
    ],
)
def test_python_examples(page):
    """A page's blocks form one program, which asserts its own results."""
    source = "\n".join(manual.blocks(page, "python"))
    assert "assert " in source
    finished = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.fixture
def folder(tmp_path):
    """It holds the README's puzzle."""
    (tmp_path / "ticket.py").write_text(manual.block("README.md", "python", "# ticket.py"))
    return tmp_path


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("commands", "prefix", "salts", "test-networks"))]
)
def test_sessions_print_what_they_show(page, folder):
    session = manual.console(page)
    assert session
    if page == "README.md":
        program("make")
    for line, shown in session:
        assert manual.shell(line, folder) == shown


def test_the_readmes_ticket_solves():
    [(line, shown)] = (step for step in manual.console("README.md") if step[0].startswith("powsmith scan"))
    data, target = re.search(r":TICKET (\w+) --target (\w+)", line).groups()
    message = bytes.fromhex(data) + int(shown).to_bytes(4)
    assert hashlib.blake2b(message, digest_size=8).hexdigest() <= target


@pytest.mark.parametrize("page", ["docs/commands.md", "docs/devices.md"])
def test_commands_whose_output_is_not_shown(page, folder):
    lines = "".join(manual.blocks(page, "sh")).splitlines()
    assert lines
    for line in lines:
        if "opencl" in line:
            open_engine("opencl").close()  # Skips where there is no driver.
        assert manual.shell(line, folder)


def test_ci_runs_the_readmes_test_command():
    assert manual.block("README.md", "sh", "pytest") in manual.text(".ci/run")


def test_the_chart_shows_the_figures():
    assert manual.text("docs/chart.svg") == chart()
