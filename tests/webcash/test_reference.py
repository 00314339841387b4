"""The reference client, from PyPI, on our files; and our commands on its."""

import json
import os
import subprocess
import sys
import threading
from decimal import Decimal

import pytest

from tests.support import run, wait_until
from tests.webcash.server import GATEWAY_TIMEOUT, derived, sha256, split
from tests.webcash.support import (
    NEVER,
    Mining,
    assert_settled,
    balance,
    in_flight,
    mine,
    read,
    webcash,
    write_wallet,
)

# The client has the public server built in. Its endpoints are replaced before the module that copies them
# is imported, and it may connect to nothing else.
CLIENT = """
import sys
from webcash import webcashbase

site = sys.argv.pop(1)
for name in ("health_check", "mining_report", "replace", "target"):
    setattr(webcashbase, f"WEBCASH_ENDPOINT_{name.upper()}", f"{site}/api/v1/{name}")

def only_loopback(event, arguments):
    assert event != "socket.getaddrinfo" or arguments[0] == "127.0.0.1"

sys.addaudithook(only_loopback)
from webcash import walletclient
assert walletclient.WEBCASH_ENDPOINT_REPLACE.startswith(site)
assert walletclient.WEBCASH_ENDPOINT_HEALTH_CHECK.startswith(site)
walletclient.main()
"""


def reference(server, wallet, *arguments, stdin=""):
    command = [sys.executable, "-c", CLIENT, server.url, *map(str, arguments)]
    environment = os.environ | {"no_proxy": "127.0.0.1"}
    return subprocess.check_output(command, cwd=wallet.parent, input=stdin, text=True, env=environment)


def test_the_reference_counts_spends_and_recovers_what_was_mined(server, wallet, tmp_path):
    mine(server, wallet, 45)
    assert_settled(server, wallet)
    paid = server.bank.paid
    assert f"(if secure): e{paid.normalize():f}\n" in reference(server, wallet, "info")
    assert "Invalid" not in reference(server, wallet, "check")

    payment = reference(server, wallet, "pay", "400.5").split()[-1]
    assert server.bank.unspent[sha256(split(payment)[0])] == Decimal("400.5")
    left = paid - Decimal("400.5")
    assert Decimal(json.loads(run("webcash", "info", "--json", "--wallet", wallet).stdout)["balance"]) == left

    master = read(wallet)["master_secret"]
    for folder in ("theirs", "ours"):
        (tmp_path / folder).mkdir()
    theirs = write_wallet(tmp_path / "theirs" / wallet.name, master_secret=master)
    reference(server, theirs, "recover")
    ours = tmp_path / "ours" / wallet.name
    result = webcash("recover", server, ours, stdin=f"\ufeff 0x{master.upper()}\r\n".encode())
    assert result.stdout.decode().splitlines()[-1] == f"balance: e{left.normalize():f}"
    assert sorted(read(theirs)["webcash"]) == sorted(read(ours)["webcash"]) == sorted(read(wallet)["webcash"])


def test_the_reference_spends_from_its_own_wallet_while_it_is_being_mined_into(server, wallet):
    server.bank.bits = 22
    server.bank.unspent[sha256("gift")] = Decimal(1000)
    reference(server, wallet, "insert", "e1000:secret:gift", "a memo", stdin="y\n")
    with Mining(server, wallet) as miner:
        for _ in range(4):
            mined = len(server.bank.preimages)
            miner.until(lambda mined=mined: len(server.bank.preimages) > mined)
            assert "Make this payment" in reference(server, wallet, "pay", 100)
        server.bank.bits = NEVER
        miner.stop()
    assert webcash("check", server, wallet).stdout.startswith("balance: ")
    assert balance(wallet) == 600 + server.bank.paid == server.bank.recoverable(read(wallet)["master_secret"])
    assert [entry["type"] for entry in read(wallet)["log"]] == ["insert"] + ["change", "payment"] * 4


