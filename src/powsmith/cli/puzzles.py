"""`hash`, `scan` and `kernel`: any puzzle, one step at a time."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from powsmith.cli.options import Devices, Memory, Threads, open_engine
from powsmith.cli.progress import watch
from powsmith.text import hex_bytes, hex_number

app = typer.Typer()
Algorithm = Annotated[
    str,
    typer.Argument(
        metavar="ALGO",
        help="nano, sha256d, webcash, scrypt[:N], scrypt-jane[:NFACTOR|COIN|...], "
        "or your own Puzzle as FILE.py:NAME or module:NAME.",
    ),
]
_MOST_SOLUTIONS = 1 << 17  # Expected in one part of a scan, which is held in memory to be sorted.
_MOST_HASHES = 1 << 32  # In one part, so that rare solutions are printed long before the end.


@app.command("hash")
def hash_(
    algorithm: Algorithm,
    message: Annotated[str, typer.Argument(metavar="HEX", help="The message, or your puzzle's data.")],
    nonce: Annotated[int | None, typer.Option(min=0, help="For your own puzzle. Default: 0.")] = None,
    row: Annotated[int | None, typer.Option(min=0, help="For your own puzzle. Default: 0.")] = None,
    memory: Memory = None,
) -> None:
    """Print a message's digest in wire order."""
    from powsmith.puzzles import algorithms

    chosen, data = algorithms.parse(algorithm), hex_bytes(message, "the message")
    if not chosen.own and (nonce, row) != (None, None):
        raise ValueError(f"a message of {chosen.name} holds its nonce: leave out --nonce and --row")
    if chosen.digest:
        print(chosen.digest(data).hex())
        return
    job = chosen.job([data], 0)
    if not chosen.own:
        nonce = int.from_bytes(data[-4:], "little")
    with open_engine(["cpu"], 1, memory) as engine:
        print(engine.digest(job, row or 0, nonce or 0).hex())


@app.command()
def scan(
    algorithm: Algorithm,
    messages: Annotated[
        list[str], typer.Argument(metavar="HEX...", help="A root, header, prefixes or data.")
    ],
    target: Annotated[str, typer.Option(metavar="HEX", help="A big-endian number.")],
    start: Annotated[int, typer.Option(min=0, help="The first nonce.")] = 0,
    count: Annotated[int | None, typer.Option(min=0, help="How many. Default: all that follow.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Print only the best solution.")] = False,
    version_mask: Annotated[
        str | None, typer.Option(metavar="HEX", help="Cover every version in this mask (sha256d).")
    ] = None,
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Print every solving nonce in a range, in ascending order."""
    from powsmith.puzzles import algorithms
    from powsmith.puzzles.header import version

    data = [hex_bytes(message, "the message") for message in messages]
    mask = 0 if version_mask is None else hex_number(version_mask, "the version mask", 32)
    job = algorithms.parse(algorithm).job(data, hex_number(target, "the target", 512), mask)
    stop = max(start, job.puzzle.nonces) if count is None else start + count
    if stop > job.puzzle.nonces:
        raise ValueError(f"the nonces of {job.puzzle.name} end at {job.puzzle.nonces - 1}, not {stop - 1}")

    def label(row: int) -> str:
        return f"{version(data[0], mask, row)} " if version_mask is not None else f"{row} " * (job.rows > 1)

    # In parts, so that a scan in which half of all nonces solve still streams in bounded memory.
    width = job.puzzle.nonces * job.rows if best else min(int(_MOST_SOLUTIONS * job.expected), _MOST_HASHES)
    height = max(1, width // max(1, stop - start))
    with open_engine(device, threads, memory) as engine, watch(engine, (stop - start) * job.rows):
        for row in range(0, job.rows, height):
            for nonce in range(start, stop, width):
                rows, nonces = range(row, min(row + height, job.rows)), range(nonce, min(nonce + width, stop))
                found = engine.scan(job, rows=rows, nonces=nonces, best_only=best).wait()
                sys.stdout.writelines(f"{label(solution.row)}{solution.nonce}\n" for solution in found)
                sys.stdout.flush()


class Target(StrEnum):
    LLVM = "llvm"
    PTX = "ptx"
    OPENCL = "opencl"
    WGSL = "wgsl"


@app.command()
def kernel(
    algorithm: Algorithm,
    target: Annotated[Target, typer.Option(case_sensitive=False)] = Target.LLVM,
    passes: Annotated[
        bool, typer.Option("--passes", help="Print the operations per hash after each pass instead.")
    ] = False,
) -> None:
    """Print the generated source. `sha256d+roll` is SHA-256d with version rolling."""
    from powsmith.compiler import targets
    from powsmith.kernels.recipe import Recipe
    from powsmith.puzzles import algorithms

    job = algorithms.sample(algorithm)
    recipe = Recipe(job.puzzle, job.test.kind, targets.named(target))
    form = recipe.forms()[0]
    if passes:
        from powsmith.compiler.passes.census import census

        for name, operations in census(recipe.kernel(form).outputs, form.machine):
            print(
                f"{name:18}{sum(operations.values()):6}  ",
                *(f"{op} {n}" for op, n in operations.most_common()),
            )
    else:
        print(recipe.source(form), end="")
