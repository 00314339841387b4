"""The calls that a test network's scripts and test suites make."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from powsmith.engine import shared_engine
from powsmith.mining.first_block import COIN, Draft, Genesis
from powsmith.mining.work import Block
from powsmith.text import hex_bytes

TRIES = 6  # Failures in a row, over about 15 s. A test must fail with the reason rather than hang.


def mine_blocks(
    url: str,
    blocks: int = 1,
    *,
    algorithm: str = "sha256d",
    address: str | None = None,
    script: bytes | str | None = None,
    user: str | None = None,
    password: str | None = None,
    cookie: str | os.PathLike[str] | None = None,
    tls_fingerprint: str | None = None,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> list[Block]:
    """Mine for a node until this many of our blocks are on its main chain, and return those.

    They pay `address`, or the output `script`. Raises ValueError for a bad argument or a payout that does not
    suit the chain, `errors.PowsmithError` for a node that refuses or keeps failing, and TimeoutError.
    """
    from powsmith.mining.miner import Miner
    from powsmith.mining.settings import load

    options = {
        "algo": algorithm,
        "url": url,
        "blocks": blocks,
        "coinbase-addr": address,
        "coinbase-script": script.hex() if isinstance(script, bytes) else script,
        "user": user,
        "pass": password,
        "cookie": cookie and os.fspath(cookie),
        "tls-fingerprint": tls_fingerprint,
    }
    miner = Miner(load(options, {}))
    if miner.goal is None:
        raise ValueError("the number of blocks must be given")
    engine = shared_engine(device, threads)
    # A loop of its own, on a thread of its own, so that a test that is itself async may call this.
    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(miner.mine(engine, TRIES))
        ended = thread.submit(loop.run_until_complete, asyncio.wait([task]))
        try:
            with contextlib.suppress(TimeoutError):
                ended.result(timeout)
        finally:
            loop.call_soon_threadsafe(task.cancel)
    if not task.cancelled():
        task.result()
    if not miner.goal.is_reached:
        raise TimeoutError(f"{miner.shortfall()} after {timeout:g} s")
    return miner.goal.confirmed


def find_genesis(
    message: str,
    pubkey: bytes | str,
    *,
    time: int,
    bits: int,
    algorithm: str = "sha256d",
    reward: int = 50 * COIN,
    version: int = 1,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> Genesis:
    """The genesis block with the lowest nonce. If none of the 2^32 solves, the time moves on by a second.

    `reward` is in satoshis. Raises ValueError for a bad argument, and TimeoutError.
    """
    key = hex_bytes(pubkey, "the public key") if isinstance(pubkey, str) else pubkey
    draft = Draft(algorithm, message, key, time, bits, reward, version)
    return draft.mine(shared_engine(device, threads), timeout)
