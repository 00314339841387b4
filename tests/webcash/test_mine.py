"""The real command against the loopback server."""

import base64
import contextlib
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import threading
from decimal import Decimal

import filelock
import psutil
import pytest
import trustme

from tests.support import POWSMITH, run, wait_until
from tests.webcash.server import GATEWAY_TIMEOUT, Server
from tests.webcash.support import (
    NEVER,
    Mining,
    arguments,
    assert_settled,
    balance,
    in_flight,
    journal,
    read,
    webcash,
    write_wallet,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stops the miner with SIGTERM")


def hold(server, held):
    """Requests to this endpoint wait until the event is set."""
    release = threading.Event()

    def intercept(endpoint, request, commit):
        if endpoint == held:
            release.wait(120)
        return commit()

    server.intercept = intercept
    return release


def test_it_mines_into_a_new_wallet_and_shows_no_secret(server, wallet):
    server.bank.bits = 20
    with Mining(server, wallet, "--metrics", "0") as miner:
        miner.until(lambda: miner.metrics()["powsmith_webcash_solutions_total credited"] >= 3)
        metrics = miner.metrics()
        miner.stop()
    assert_settled(server, wallet)
    assert not server.rejections
    assert (
        metrics["powsmith_webcash_balance"]
        == 185.546875 * metrics["powsmith_webcash_solutions_total credited"]
    )
    assert metrics["powsmith_webcash_difficulty_bits"] == 20
    assert f"Balance: e{server.bank.paid.normalize():f} " in miner.log
    assert not re.search(r"[0-9a-f]{32}|eyJ|secret:", miner.log + str(metrics))


@pytest.mark.parametrize(("bits", "subsidy"), [(0, "9.765625"), (1, "0")])
def test_any_difficulty_and_no_subsidy(server, wallet, bits, subsidy):
    server.bank.bits, server.bank.subsidy = bits, Decimal(subsidy)
    with Mining(server, wallet) as miner:
        miner.until(lambda: len(server.bank.preimages) > 20)
        miner.stop(signal.SIGINT)
    assert_settled(server, wallet)


def test_a_504_that_hides_a_payment(server, wallet):
    def intercept(endpoint, request, commit):
        reply = commit()
        return (
            GATEWAY_TIMEOUT
            if endpoint in ("mining_report", "replace") and server.count(endpoint) < 3
            else reply
        )

    server.intercept = intercept
    with Mining(server, wallet) as miner:
        miner.until(lambda: len(server.bank.preimages) > 5)
        miner.stop()
    assert "mining_report: HTTP 504; next try in" in miner.log
    assert_settled(server, wallet)


def test_hashing_goes_on_during_a_slow_report_and_pauses_when_the_backlog_is_full(server, wallet):
    server.bank.bits = 20
    release = hold(server, "mining_report")
    with Mining(server, wallet, "--metrics", "0") as miner:
        miner.until(lambda: "hashing is paused: 16 solutions are waiting for the server" in miner.log)
        miner.until(lambda: server.count("mining_report"))
        assert (len(in_flight(wallet)), server.count("mining_report")) == (16, 1)
        assert miner.metrics()["powsmith_webcash_paused"] == 1
        release.set()
        miner.until(lambda: len(server.bank.preimages) > 20)
        miner.stop()
    assert not server.rejections
    assert_settled(server, wallet)


def test_a_stopping_miner_goes_on_reporting(server, wallet):
    release = hold(server, "mining_report")
    with Mining(server, wallet) as miner:
        miner.until(lambda: server.count("mining_report"))
        miner.terminate()
        miner.until(lambda: "stopping: " in miner.log)  # The wallet's path has the bare word.
        release.set()
        assert miner.wait(60) == 143
    assert balance(wallet) > 0


def test_a_second_signal_stops_at_once_and_check_finishes_the_job(server, wallet):
    release = hold(server, "mining_report")
    with Mining(server, wallet) as miner:
        miner.until(lambda: server.count("mining_report") and len(in_flight(wallet)) == 16)
        miner.terminate()
        miner.until(lambda: "stopping" in miner.log)
        miner.terminate()
        assert miner.wait(60) == 143
    assert "solutions left in the journal: 16" in miner.log
    assert re.search(r"solutions waiting +16\n", run("webcash", "info", "--wallet", wallet).stdout)
    release.set()
    assert webcash("check", server, wallet).stdout == "balance: e2968.75\n"
    assert_settled(server, wallet)


@pytest.mark.parametrize(("hours", "shown"), [(3, "3.0 h ahead of"), (-3, "3.0 h behind")])
def test_a_wrong_clock(server, wallet, hours, shown):
    server.bank.skew = hours * 3600
    with Mining(server, wallet) as miner:
        miner.until(lambda: server.bank.paid)
        miner.stop()
    assert f"the server's clock is {shown} this machine's" in miner.log
    assert not server.rejections


def test_it_follows_changes_of_difficulty_and_reward(server, wallet):
    bank = server.bank
    with Mining(server, wallet) as miner:
        for bits, amount, subsidy in [(14, "100", "5"), (6, "100", "5"), (6, "0.00000003", "0.00000001")]:
            with server.lock:
                bank.bits, bank.amount, bank.subsidy = bits, Decimal(amount), Decimal(subsidy)
                before = set(bank.preimages)

            def followed(before=before):
                with server.lock:
                    reports = [json.loads(base64.b64decode(text)) for text in bank.preimages - before]
                return any(report["difficulty"] == bank.bits for report in reports)

            miner.until(followed)
        miner.stop()
    assert len(server.rejections) <= 2
    assert_settled(server, wallet)


def test_it_waits_for_a_server_that_is_down(server, wallet):
    server.intercept = lambda *_: (502, b"<html>")
    with Mining(server, wallet) as miner:
        miner.until(lambda: miner.log.count("target: HTTP 502; next try") >= 2)
        server.heal()
        miner.until(lambda: server.bank.paid)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of a running process's files")
def test_a_full_disk_pauses_it_and_nothing_is_sent_until_there_is_room(server, wallet):
    release = hold(server, "target")
    command = [*POWSMITH, *arguments("mine", server, wallet, "--accept-terms")]
    # Python 3.11 would store a cut-off .pyc, and every later import of that module would fail.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as miner:

        def allow(size):
            psutil.Process(miner.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        try:
            assert any("mining for" in line for line in miner.stderr)
            allow(100)
            release.set()
            assert any("hashing is paused: cannot write" in line for line in miner.stderr)
            assert any("next try" in line for line in miner.stderr)
            assert server.count("mining_report") == 0
            allow(psutil.RLIM_INFINITY)
            assert any("mined e" in line for line in miner.stderr)
        finally:
            miner.kill()
    assert webcash("check", server, wallet).returncode == 0
    assert_settled(server, wallet)


def test_a_wallet_that_vanishes_ends_the_run(server, wallet):
    server.bank.bits = 20
    with Mining(server, wallet) as miner:
        miner.until(lambda: server.bank.paid)
        with filelock.FileLock(wallet.parent / "LOCK"):
            moved = wallet.rename(wallet.with_name("moved"))
        assert miner.wait(60) == 2
    assert miner.log.endswith(f"powsmith: there is no wallet file at {wallet}\n")
    moved.rename(wallet)
    assert webcash("check", server, wallet).returncode == 0
    assert_settled(server, wallet)


def test_tls_is_verified(wallet, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with Server(tls=context) as server:
        with Mining(server, wallet) as miner:
            miner.until(lambda: "certificate verify failed" in miner.log)
        assert not server.requests
        with Mining(
            server, wallet, env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "authority.pem")}
        ) as miner:
            miner.until(lambda: server.bank.paid)


def test_the_terms_are_accepted_explicitly_and_once(server, wallet):
    server.bank.bits = NEVER
    result = webcash("mine", server, wallet, stdin="y\n")
    assert (result.returncode, wallet.exists(), server.requests) == (2, False, [])
    assert "--accept-terms" in result.stderr

    keyboard, terminal = os.openpty()
    command = [*POWSMITH, *arguments("mine", server, wallet, "--time-limit", 0.1)]
    for answer, status in [(b"\n", 2), (b"y\n", 0)]:
        os.write(keyboard, answer)
        result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
        assert (result.returncode, wallet.exists()) == (status, status == 0)
        assert f"Do you accept the terms of service at {server.url}/terms?" in result.stderr
    os.close(keyboard)
    os.close(terminal)
    assert read(wallet)["legalese"] == {"terms": True}
    assert webcash("mine", server, wallet, "--time-limit", 0.1).returncode == 0


@pytest.mark.parametrize(("trouble", "status"), [("damaged", 2), ("read-only", 1), ("locked", 1)])
def test_mining_does_not_start_on_a_wallet_it_cannot_use(server, wallet, trouble, status):
    write_wallet(wallet, webcash=["e1:secret:a" if trouble != "damaged" else "?"])
    wallet.chmod(0o400 if trouble == "read-only" else 0o600)
    before = wallet.read_bytes()
    with filelock.FileLock(wallet.parent / ("LOCK" if trouble == "locked" else "unrelated")):
        result = webcash("mine", server, wallet)
    assert (result.returncode, wallet.read_bytes(), server.requests) == (status, before, [])
    [line] = result.stderr.splitlines()
    assert f"is {trouble}" in line


def test_a_second_miner_is_refused_but_info_works(server, wallet):
    server.bank.bits = NEVER
    with Mining(server, wallet) as miner:
        miner.until(lambda: "difficulty 200 bits" in miner.log)
        result = webcash("mine", server, wallet)
        assert (result.returncode, result.stderr) == (1, f"powsmith: another powsmith is using {wallet}\n")
        assert re.search(r"balance +e0\n", run("webcash", "info", "--wallet", wallet).stdout)
        miner.stop()
    assert (balance(wallet), journal(wallet)) == (0, [])


def test_a_mistyped_master_secret_makes_no_wallet_and_is_not_shown(server, wallet):
    result = webcash("recover", server, wallet, stdin="5e" * 31 + "5")
    assert (result.returncode, wallet.exists()) == (2, False)
    assert "5e5e" not in result.stderr


def test_json_has_a_line_for_each_coin_as_it_comes_and_then_a_summary(server, wallet):
    server.bank.bits = 20
    command = [*POWSMITH, *arguments("mine", server, wallet, "--accept-terms", "--json")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as miner:
        first = json.loads(miner.stdout.readline())
        miner.terminate()
        *others, summary = map(json.loads, miner.stdout)
    assert first == {"event": "credited", "amount": "185.546875", "balance": "185.546875"}
    assert (summary["event"], summary["credited"]) == ("summary", 1 + len(others))
    assert Decimal(summary["earned"]) == Decimal(summary["balance"]) == balance(wallet)


def test_json_ends_with_a_summary_even_if_the_server_never_answers(server, wallet):
    release = hold(server, "health_check")
    write_wallet(wallet, webcash=["e1:secret:a"])
    result = webcash("mine", server, wallet, "--json", "--time-limit", 0.3)
    release.set()
    assert (result.returncode, json.loads(result.stdout)["balance"]) == (0, "1")


def test_a_flood_of_coins_that_nobody_reads_stalls_neither_the_mining_nor_sigterm(server, wallet):
    server.bank.bits = 1
    unread, full = os.pipe()
    os.set_blocking(full, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(full, b"\n")
    os.set_blocking(full, True)
    command = [*POWSMITH, *arguments("mine", server, wallet, "--accept-terms", "--json")]
    with subprocess.Popen(command, stdout=full, stderr=full) as miner:
        try:
            wait_until(lambda: len(server.bank.preimages) >= 30)
            miner.terminate()
            assert miner.wait(60) == 143
        finally:
            miner.kill()
            os.close(unread)
            os.close(full)
    assert webcash("check", server, wallet).returncode == 0
    assert_settled(server, wallet)


def test_it_stops_in_good_order_when_the_reader_of_its_json_goes_away(server, wallet):
    command = [*POWSMITH, *arguments("mine", server, wallet, "--accept-terms", "--json")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as miner:
        miner.stdout.close()
        assert miner.wait(60) == 1
    assert webcash("check", server, wallet).returncode == 0
    assert_settled(server, wallet)


@pytest.mark.parametrize("command", ["mine", "check", "recover", "set-server"])
def test_a_signal_acts_while_the_server_is_silent(server, wallet, command):
    release = hold(server, "health_check")
    before = write_wallet(wallet, webcash=["e1:secret:a"]).read_bytes()
    with subprocess.Popen([*POWSMITH, *arguments(command, server, wallet)]) as process:
        wait_until(lambda: server.requests)
        process.terminate()
        assert (process.wait(60), wallet.read_bytes()) == (143, before)
    release.set()
