"""`powsmith bench`: hash rates, from the path that real searches take."""

import json
from typing import Annotated

import typer

from powsmith.cli.options import Devices, Memory, Threads, duration, open_engine, option
from powsmith.text import show_duration, show_rate

app = typer.Typer()
_DEFAULT = ["nano", "sha256d", "sha256d+roll", "webcash", "scrypt", "scrypt-jane:10"]


@app.command(
    epilog="powsmith bench nano scrypt:2048 --seconds 10s\npowsmith bench mine.py:PUZZLE --device gpu"
)
def bench(
    algorithms: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ALGO]...", help=f"A name or FILE.py:NAME. Default: {' '.join(_DEFAULT)}."),
    ] = None,
    seconds: Annotated[float, duration("For each; whole batches finish. Default: 2s.")] = 2,
    as_json: Annotated[bool, option(None, "Print a JSON list.", "--json")] = False,
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Measure hash rates. `sha256d+roll` is SHA-256d with version rolling."""
    from powsmith import nano
    from powsmith.engine.measure import rates
    from powsmith.puzzles.algorithms import sample
    from powsmith.puzzles.nano import job as nano_job

    jobs = {name: sample(name) for name in algorithms or _DEFAULT}
    send = nano_job(bytes(32), nano.threshold("send")).expected
    results = []
    for name, job in jobs.items():
        with open_engine(device, threads, memory) as engine:
            measured = rates(engine, job, seconds)
        for where, rate in measured.items():
            results.append({"algorithm": name, "device": where, "hashes_per_second": rate})
            if not as_json:
                line = f"{name:15} {where:10}{show_rate(rate):>11}"
                if job.puzzle.name == "nano":
                    line += f"  {show_duration(send / rate)} for a send, on average"
                print(line, flush=True)
    if as_json:
        print(json.dumps(results, indent=2))
