"""`powsmith export`. The table of its targets is `powsmith.export.TARGETS`."""

from pathlib import Path
from typing import Annotated

import typer

from powsmith.cli.options import Json, option, print_json
from powsmith.export import TARGETS, write

app = typer.Typer()


@app.command(
    epilog="""
    powsmith export nano --target c nano-pow
    powsmith export mine.py:PUZZLE --target cuda --name mine mine-cuda
    powsmith export create2 --target opencl --condition patterns.py:HOOK hook-miner
    """
)
def export(
    algorithm: Annotated[
        str,
        typer.Argument(
            metavar="ALGO",
            help="A built-in puzzle with no scratchpad, or your Puzzle, Job or Prefix as FILE.py:NAME.",
        ),
    ],
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or one to upgrade.")],
    target: Annotated[str, option("TARGET", f"One of {', '.join(TARGETS)}.", "--target", suggest=TARGETS)],
    name: Annotated[str | None, option("NAME", "Of the library. Default: the puzzle's.", "--name")] = None,
    condition: Annotated[
        str | None,
        option("FILE.py:NAME", "A Condition. Default: your Job's, or else a target that is a number."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a puzzle's kernels into DIR, for a program in another language."""
    from powsmith.puzzles import algorithms, naming
    from powsmith.puzzles.conditions import Condition

    chosen, wanted = algorithms.parse(algorithm, suggest_scratchpads=False), None
    if condition is not None:
        if not (parts := naming.split(condition)):
            raise ValueError(f"--condition is FILE.py:NAME or module:NAME, not {condition!a}")
        wanted = naming.value(*parts, Condition)
    for path in write(chosen, directory, target.strip().lower(), name, wanted):
        if as_json:
            print_json({"file": str(path)})
        else:
            print(path)