def test_the_reference_keeps_the_record_of_the_server(server, stranger, wallet):
    mine(server, wallet, 3)
    server.bank.unspent[sha256("gift")] = Decimal(1)
    for command in (["insert", "e1:secret:gift"], ["pay", 1], ["merge"], ["check"], ["recover"]):
        reference(server, wallet, *command)
    assert (read(wallet)["powsmith_server"], len(read(wallet)["log"]) >= 4) == (server.url, True)
    assert (webcash("check", stranger, wallet).returncode, stranger.requests) == (2, [])


def test_a_payment_whose_answer_was_lost_stays_the_payees_and_its_change_comes_back(server, wallet):
    mine(server, wallet, 1)
    server.intercept = lambda endpoint, request, commit: commit() and GATEWAY_TIMEOUT
    with pytest.raises(subprocess.CalledProcessError):
        reference(server, wallet, "pay", 100)
    server.heal()
    assert webcash("check", server, wallet).returncode == 0
    assert balance(wallet) == server.bank.paid - 100
    assert f"e100:secret:{derived(read(wallet)['master_secret'], 'PAY', 0)}" in read(wallet)["unconfirmed"]


def test_a_wallet_from_before_2022(server, stranger, wallet):
    server.bank.unspent[sha256("old")] = Decimal(500)
    old = {"version": "1.0", "legalese": {"terms": True}, "log": [], "webcash": ["e500:secret:old"]}
    wallet.write_text(json.dumps(old))
    assert json.loads(run("webcash", "info", "--json", "--wallet", wallet).stdout)["balance"] == "500"
    assert (webcash("check", stranger, wallet).returncode, read(wallet)) == (2, old)

    assert "now has a master secret" in webcash("check", server, wallet).stderr
    master = read(wallet)["master_secret"]
    mine(server, wallet, 2)
    assert "Make this payment" in reference(server, wallet, "pay", 600)
    assert (balance(wallet), read(wallet)["master_secret"]) == (server.bank.paid - 100, master)


@pytest.mark.parametrize("running", [True, False])
def test_the_reference_turns_a_link_into_a_file(server, wallet, tmp_path, running):
    (tmp_path / "safe").mkdir()
    target = tmp_path / "safe" / "coins"
    wallet.symlink_to(target)
    server.bank.bits = 20

    def intercept(endpoint, request, commit):
        return GATEWAY_TIMEOUT if endpoint == "mining_report" and server.bank.paid else commit()

    server.intercept = intercept
    with Mining(server, wallet) as miner:
        miner.until(lambda: wallet.exists() and balance(wallet) and len(in_flight(target)) == 16)
        if not running:
            miner.kill()
            miner.wait()
        waiting = {entry["preimage"] for entry in in_flight(target)}
        reference(server, wallet, "pay", 100)
        assert not wallet.is_symlink()
        server.heal()
        if running:
            assert "another powsmith" in webcash("check", server, wallet).stderr
            miner.until(lambda: waiting <= server.bank.preimages)
            miner.stop()
            assert f"the wallet is now {wallet}" in miner.log
        else:
            assert webcash("check", server, wallet).returncode == 0
    assert waiting <= server.bank.preimages
    assert (balance(wallet), in_flight(wallet)) == (server.bank.paid - 100, [])


def test_a_merge_that_overwrites_the_miners_coins_loses_none(server, wallet):
    mine(server, wallet, 2)
    reports, before = threading.Semaphore(0), server.count("mining_report")

    def intercept(endpoint, request, commit):
        if endpoint == "mining_report":
            reports.acquire(timeout=60)
        reply = commit()
        if endpoint == "replace" and len(request["webcashes"]) > 1:  # The merge waits with what it has read.
            reports.release(3)
            wait_until(lambda: server.count("mining_report") == before + 4)
        return reply

    server.intercept = intercept
    with Mining(server, wallet) as miner:
        miner.until(lambda: server.count("mining_report") > before)
        reference(server, wallet, "merge", "--group", 1000)
        server.heal()
        reports.release()
        miner.until(lambda: "overwritten by an older copy" in miner.log)
        miner.stop()
    assert webcash("check", server, wallet).returncode == 0
    assert balance(wallet) == server.bank.paid
