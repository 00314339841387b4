"""A miner on a thread of this process, so that tests share one warm engine."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future

from powsmith.mining.miner import Miner
from powsmith.mining.settings import load

# BIP 173's example key hash, on Bitcoin's regtest.
ADDRESS = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"
SCRIPT = bytes.fromhex("0014751e76e8199196d454941c45d1b3a323f1433bd6")


@contextlib.contextmanager
def mining(engine, *urls, **flags):
    """Yield the miner, whose `outcome` is a future. A failure that the block ignores is raised after it."""
    miner = Miner(load({"algo": "sha256d", "url": list(urls), "user": "worker"} | flags, {}))
    miner.outcome, started = Future(), Future()

    async def main():
        started.set_result((asyncio.get_running_loop(), asyncio.current_task()))
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await miner.run(engine)
            miner.outcome.set_result(None)
        except Exception as error:
            miner.outcome.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
    thread.start()
    loop, task = started.result()
    try:
        yield miner
    finally:
        with contextlib.suppress(RuntimeError):  # It has ended by itself.
            loop.call_soon_threadsafe(task.cancel)
        thread.join()
        miner.outcome.result()


def mine_to_the_end(engine, *urls, **flags):
    with mining(engine, *urls, **flags) as miner:
        miner.outcome.result(timeout=120)
    return miner
