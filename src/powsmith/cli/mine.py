"""`powsmith mine`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from powsmith.cli.options import (
    DUTY,
    HEADER_HASHES,
    Devices,
    Memory,
    TempLimit,
    Threads,
    Version,
    duration,
    open_engine,
    option,
)
from powsmith.errors import PowsmithError

app = typer.Typer()

WORK, POOLS, SOLO, OUTPUT = "Where to mine", "Pools", "Solo mining", "Output"
Texts = list[str] | None


@app.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},  # cpuminer's and cgminer's.
    epilog="""
    powsmith mine -a sha256d -o stratum+tcp://pool.example:3333 -u WORKER --duty 50% --time-limit 10m
    powsmith mine -a sha256d -o http://127.0.0.1:18443 --cookie .cookie --coinbase-addr ADDRESS --blocks 101
    powsmith mine -c mine.toml --json -q
    """,
)
def mine(
    context: typer.Context,
    algo: Annotated[
        str | None,
        option(
            "ALGO",
            "sha256d, scrypt[:N] or scrypt-jane[:NFACTOR|COIN].",
            "--algo",
            "-a",
            subject=WORK,
            suggest=HEADER_HASHES,
        ),
    ] = None,
    url: Annotated[
        Texts,
        option(
            "URL",
            "A pool (stratum+tcp://, stratum+ssl://) or a node (http://). Repeat for backups.",
            "--url",
            "-o",
            subject=WORK,
        ),
    ] = None,
    user: Annotated[
        Texts, option("USER", "Once, or once for each URL.", "--user", "-u", subject=WORK)
    ] = None,
    pass_: Annotated[
        Texts, option("PASS", "Likewise. Or set POWSMITH_PASSWORD.", "--pass", "-p", subject=WORK)
    ] = None,
    userpass: Annotated[Texts, option("USER:PASS", "Both at once.", "--userpass", "-O", subject=WORK)] = None,
    tls_fingerprint: Annotated[
        Texts, option("SHA256", "Trust this certificate, and no other.", subject=WORK)
    ] = None,
    timeout: Annotated[
        float | None, duration("Give up on a server that is silent this long. Default: 2m.", subject=WORK)
    ] = None,
    time_limit: Annotated[
        float | None, duration("Stop after this long, such as 90s or 10m.", subject=WORK)
    ] = None,
    suggest_difficulty: Annotated[
        float | None, option("D", "Ask the pool for this difficulty.", subject=POOLS)
    ] = None,
    version_rolling: Annotated[
        bool | None, option(None, "Vary the version, which makes sha256d faster. Default: on.", subject=POOLS)
    ] = None,
    cookie: Annotated[
        Texts, option("FILE", "A node's .cookie, in place of a password.", subject=SOLO)
    ] = None,
    coinbase_addr: Annotated[str | None, option("ADDRESS", "Whom blocks pay.", subject=SOLO)] = None,
    coinbase_script: Annotated[
        str | None,
        option("HEX", "Or the output's script, for a chain with addresses of its own.", subject=SOLO),
    ] = None,
    coinbase_sig: Annotated[str | None, option("TEXT", "A note to put in each block.", subject=SOLO)] = None,
    blocks: Annotated[
        int | None,
        option("N", "Stop when N of our blocks are on the main chain; exit 1 if they are not.", subject=SOLO),
    ] = None,
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
    duty: Annotated[float | None, DUTY] = None,
    temp_limit: TempLimit = None,
    json: Annotated[
        bool | None,
        option(None, "Print an object for each share or block, then a summary.", "--json", subject=OUTPUT),
    ] = None,
    quiet: Annotated[
        bool | None, option(None, "Log only warnings, and show no view.", "--quiet", "-q", subject=OUTPUT)
    ] = None,
    verbose: Annotated[
        bool | None, option(None, "Log every share.", "--verbose", "-v", subject=OUTPUT)
    ] = None,
    metrics: Annotated[str | None, option("[HOST:]PORT", "Serve Prometheus metrics.", subject=OUTPUT)] = None,
    api: Annotated[
        str | None, option("[HOST:]PORT", "Serve cgminer's read-only API, usually on 4028.", subject=OUTPUT)
    ] = None,
    config: Annotated[
        Path | None,
        option("FILE", "These options in TOML, or cpuminer's or cgminer's JSON file.", "--config", "-c"),
    ] = None,
    version: Version = False,
) -> None:
    """Mine for a pool, or solo for your own node."""
    from powsmith.mining.miner import Miner
    from powsmith.mining.settings import load
    from powsmith.net import log_to_stderr, run_until_stopped
    from powsmith.net.output import JsonLines

    log_to_stderr()
    flags = {name: value for name, value in context.params.items() if name not in ("config", "version")}
    settings = load(flags, os.environ, config, context.args)
    miner = Miner(settings)
    log_to_stderr(logging.DEBUG if settings.verbose else logging.WARNING if settings.quiet else logging.INFO)
    results = JsonLines() if settings.json else None
    with open_engine(list(settings.device), settings.threads, settings.memory) as engine:
        signal = run_until_stopped(lambda: miner.run(engine, results), settings.time_limit, results)
    if signal is not None:
        raise typer.Exit(128 + signal)
    if miner.goal and not miner.goal.is_reached:
        raise PowsmithError(miner.shortfall())
