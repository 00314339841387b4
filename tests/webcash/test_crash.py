"""SIGKILL. After a restart, the wallet must hold exactly what the server paid."""

import base64
import json
import random
import re
import signal
import sys
import threading
import time

import pytest

from tests.support import wait_until
from tests.webcash import victim
from tests.webcash.server import GATEWAY_TIMEOUT, HANG_UP, Bank, derived, split
from tests.webcash.support import arguments, assert_settled, in_flight, journal, read, webcash

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and fork")

WRITES = ("mining_report", "replace")


def start(server, wallet, *more, **faults):
    log = wallet.parent.with_name("log")
    return victim.start(arguments("mine", server, wallet, "--accept-terms", *more), log, **faults)


def restart(server, wallet):
    """Run the miner, with no faults, until it has caught up with the server."""
    server.heal()
    before = len(server.requests)
    miner = start(server, wallet)
    wait_until(lambda: {"target", "health_check"} <= set(server.requests[before:]) and server.bank.paid)
    wait_until(lambda: "mining_report" in server.requests[before:] or not in_flight(wallet))
    miner.terminate()
    miner.join(60)
    assert miner.exitcode == 143
    if in_flight(wallet):  # A busy machine can outlast the miner's patience.
        assert webcash("check", server, wallet).returncode == 0


def assert_on_disk_first(wallet, endpoint, request):
    """The server hears of no secret that the files do not already account for."""
    contents = read(wallet)

    def reserved(chain, token):
        depths = range(contents["walletdepths"][chain])
        return any(derived(contents["master_secret"], chain, d) == split(token)[0] for d in reversed(depths))

    if endpoint == "mining_report":
        assert request["preimage"] in [entry["preimage"] for entry in journal(wallet)]
        assert reserved("MINING", json.loads(base64.b64decode(request["preimage"]))["webcash"][0])
    else:
        assert request["webcashes"][0] in [entry["keep"] for entry in journal(wallet)]
        assert request["new_webcashes"][0] in contents["unconfirmed"]
        assert reserved("CHANGE", request["new_webcashes"][0])


def test_killed_before_and_after_each_write_to_disk(server, wallet):
    """From the wallet's creation until a coin is complete."""
    states = set()
    for sync in range(1, 100):
        for path in wallet.parent.iterdir():
            path.unlink()
        server.bank = Bank(12)
        miner = start(server, wallet, die_at_sync=sync)
        miner.join(60)
        assert miner.exitcode == -signal.SIGKILL
        coins = read(wallet)["webcash"] if wallet.exists() else []
        first = next((entry for entry in journal(wallet) if entry["depth"] == 0), None)
        unconfirmed = wallet.exists() and read(wallet)["unconfirmed"]
        stage = (
            first,
            server.bank.paid,
            first and "change_depth" in first,
            unconfirmed,
            server.bank.spent,
            coins,
        )
        states.add("".join("x" if part else "-" for part in stage))
        restart(server, wallet)
        assert_settled(server, wallet)
        if coins and not first:
            break
    assert states >= {"------", "x-----", "xx----", "xxx---", "xxxx--", "xxxxx-", "xxx-xx", "-x--xx"}


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("endpoint", WRITES)
def test_killed_before_and_after_each_write_to_the_server(server, wallet, endpoint, committed):
    arrived, killed = threading.Event(), threading.Event()

    def intercept(name, request, commit):
        if name in WRITES:
            assert_on_disk_first(wallet, name, request)
        if name != endpoint:
            return commit()
        if committed:
            commit()
        arrived.set()
        killed.wait(60)
        return HANG_UP

    server.intercept = intercept
    miner = start(server, wallet)
    assert arrived.wait(60)
    miner.kill()
    miner.join()
    killed.set()
    waiting = {entry["preimage"] for entry in journal(wallet)}
    restart(server, wallet)
    assert waiting <= server.bank.preimages
    assert_settled(server, wallet)


def test_killed_100_times_at_random_among_other_faults(server, wallet):
    bank, chance, open_requests = server.bank, random.Random(1), []
    bank.bits = 16

    def intercept(endpoint, request, commit):
        fate = chance.choices(["works", "504", "504 after", "hang up", "slow", "late"], [80, 3, 9, 3, 2, 3])[
            0
        ]
        open_requests.append(request)
        try:
            time.sleep(0.15 if fate == "late" else 0)  # The miner has given up by then, or is dead.
            reply = commit() if fate not in ("504", "hang up") else None
            time.sleep(0.15 if fate == "slow" else 0)
        finally:
            open_requests.remove(request)
        return {"504": GATEWAY_TIMEOUT, "504 after": GATEWAY_TIMEOUT, "hang up": HANG_UP}.get(fate, reply)

    server.intercept, killer, interrupted = intercept, random.Random(2), 0
    for run in range(100):
        writes = sum(map(server.count, WRITES)) + killer.randint(1, 4)
        bank.bits = killer.choice([14, 15]) if run % 10 == 0 else bank.bits
        miner = start(server, wallet, "--timeout", 0.1, disk_failures=0.05, seed=run)
        wait_until(lambda m=miner, n=writes: not m.is_alive() or sum(map(server.count, WRITES)) >= n)
        time.sleep(killer.uniform(0, 0.01))
        miner.kill()
        miner.join()
        assert miner.exitcode == -signal.SIGKILL
        interrupted += bool(in_flight(wallet))
        with server.lock:
            assert bank.recoverable(read(wallet)["master_secret"]) == bank.paid

    wait_until(lambda: not open_requests)
    restart(server, wallet)
    assert_settled(server, wallet)
    log = wallet.parent.with_name("log").read_text()
    assert interrupted > 50
    assert all(fault in log for fault in ("HTTP 504", "no answer in", "No space left"))
    assert not re.search(r"[0-9a-f]{32}|eyJ|secret:|Traceback|spent before", log)
