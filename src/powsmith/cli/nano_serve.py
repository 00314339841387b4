"""`powsmith nano serve`: the work server's options, nano-work-server's among them."""

import gc
import logging
import math
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from powsmith.cli.options import Devices, Threads, open_engine, option
from powsmith.nano import NETWORKS, threshold
from powsmith.puzzles import nano as puzzle
from powsmith.text import printable

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "POWSMITH_NANO_TOKEN"
MAX_TOKEN_FILE = 8 << 10

Network = Annotated[
    str, option("NAME", f"{', '.join(NETWORKS)}. Default: nano.", "--network", suggest=NETWORKS)
]


def opencl_name(gpu: str) -> str:
    match = re.fullmatch(r"(\d+):(\d+)(:\d+)?", gpu.strip(), re.ASCII)
    if not match:
        raise ValueError(f"--gpu takes PLATFORM:DEVICE[:THREADS], such as 0:0, not '{printable(gpu, 40)}'")
    return f"opencl:{int(match[1])}.{int(match[2])}"


def _token(file: Path | None) -> str | None:
    """An empty token is kept, so that it is refused rather than leaving the server open."""
    from powsmith.net import read_text

    token = read_text(file, MAX_TOKEN_FILE) if file else os.environ.get(TOKEN_VARIABLE)
    return token and token.strip()


def serve(
    listen: Annotated[
        list[str] | None,
        typer.Option(
            "--listen-address",
            "-l",
            metavar="HOST:PORT",
            help="Repeatable. Default: 127.0.0.1:7076 and [::1]:7076.",
        ),
    ] = None,
    network: Network = "nano",
    device: Devices = None,
    threads: Threads = None,
    token_file: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help=f"Require this file's bearer token. Default: ${TOKEN_VARIABLE}."
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let web pages from ORIGIN call; * for all. Repeatable."),
    ] = None,
    max_difficulty: Annotated[
        str | None, typer.Option(metavar="D", help="Refuse harder work: send, receive, or hex.")
    ] = None,
    max_queue: Annotated[int, typer.Option(min=1, metavar="N", help="Most roots waited for at once.")] = 4096,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Longest wait for one work.")] = 600,
    cache_size: Annotated[int, typer.Option(min=0, metavar="N", help="Results kept.")] = 50_000,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Log no line for each request.")] = False,
    cpu_threads: Annotated[
        int,
        typer.Option("--cpu-threads", "-c", min=0, metavar="N", help="Short for --device cpu --threads N."),
    ] = 0,
    gpu: Annotated[
        list[str] | None,
        typer.Option(
            "--gpu",
            "-g",
            metavar="PLATFORM:DEVICE[:THREADS]",
            help="Use this OpenCL device. Repeatable. THREADS is ignored: launches are tuned.",
        ),
    ] = None,
    gpu_local_work_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Ignored: launches are tuned.")
    ] = None,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Ignored: searches run together and end in random order.")
    ] = False,
) -> None:
    """Serve work over HTTP, in place of nano-work-server."""
    from powsmith.nano import server
    from powsmith.net import log_to_stderr, parse_address, run_until_stopped

    if not 0 < timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    addresses = [parse_address(address) for address in listen or []]
    protocol = server.Protocol(
        network, None if max_difficulty is None else threshold(max_difficulty, network)
    )
    access = server.Access(_token(token_file), allow_origin or [])
    limits = server.Limits(max_queue, timeout, cache_size)
    names = [*(device or []), *map(opencl_name, gpu or []), *(["cpu"] if cpu_threads else [])]

    log_to_stderr()
    if quiet:
        logging.getLogger(server.service.__name__).setLevel(logging.WARNING)
    with open_engine(list(dict.fromkeys(names)), cpu_threads or threads) as engine:
        engine.warm(puzzle.job(bytes(32), threshold("send", network)))
        for used in engine.stats():
            log.info("%s: %s", used.name, used.retired or used.description)
        gc.freeze()  # A full collection would otherwise walk all of start-up, and stall every caller.
        signal = run_until_stopped(lambda: server.serve(engine, addresses, protocol, access, limits))
    log.info("stopped by %s", signal and signal.name)
