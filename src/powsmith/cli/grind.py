"""`powsmith grind`: what `bitcoin-util grind` does, with its messages and exit codes."""

import sys
from typing import Annotated, NoReturn

import typer

from powsmith.cli.options import Devices, Memory, Threads, open_engine
from powsmith.cli.progress import watch
from powsmith.errors import NoSolution
from powsmith.text import hex_bytes

app = typer.Typer()


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(1)


@app.command()
def grind(
    headers: Annotated[list[str] | None, typer.Argument(metavar="HEADER", help="In hex.")] = None,
    algorithm: Annotated[
        str, typer.Option("--algo", "-a", metavar="ALGO", help="sha256d, scrypt[:N] or scrypt-jane[:...].")
    ] = "sha256d",
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Print the header with a nonce that meets its own bits."""
    from powsmith.puzzles import algorithms
    from powsmith.puzzles.header import solved, target

    chosen = algorithms.parse_for_headers(algorithm)
    if not headers or len(headers) > 1:
        _refuse("Must specify block header to grind")
    try:
        header = hex_bytes(headers[0], "the header")
        chosen.job([header], 0)
    except ValueError:
        _refuse("Could not decode block header")
    try:
        job = chosen.job([header], target(header))
    except ValueError:
        _refuse("Could not satisfy difficulty target")
    with open_engine(device, threads, memory) as engine:
        try:
            with watch(engine, min(job.expected, job.puzzle.nonces)):
                solution = engine.solve(job).wait()
        except NoSolution:
            _refuse("Could not satisfy difficulty target")
    print(solved(header, solution).hex())
