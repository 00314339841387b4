"""`powsmith mine` as a process, and what it shows to the outside."""

import contextlib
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

from tests.mining import oracle
from tests.mining.nodes import BitcoinNode
from tests.mining.pool import Pool
from tests.mining.running import ADDRESS, mining
from tests.support import POWSMITH, free_port, run, wait_until

ONE_THREAD = ["--device", "cpu", "-t", "1"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@contextlib.contextmanager
def started(url, *flags, **streams):
    command = [*POWSMITH, "mine", "-a", "sha256d", "-o", url, "-u", "me", *ONE_THREAD, *flags]
    with subprocess.Popen(
        command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    ) as miner:
        try:
            yield miner
        finally:
            miner.kill()


@posix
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


@posix
@pytest.mark.parametrize("shares", [1, 1000, 8000])
def test_sigterm_acts_in_a_flood_of_shares_that_nobody_reads(shares):
    with Pool(hashes_per_share=1, rolling=0x1FFFE000) as pool, started(pool.url, "-v", "--json") as miner:
        wait_until(lambda: len(pool.accepted) >= shares)
        miner.terminate()
        assert miner.wait(30) == 143


def test_junk_from_a_pool_makes_little_log():
    with Pool(after_share=b"junk\n" * 1000) as pool, started(pool.url) as miner:
        wait_until(lambda: len(pool.accepted) >= 50)
        start = miner.stderr.read(1001)
        miner.kill()
        assert 1000 < len(start + miner.stderr.read()) < 50_000


def test_json_for_shares():
    with Pool(bits=0x1E07FFFF, hashes_per_share=2**19) as pool, started(pool.url, "--json", "-q") as miner:
        lines = [json.loads(miner.stdout.readline()) for _ in range(60)]
        miner.stdout.close()
        assert (miner.wait(30), miner.stderr.read()) == (1, b"")
    assert [line["header"] for line in lines] == [share.header.hex() for share in pool.accepted[:60]]
    for line in lines:
        digest = oracle.sha256d(bytes.fromhex(line["header"]))
        assert (line["event"], line["verdict"], line["server"]) == ("share", "accepted", pool.url)
        is_block = oracle.number(digest) <= 0x7FFFF << 216
        assert (line.get("height"), line.get("hash")) == (
            (1000, digest[::-1].hex()) if is_block else (None, None)
        )


def test_json_for_blocks_and_the_status_when_they_are_not_mined():
    with BitcoinNode() as node:
        command = [
            "mine",
            "-a",
            "sha256d",
            "-o",
            node.url,
            "--coinbase-addr",
            ADDRESS,
            "--json",
            "-q",
            *ONE_THREAD,
        ]
        done = run(*command, "--blocks", 3)
        node.bits = 0x1700FFFF
        short = run(*command, "--blocks", 2, "--time-limit", 0.3)
    *blocks, summary = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, done.stderr) == (0, "")
    assert [(block["height"], block["hash"]) for block in blocks] == list(enumerate(node.chain))[1:]
    assert (summary["event"], summary["blocks"], summary["rejected"]) == ("summary", 3, 0)
    assert (short.returncode, short.stderr) == (1, "powsmith: only 0 of 2 blocks were mined\n")
    assert json.loads(short.stdout)["blocks"] == 0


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


def test_callers_who_never_finish_keep_nobody_out(watched):
    _, api, metrics = watched
    with contextlib.ExitStack() as stack:
        for port, start in (api, b"{"), (metrics, b"GET /metrics HTTP/1.1\r\nA: "):
            callers = [
                stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(150)
            ]
            callers[-1].sendall(start)
            assert callers[0].recv(1) == b""
        assert ask(api, b"summary").startswith("STATUS=S")
        test_metrics(watched)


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
