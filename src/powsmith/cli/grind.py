"""`powsmith grind`: what `bitcoin-util grind` does, with its messages and exit codes."""

import sys
from typing import Annotated, NoReturn

import typer

from powsmith.cli.options import Devices, HeaderHash, Json, Memory, Threads, duration, open_engine, print_json
from powsmith.cli.progress import watch
from powsmith.errors import NoSolution, PowsmithError
from powsmith.text import hex_bytes

app = typer.Typer()

_SAMPLE = f"00000020{'00' * 32}{'11' * 32}dae5494d5fa73e1e00000000"


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(1)


@app.command(
    epilog=f"""
    powsmith grind {_SAMPLE}
    powsmith grind -a scrypt --timeout 10m --json HEADER
    """
)
def grind(
    headers: Annotated[list[str] | None, typer.Argument(metavar="HEADER", help="In hex.")] = None,
    algorithm: HeaderHash = "sha256d",
    timeout: Annotated[float | None, duration("Give up after this long, such as 30s.")] = None,
    as_json: Json = False,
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
                solution = engine.find(job, timeout)
        except NoSolution:
            _refuse("Could not satisfy difficulty target")
        except TimeoutError:
            raise PowsmithError(f"no nonce was found in {timeout:g} s") from None
    header = solved(header, solution)
    if as_json:
        from powsmith.mining.coins import coins_of

        block_id, proof = coins_of(algorithm)[0].block_id(header, solution.value), f"{solution.value:064x}"
        print_json({"header": header.hex(), "nonce": solution.nonce, "hash": block_id, "pow_hash": proof})
    else:
        print(header.hex())
