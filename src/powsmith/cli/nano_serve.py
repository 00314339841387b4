"""`powsmith nano serve`: the work server's flags, nano-work-server's among them."""

import gc
import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from powsmith.cli.options import Devices, Threads, Version, duration, open_engine, option
from powsmith.nano import NETWORKS, threshold
from powsmith.puzzles import nano as puzzle
from powsmith.text import printable

log = logging.getLogger(__name__)

NETWORK = option("NAME", f"{', '.join(NETWORKS)}. Default: nano.", "--network", suggest=NETWORKS)
_ACCESS, _LIMITS, _CACHE, _ORIGINAL = "Access", "Limits", "The cache", "As in nano-work-server"

EXAMPLES = """
    powsmith nano serve -l 127.0.0.1:7077
    powsmith nano serve --network banano --allow-origin https://wallet.example
    POWSMITH_NANO_TIMEOUT=2m powsmith nano serve --config server.toml
"""


def serve(
    context: typer.Context,
    network: Annotated[str | None, NETWORK] = None,
    config: Annotated[Path | None, option("FILE", "A TOML file of these options.")] = None,
    quiet: Annotated[
        bool | None, option(None, "Log no line for each request.", "--quiet/--no-quiet", "-q")
    ] = None,
    version: Version = False,
    listen_address: Annotated[
        list[str] | None,
        option(
            "HOST:PORT",
            "Repeatable. Default: 127.0.0.1:7076 and [::1]:7076.",
            "--listen-address",
            "-l",
            subject=_ACCESS,
        ),
    ] = None,
    token_file: Annotated[
        str | None,
        option("FILE", "Require this file's bearer token. Or set POWSMITH_NANO_TOKEN.", subject=_ACCESS),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        option("ORIGIN", "Let web pages from ORIGIN call; * for all. Repeatable.", subject=_ACCESS),
    ] = None,
    device: Devices = None,
    threads: Threads = None,
    max_difficulty: Annotated[
        str | None,
        option(
            "D", "Refuse harder work: send, receive, or hex.", subject=_LIMITS, suggest=["send", "receive"]
        ),
    ] = None,
    max_queue: Annotated[
        int | None, option("N", "Most roots waited for, and most precaching. Default: 4096.", subject=_LIMITS)
    ] = None,
    timeout: Annotated[
        float | None, duration("Longest wait for one work. Default: 10m.", subject=_LIMITS)
    ] = None,
    cache_size: Annotated[int | None, option("N", "Results kept. Default: 50000.", subject=_CACHE)] = None,
    state_dir: Annotated[
        str | None, option("DIR", "Where they are stored. Default: your state folder.", subject=_CACHE)
    ] = None,
    persist: Annotated[
        bool | None, option(None, "Keep work and precaches over a restart. Default: on.", subject=_CACHE)
    ] = None,
    cpu_threads: Annotated[
        int | None,
        option("N", "Short for --device cpu --threads N.", "--cpu-threads", "-c", subject=_ORIGINAL),
    ] = None,
    gpu: Annotated[
        list[str] | None,
        option(
            "PLATFORM:DEVICE[:THREADS]...",
            "Use these OpenCL devices. THREADS is ignored: launches are tuned.",
            "--gpu",
            "-g",
            subject=_ORIGINAL,
        ),
    ] = None,
    gpu_local_work_size: Annotated[
        int | None, option("N", "Ignored: launches are tuned.", subject=_ORIGINAL)
    ] = None,
    shuffle: Annotated[
        bool | None,
        option(
            None, "Ignored: searches run together and end in random order.", "--shuffle", subject=_ORIGINAL
        ),
    ] = None,
) -> None:
    """Serve work over HTTP, in place of nano-work-server.

    Each option may also be a variable, such as POWSMITH_NANO_MAX_QUEUE, or a key of the TOML file, such as
    max-queue. A flag overrides a variable, and a variable the file.
    """
    from powsmith.nano import server
    from powsmith.net import log_to_stderr, parse_address, run_until_stopped

    if context.args and not gpu:  # As in the original, one --gpu may have several values.
        raise ValueError(f"'{printable(context.args[0], 40)}' follows no option: see powsmith nano serve -h")
    flags = {name: value for name, value in context.params.items() if name not in ("config", "version")}
    settings = server.load_settings(flags | {"gpu": [*(gpu or []), *context.args]}, os.environ, config)
    addresses = [parse_address(str(address)) for address in settings.listen_address]
    hardest = (
        None if settings.max_difficulty is None else threshold(settings.max_difficulty, settings.network)
    )
    protocol = server.Protocol(settings.network, hardest)
    access = server.Access(settings.read_token(), settings.allow_origin)
    limits = server.Limits(settings.max_queue, settings.timeout, settings.cache_size)
    state = settings.state_folder()

    log_to_stderr()
    if settings.quiet:
        for module in server.report, server.scheduler:
            module.log.setLevel(logging.WARNING)
    with open_engine(list(settings.device), settings.threads) as engine:
        warming = engine.warming(puzzle.job(bytes(32), threshold("send", settings.network)))
        # A full collection would otherwise walk all of start-up, and stall every caller.
        warming.add_done_callback(lambda _: gc.freeze())
        gc.set_threshold(20_000)  # At the usual 700, it walks the requests in flight over and over.
        signal = run_until_stopped(
            lambda: server.serve(engine, warming, addresses, protocol, access, limits, state)
        )
    log.info("stopped by %s", signal and signal.name)
