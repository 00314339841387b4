"""What the package says that it needs."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support import ROOT


def _normal(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def _imported():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_whatever_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(map(_normal, [*project["dependencies"], *project["optional-dependencies"]["cluster"]]))
    packages = {name.partition(".")[0] for name in _imported()} - sys.stdlib_module_names - {"powsmith"}
    installed = packages_distributions()  # One that is for another platform is not here.
    assert len(packages) > 10
    assert [
        name for name in packages & installed.keys() if declared.isdisjoint(map(_normal, installed[name]))
    ] == []
