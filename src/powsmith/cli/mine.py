"""`powsmith mine`."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from powsmith.cli.options import Devices, Memory, Threads, open_engine

app = typer.Typer()


def _option(metavar: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, show_default=False)


@app.command()
def mine(
    context: typer.Context,
    algo: Annotated[
        str | None, _option("ALGO", "sha256d, scrypt[:N] or scrypt-jane[:NFACTOR|COIN].", "--algo", "-a")
    ] = None,
    url: Annotated[
        list[str] | None,
        _option(
            "URL",
            "A pool (stratum+tcp://, stratum+ssl://) or a node (http://). Repeat for backups.",
            "--url",
            "-o",
        ),
    ] = None,
    user: Annotated[list[str] | None, _option("USER", "Once, or once for each URL.", "--user", "-u")] = None,
    pass_: Annotated[
        list[str] | None,
        _option("PASS", "Likewise. Or set POWSMITH_PASSWORD.", "--pass", "-p"),
    ] = None,
    userpass: Annotated[list[str] | None, _option("USER:PASS", "Both at once.", "--userpass", "-O")] = None,
    cookie: Annotated[list[str] | None, _option("FILE", "A node's .cookie, in place of a password.")] = None,
    tls_fingerprint: Annotated[
        list[str] | None, _option("SHA256", "Trust this certificate, and no other.")
    ] = None,
    coinbase_addr: Annotated[str | None, _option("ADDRESS", "Whom solo blocks pay.")] = None,
    blocks: Annotated[int | None, _option("N", "Stop when N of our blocks are on the main chain.")] = None,
    time_limit: Annotated[float | None, _option("SECONDS", "Stop after this long.")] = None,
    timeout: Annotated[
        float | None, _option("SECONDS", "Give up on a server that is silent this long. Default: 120.")
    ] = None,
    suggest_difficulty: Annotated[float | None, _option("D", "Ask the pool for this difficulty.")] = None,
    version_rolling: Annotated[
        bool | None,
        typer.Option(help="Vary the version, which makes sha256d faster. Default: on.", show_default=False),
    ] = None,
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
    duty: Annotated[float | None, _option("SHARE", "Work only this share of the time, such as 0.5.")] = None,
    temp_limit: Annotated[float | None, _option("CELSIUS", "Pause a GPU at this temperature.")] = None,
    metrics: Annotated[str | None, _option("[HOST:]PORT", "Serve Prometheus metrics.")] = None,
    api: Annotated[
        str | None, _option("[HOST:]PORT", "Serve cgminer's read-only API, usually on 4028.")
    ] = None,
    verbose: Annotated[bool | None, typer.Option("--verbose", "-v", help="Log every share.")] = None,
    config: Annotated[Path | None, _option("FILE", "A TOML file of these options.", "--config", "-c")] = None,
) -> None:
    """Mine for a pool, or solo for your own node."""
    from powsmith.mining.miner import Miner
    from powsmith.mining.settings import load
    from powsmith.net import log_to_stderr, run_until_stopped

    flags = {
        name.rstrip("_"): list(value) or None if isinstance(value, list | tuple) else value
        for name, value in context.params.items()
        if name != "config"
    }
    settings = load(flags, os.environ, config)
    miner = Miner(settings)
    log_to_stderr(logging.DEBUG if settings.verbose else logging.INFO)
    with open_engine(list(settings.device), settings.threads, settings.memory) as engine:
        signal = run_until_stopped(lambda: miner.run(engine), settings.time_limit)
    if signal is not None:
        raise typer.Exit(128 + signal)
