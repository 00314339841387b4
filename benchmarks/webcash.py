"""Webcash mining against a loopback server that keeps up, and a wallet of 10,000 coins."""

import math
import tempfile
import time
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from benchmarks import Figure
from benchmarks._timing import one_thread, plain_rate
from tests import support
from tests.webcash.server import Server, derived, sha256
from tests.webcash.support import MASTER, Mining, balance, webcash, write_wallet

COINS = 10_000
SECONDS = 4
COINS_A_SECOND = 2  # The public server takes one report in about six seconds.


def run(device: str) -> Iterator[Figure]:
    bare = plain_rate("webcash", device)
    yield Figure("webcash bench", bare, "H/s")
    bits = round(math.log2(bare / COINS_A_SECOND))
    for coins in COINS, 0:
        with tempfile.TemporaryDirectory() as folder, Server(bits) as server:
            wallet = _wallet(Path(folder), server, coins)
            rate, mined = _mine(server, wallet, device)
            name = f"webcash mine, wallet of {coins:,} coins"
            yield Figure(name, rate, "H/s", f"{mined} coins at {bits} bits in {SECONDS} s")
            yield Figure(f"{name}, share of bench", 100 * rate / bare, "%", slower=bare / rate)
            if coins:
                yield from _upkeep(server, wallet)


def _wallet(folder: Path, server: Server, coins: int) -> Path:
    """As if that many coins had been mined."""
    secrets = [derived(MASTER, "CHANGE", depth) for depth in range(coins)]
    server.bank.unspent = {sha256(secret): Decimal("185.546875") for secret in secrets}
    server.bank.spent = {sha256(derived(MASTER, "MINING", depth)) for depth in range(coins)}
    server.bank.paid = sum(server.bank.unspent.values())
    (folder / "wallet").mkdir()
    tokens = [f"e185.546875:secret:{secret}" for secret in secrets]
    return write_wallet(
        folder / "wallet" / "w", webcash=tokens, walletdepths={"MINING": coins, "CHANGE": coins}
    )


def _mine(server: Server, wallet: Path, device: str) -> tuple[float, int]:
    with Mining(server, wallet, *one_thread(device), "--metrics", 0) as miner:

        def progress() -> tuple[float, int, float]:
            metrics = miner.metrics()
            hashes = sum(value for name, value in metrics.items() if name.startswith("powsmith_hashes_total"))
            return hashes, len(server.bank.preimages), time.perf_counter()

        miner.until(lambda: server.bank.preimages)
        start = progress()
        time.sleep(SECONDS)
        hashes, coins, seconds = (after - before for before, after in zip(start, progress(), strict=True))
        miner.stop()
    assert balance(wallet) == server.bank.paid
    return hashes / seconds, int(coins)


def _upkeep(server: Server, wallet: Path) -> Iterator[Figure]:
    restored = wallet.with_name("restored")
    commands = {
        "info": lambda: support.run("webcash", "info", "--wallet", wallet),
        "check": lambda: webcash("check", server, wallet),
        "recover": lambda: webcash("recover", server, restored, stdin=MASTER),
    }
    for name, command in commands.items():
        start = time.perf_counter()
        command().check_returncode()
        yield Figure(f"webcash {name}, {COINS:,} coins", time.perf_counter() - start, "s", "whole process")
    assert balance(restored) == balance(wallet) == server.bank.paid
