"""`powsmith mine` as a process, and what it shows to the outside."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.mining.pool import Pool
from tests.mining.running import mining
from tests.support import POWSMITH, free_port, run, wait_until

ONE_THREAD = ["--device", "cpu", "-t", "1"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_a_true_summary(tmp_path, monkeypatch, stop):
    monkeypatch.setenv("POWSMITH_PASSWORD", "hunter2")
    with Pool(password="hunter2") as pool:
        (tmp_path / "mine.toml").write_text(f'algo = "sha256d"\nurl = "{pool.url}"\nuser = "me"\nduty = 0.5')
        command = [*POWSMITH, "mine", "-c", tmp_path / "mine.toml", *ONE_THREAD]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as miner:
            try:
                wait_until(lambda: pool.accepted)
                pool.call("client.show_message", "[red]hello\x1b[2J\nhunter2")
                job = pool.new_job(clean=False)
                wait_until(lambda: pool.shares_of(job))
                miner.send_signal(stop)
                out, log = miner.communicate(timeout=60)
            finally:
                miner.kill()
    assert (miner.returncode, out) == (128 + stop, "")
    assert r"says: [red]hello\x1b[2J\n***" in log
    assert f"Shares: {len(pool.accepted):,} accepted, 0 rejected" in log
    assert all(re.match(r"\d{4}-\d\d-\d\d ", line) for line in log.splitlines())


def test_the_time_limit_is_a_success_even_with_no_pool():
    with Pool(hangs_up=True) as pool:
        result = run("mine", "-a", "sha256d", "-o", pool.url, "-O", "me:x", "--time-limit", 0.5, *ONE_THREAD)
    assert result.returncode == 0
    assert "Shares: 0 accepted" in result.stderr


def test_exit_statuses():
    usage = run("mine", "-a", "sha256d")
    assert (usage.returncode, usage.stderr) == (2, "powsmith: name a pool or a node with -o URL\n")
    with Pool(password="right") as pool:
        refused = run("mine", "-a", "sha256d", "-o", pool.url, "-u", "me", "-p", "wrong", *ONE_THREAD)
    assert refused.returncode == 1
    assert "refused the user or the password" in refused.stderr.splitlines()[-1]


def ask(port, *pieces):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        for piece in pieces:
            client.sendall(piece)
            time.sleep(0.02)
        reply = client.makefile("rb").read()
    assert reply.endswith(b"\0")
    return reply[:-1].decode()


@pytest.fixture(scope="module")
def watched(engine):
    """A miner that has had its shares accepted and can now find no more, so that its counts stand still."""
    api, metrics = free_port(), free_port()
    with Pool(hangs_up=True) as dead, Pool() as pool:
        urls = dead.url, pool.url.replace("//", "//me,1:hunter2@")
        with mining(engine, *urls, api=api, metrics=f"127.0.0.1:{metrics}") as miner:
            wait_until(lambda: len(pool.accepted) >= 5)
            pool.hashes_per_share = 2**60
            pool.new_job()
            wait_until(lambda: miner.sources[1].tally.difficulty == 2**28)
            wait_until(lambda: json.loads(ask(api, b'{"command":"summary"}'))["SUMMARY"][0]["MHS 5s"])
            yield pool, api, metrics


def test_the_cgminer_api(watched):
    pool, port, _ = watched
    summary = json.loads(ask(port, b'{"command":', b'"summary"}'))
    assert (summary["STATUS"][0]["STATUS"], summary["STATUS"][0]["Code"], summary["id"]) == ("S", 11, 1)
    assert summary["SUMMARY"][0]["Accepted"] == len(pool.accepted)
    assert summary["SUMMARY"][0]["Difficulty Accepted"] == pytest.approx(len(pool.accepted) / 2**13)
    both = json.loads(ask(port, b'{"command": "devs+pools"}\n'))
    (device,), (dead, alive) = both["devs"][0]["DEVS"], both["pools"][0]["POOLS"]
    assert (device["Name"], device["Status"], device["Accepted"]) == ("cpu", "Alive", len(pool.accepted))
    assert (dead["Status"], dead["Stratum Active"]) == ("Dead", False)
    assert (alive["URL"], alive["Stratum Active"], alive["Stratum Difficulty"]) == (pool.url, True, 2**28)
    text = ask(port, b"pools")
    assert text.startswith("STATUS=S,When=")
    assert rf"|POOL=1,URL={pool.url},Status=Alive,Priority=1,User=me\,1," in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("request_", "code"),
    [(b'{"command":"quit"}', 14), (b'{"command":5}', 23), (b"{" * 8192, 23)],
    ids=range(3),
)
def test_the_api_refuses_all_else(watched, request_, code):
    (status,) = json.loads(ask(watched[1], request_))["STATUS"]
    assert (status["STATUS"], status["Code"]) == ("E", code)


def test_metrics(watched):
    pool, _, port = watched
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    families = text_string_to_metric_families(text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["powsmith_shares_total", "accepted"] == len(pool.accepted)
    assert samples["powsmith_server_active", f"2 {pool.url}"] == 1
    assert samples["powsmith_hashes_total", "cpu"] > 0
    assert "hunter2" not in text
