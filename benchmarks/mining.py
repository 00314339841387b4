"""`powsmith mine` against servers on loopback. On the CPU it uses one thread, which leaves them a core.

The part `yacoin` measures whole batches, which takes too long for the suite.
"""

import contextlib
import itertools
import json
import math
import statistics
import subprocess
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Iterator

import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import Figure
from benchmarks._timing import one_thread, plain_rate, rate
from powsmith.api import shared_engine
from powsmith.mining.solo.address import Payout
from powsmith.mining.solo.template import Blocks, Reward, Template
from powsmith.puzzles.algorithms import sample
from tests.mining.nodes import BitcoinNode, YacoinNode, filler_transactions
from tests.mining.pool import Pool
from tests.mining.running import ADDRESS, SCRIPT
from tests.support import POWSMITH, free_port, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def _miner(algorithm, url, device, *flags):
    """Yield the process, and a function that reads how many hashes it says that it has done."""
    port = free_port()

    def hashes():
        text = _DIRECT.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        (family,) = (f for f in text_string_to_metric_families(text) if f.name == "powsmith_hashes")
        return sum(sample.value for sample in family.samples)

    command = ["mine", "-a", algorithm, "-o", url, "-u", "bench", "--metrics", str(port)]
    command += [*one_thread(device), *flags]
    with tempfile.TemporaryFile() as log, subprocess.Popen([*POWSMITH, *command], stderr=log) as process:
        try:
            yield process, hashes
        except Exception as error:
            log.seek(0)
            error.add_note(f"The miner's log ends: {log.read()[-1000:].decode(errors='replace')}")
            raise
        finally:
            process.kill()


def _rates(name, pool, process, hashes, device, seconds):
    """The miner and `bench`'s own measurement take turns, since a shared machine's speed drifts."""
    wait_until(lambda: pool.accepted)
    miner, job, plain, pooled = psutil.Process(process.pid), sample(name), [], []
    first, shares = hashes(), len(pool.accepted)
    with shared_engine(device, 1):
        for _ in range(seconds):
            miner.suspend()
            plain.append(rate(device, job, 0.5))
            miner.resume()
            time.sleep(0.3)  # The pause looked like a slow launch, so its launches must grow again.
            before, start = hashes(), time.monotonic()
            pool.new_job()
            time.sleep(1)
            pooled.append((hashes() - before) / (time.monotonic() - start))
    done, accepted = hashes() - first, pool.accepted[shares:]
    share = statistics.median(ours / bare for ours, bare in zip(pooled, plain, strict=True))
    yield Figure(f"{name}: plain rate", statistics.median(plain), "H/s", "as powsmith bench")
    yield Figure(f"{name}: pool rate", statistics.median(pooled), "H/s", "a new clean job every second")
    yield Figure(f"{name}: pool rate / plain rate", 100 * share, "%", f"median of {seconds} pairs")
    chance = f"{len(accepted)} shares, so chance alone gives +/-{100 / len(accepted) ** 0.5:.1f}%"
    counts = f"{len(pool.stale)} stale, {len(pool.rejected)} rejected"
    implied = sum(share.hashes for share in accepted)
    yield Figure(f"{name}: rate by shares / rate shown", 100 * implied / done, "%", f"{chance}; {counts}")


def _latency(pool):
    waits = []
    for _ in range(25):
        start, job = time.monotonic(), pool.new_job()
        waits.append(wait_until(lambda job=job: pool.shares_of(job))[0].time - start)
        time.sleep(0.013)  # Out of step with the device's launches.
    note = f"median; worst {1000 * max(waits):.0f}; a share takes 2 ms of hashing"
    yield Figure("new job to its first share", 1000 * statistics.median(waits), "ms", note)


def _drops(pool, process):
    def drop(count):
        pool.drops_left = count
        wait_until(lambda: pool.drops_left == 0)
        shares = len(pool.accepted)
        wait_until(lambda: len(pool.accepted) > shares)
        return psutil.Process(process.pid).memory_info().rss

    before, start = drop(20), time.monotonic()
    growth = drop(200) - before
    duplicates = sum(reason == "Duplicate share" for reason, _ in pool.rejected)
    yield Figure(
        "dropped connection to the next share", 1000 * (time.monotonic() - start) / 200, "ms", "mean"
    )
    yield Figure("200 dropped connections: memory growth", growth / 2**20, "MiB", f"of {before / 2**20:.0f}")
    yield Figure("200 dropped connections: duplicate shares", duplicates, "shares", "the same job each time")


def _template(device):
    with BitcoinNode() as node:
        node.transactions = filler_transactions(4000, 500)
        reply = json.dumps(node.call("getblocktemplate", [{}])).encode()
        seconds = min(
            timeit.repeat(
                lambda: Blocks(msgspec.json.decode(reply, type=Template), Reward(Payout(SCRIPT))).header(0),
                number=1,
            )
        )
        yield Figure("4,000-transaction template to a header", 1000 * seconds, "ms", "a 2 MB block")
        with _miner("sha256d", node.url, device, "--coinbase-addr", ADDRESS):
            times = [wait_until(lambda n=n: len(node.blocks) > n and time.monotonic()) for n in range(6)]
    cycle = statistics.median(later - earlier for earlier, later in itertools.pairwise(times))
    yield Figure("4,000-transaction block, tip to tip", 1000 * cycle, "ms", "with the Python node's own time")


def run(device: str) -> Iterator[Figure]:
    plain = plain_rate("sha256d+roll", device)
    with (
        Pool("sha256d", plain / 100, extranonce1=b"\x01", rolling=0x1FFFE000) as pool,
        _miner("sha256d", pool.url, device) as (process, hashes),
    ):
        yield from _rates("sha256d+roll", pool, process, hashes, device, 11)
        pool.hashes_per_share = plain / 500
        yield from _latency(pool)
        yield from _drops(pool, process)
    plain = plain_rate("scrypt", device)
    with Pool("scrypt", plain / 50) as pool, _miner("scrypt", pool.url, device) as (process, hashes):
        yield from _rates("scrypt", pool, process, hashes, device, 11)
    yield from _template(device)


def yacoin(device: str) -> Iterator[Figure]:
    """A block voids the batch under way. With x blocks to a batch, at random, x / (e^x - 1) is kept."""
    with (
        YacoinNode(None, nfactor=21, bits=0x1700FFFF) as node,
        _miner("scrypt-jane", node.url, device) as (_, hashes),
    ):
        wait_until(lambda: node.saved)
        ends = [(0.0, 0.0)]
        while len(ends) < 4:
            time.sleep(0.1)
            if (done := hashes()) != ends[-1][1]:
                ends.append((time.monotonic(), done))
    (start, first), (end, last) = ends[1], ends[3]
    mined, batch = (last - first) / (end - start), (end - start) / 2
    kept = batch / 60 / math.expm1(batch / 60)
    yield Figure(
        "N-factor 21 by getwork", mined, "H/s", f"batches of {(last - first) / 2:.0f} in {batch:.1f} s"
    )
    yield Figure(
        "N-factor 21: work voided by a block a minute", 100 * (1 - kept), "%", "from the batch's length"
    )
