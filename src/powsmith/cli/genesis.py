"""`powsmith genesis`."""

import sys
from time import time as now
from typing import Annotated

import typer

from powsmith.cli.options import (
    Devices,
    HeaderHash,
    Json,
    Memory,
    Threads,
    duration,
    open_engine,
    option,
    print_json,
)
from powsmith.cli.progress import watch
from powsmith.errors import PowsmithError
from powsmith.text import hex_bytes, hex_number, unwrapped

app = typer.Typer()

BLOCK = "The block"
_LEAST_LIKELY_REWARD = 100_000  # Satoshis. Less than that was probably meant as coins.


@app.command(
    epilog="""
    powsmith genesis --message "My chain begins" --pubkey PUBKEY --time 1800000000 --bits 1e0377ae
    powsmith genesis -a scrypt --message "So does mine" --pubkey PUBKEY --bits 1e0ffff0 --json
    """
)
def genesis(
    message: Annotated[str, option("TEXT", "The coinbase's text, up to 91 bytes.", subject=BLOCK)],
    pubkey: Annotated[str, option("HEX", "The public key that the coinbase pays.", subject=BLOCK)],
    bits: Annotated[str, option("HEX", "The target in compact form, such as 1d00ffff.", subject=BLOCK)],
    time: Annotated[
        int | None,
        option("N", "Unix time; it moves on if no nonce solves. Default: now.", subject=BLOCK),
    ] = None,
    reward: Annotated[
        int, option("N", "In satoshis. Default: 5000000000, which is 50 coins.", subject=BLOCK)
    ] = 50 * 10**8,
    block_version: Annotated[int, option("N", "The header's version. Default: 1.", subject=BLOCK)] = 1,
    algorithm: HeaderHash = "sha256d",
    timeout: Annotated[float | None, duration("Give up after this long, such as 10m.")] = None,
    as_json: Json = False,
    device: Devices = None,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Find a new chain's genesis block, and print the lines for chainparams.cpp."""
    from powsmith.mining.first_block import COIN, Draft

    key, compact = hex_bytes(unwrapped(pubkey), "--pubkey"), hex_number(bits, "--bits", 32)
    draft = Draft(
        algorithm, message, key, int(now()) if time is None else time, compact, reward, block_version
    )
    if 0 < reward < _LEAST_LIKELY_REWARD:
        print(f"powsmith: --reward counts satoshis; {reward} coins are {reward * COIN}", file=sys.stderr)
    # Not removed: the message of a chain that exists must be taken as it is.
    if not message.isprintable() or message != message.strip():
        print(
            f"powsmith: the message has unseen characters, which change the block: {message!a}",
            file=sys.stderr,
        )
    with open_engine(device, threads, memory) as engine, watch(engine, draft.expected_hashes):
        try:
            found = draft.mine(engine, timeout)
        except TimeoutError:
            raise PowsmithError(f"no genesis block was found in {timeout:g} s") from None
    if as_json:
        print_json(vars(found) | {"header": found.header.hex(), "block": found.block.hex()})
    else:
        print(found.chainparams)
