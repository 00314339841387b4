"""`hash`, `scan` and `kernel`: any puzzle, one step at a time."""

import json
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.cli.options import Devices, Json, Memory, Threads, json_number, open_engine, option, print_json
from powsmith.cli.progress import watch
from powsmith.text import hex_bytes, hex_number

if TYPE_CHECKING:
    from powsmith.puzzles import Solution

app = typer.Typer()
Algorithm = Annotated[
    str,
    typer.Argument(
        metavar="ALGO",
        help="nano, sha256d, webcash, scrypt[:N], scrypt-jane[:NFACTOR|COIN|...], create2, create3, "
        "createx, solana, or your own Puzzle as FILE.py:NAME or module:NAME.",
    ),
]
_MOST_SOLUTIONS = 1 << 17  # Expected in one part of a scan, which is held in memory to be sorted.
_MOST_HASHES = 1 << 32  # In one part, so that rare solutions are printed long before the end.
_OWN, _RANGE = "Your own puzzle", "The range"


@app.command(
    "hash", epilog="powsmith hash sha256d 68656c6c6f\npowsmith hash mine.py:PUZZLE 0011223344556677 --nonce 7"
)
def hash_(
    algorithm: Algorithm,
    message: Annotated[str, typer.Argument(metavar="HEX", help="The message, or your puzzle's data.")],
    nonce: Annotated[int | None, option("N", "The attempt's nonce. Default: 0.", subject=_OWN, min=0)] = None,
    row: Annotated[int | None, option("N", "Its row. Default: 0.", subject=_OWN, min=0)] = None,
    as_json: Json = False,
    memory: Memory = None,
) -> None:
    """Print a message's digest in wire order."""
    from powsmith.puzzles import algorithms

    chosen, data = algorithms.parse(algorithm), hex_bytes(message, "the message")
    if not chosen.own and (nonce, row) != (None, None):
        raise ValueError(f"a message of {chosen.name} holds its nonce: leave out --nonce and --row")
    if chosen.digest:
        digest = chosen.digest(data)
    else:
        job = chosen.job([data], 0)
        if not chosen.own:
            nonce = int.from_bytes(data[-4:], "little")
        with open_engine(["cpu"], 1, memory) as engine:
            digest = engine.digest(job, row or 0, nonce or 0)
    if as_json:
        print_json({"digest": digest.hex()})
    else:
        print(digest.hex())


@app.command(
    epilog="powsmith scan nano $ROOT --target fffffe0000000000 --count 100000000\n"
    "powsmith scan mine.py:PUZZLE 0011223344556677 --target $TARGET --best --json"
)
def scan(
    algorithm: Algorithm,
    messages: Annotated[
        list[str], typer.Argument(metavar="HEX...", help="A root, header, prefixes or data.")
    ],
    target: Annotated[str, option("HEX", "A big-endian number.")],
    start: Annotated[int, option("N", "The first nonce. Default: 0.", subject=_RANGE, min=0)] = 0,
    count: Annotated[
        int | None, option("N", "How many. Default: all that follow.", subject=_RANGE, min=0)
    ] = None,
    version_mask: Annotated[
        str | None, option("HEX", "Cover every version in this mask (sha256d).", subject=_RANGE)
    ] = None,
    best: Annotated[bool, option(None, "Print only the best solution.", "--best")] = False,
    as_json: Json = False,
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

    def line(solution: "Solution") -> str:
        if version_mask is None and job.rows == 1 and not as_json:  # The usual case, which may have millions.
            return str(solution.nonce)
        fields: dict[str, int | str] = {}
        if version_mask is not None:
            fields["version"] = version(data[0], mask, solution.row)
        elif job.rows > 1:
            fields["row"] = solution.row
        fields["nonce"] = json_number(solution.nonce, job.puzzle.nonces)
        if as_json:
            return json.dumps(fields | {"digest": solution.digest.hex()})
        return " ".join(map(str, fields.values()))

    # In parts, so that a scan in which half of all nonces solve still streams in bounded memory.
    width = job.puzzle.nonces * job.rows if best else min(int(_MOST_SOLUTIONS * job.expected), _MOST_HASHES)
    height = max(1, width // max(1, stop - start))
    with open_engine(device, threads, memory) as engine, watch(engine, (stop - start) * job.rows):
        for row in range(0, job.rows, height):
            for nonce in range(start, stop, width):
                rows, nonces = range(row, min(row + height, job.rows)), range(nonce, min(nonce + width, stop))
                found = engine.scan(job, rows=rows, nonces=nonces, best_only=best).wait()
                sys.stdout.writelines(f"{line(solution)}\n" for solution in found)
                sys.stdout.flush()


class Target(StrEnum):
    LLVM = "llvm"
    PTX = "ptx"
    OPENCL = "opencl"
    WGSL = "wgsl"


@app.command(
    epilog="powsmith kernel sha256d --target ptx --passes\npowsmith kernel mine.py:PUZZLE --target wgsl"
)
def kernel(
    algorithm: Algorithm,
    target: Annotated[
        Target, option("NAME", "llvm (the default), ptx, opencl or wgsl.", case_sensitive=False)
    ] = Target.LLVM,
    passes: Annotated[
        bool, option(None, "Print the operations per hash after each pass instead.", "--passes")
    ] = False,
    as_json: Json = False,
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
            total, counts = operations.total(), dict(operations.most_common())
            if as_json:
                print_json({"pass": name, "total": total, "operations": counts})
            else:
                print(f"{name:18}{total:6}  ", *(f"{op} {n}" for op, n in counts.items()))
    elif as_json:
        print_json({"target": target, "source": recipe.source(form)})
    else:
        print(recipe.source(form), end="")
