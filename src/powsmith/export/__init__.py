"""A puzzle's kernels, written out for programs in other languages. The manual is docs/export.md.

`subject` says what is exported, and `folder` guards other people's files. Each target is a function from a
`Subject` to the texts of its files.
"""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from powsmith.puzzles.algorithms import Algorithm
    from powsmith.puzzles.conditions import Condition

__all__ = ["TARGETS", "write"]

# By name, so that listing them imports no compiler.
TARGETS = {
    "c": "powsmith.export.native.cpu:files",
    "cuda": "powsmith.export.native.gpu:cuda_files",
    "opencl": "powsmith.export.native.gpu:opencl_files",
    "web": "powsmith.export.web:files",
}


def write(
    algorithm: "Algorithm",
    directory: str | os.PathLike[str],
    target: str,
    name: str | None = None,
    condition: "Condition | None" = None,
) -> list[Path]:
    """Every refusal is a ValueError, and comes before anything is written."""
    from powsmith.export import folder
    from powsmith.export.subject import Subject

    if target not in TARGETS:
        raise ValueError(f"unknown target {target!a}: use {', '.join(TARGETS)}")
    subject = Subject(algorithm, name, condition)
    folder.require_ours(Path(directory))
    return folder.update(Path(directory), resolve_name(TARGETS[target])(subject))
