"""The manual, as the tests read it. A page is named by its path from the repository's root."""

import os
import re
import shlex
import subprocess

from tests.support import POWSMITH, ROOT, program

PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", text(page), re.DOTALL)


def block(page, language, words=""):
    """The page's only block in this language that has these words."""
    [found] = (each for each in blocks(page, language) if words in each)
    return found


def console(page):
    """Each command of the page's sessions, with what it prints."""
    return re.findall(r"\$ (.*)\n([^$]*)", "".join(blocks(page, "console")))


def shell(line, folder, *more):
    """Run a line of an example in `folder`, which is also the home. `powsmith` gets `more` arguments."""
    command = f'powsmith() {{ {shlex.join(POWSMITH)} "$@" {shlex.join(map(str, more))}; }}\n{line}'
    environment = os.environ | {"HOME": str(folder), "no_proxy": "*"}
    finished = subprocess.run(
        [program("bash"), "-c", command], cwd=folder, env=environment, capture_output=True, timeout=120
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.decode()
