"""Pools as they are: each rule and quirk of a real one, judged with hashlib."""

import json

import pytest

from powsmith.mining import failover
from powsmith.mining.stratum import session
from powsmith.mining.work import Verdict
from tests.mining.pool import VERSION_RULES, Pool
from tests.mining.running import mining
from tests.support import wait_until

ALL_BITS = 0x1FFFE000


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(failover, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(session, "LISTEN_SECONDS", 0.02)


def shares(pool, count=10):
    wanted = len(pool.accepted) + count
    wait_until(lambda: len(pool.accepted) >= wanted or len(pool.rejected) > 300)


def versions(pool):
    return {share.header[:4] for share in list(pool.accepted)}


def methods(pool):
    return [request["method"] for request in pool.requests]


@pytest.mark.parametrize("version", [0x20000000, 0x30000000, 0x20004000])
@pytest.mark.parametrize(
    ("rule", "ignores_wish"),
    [("bip310", False), ("or", False), ("or", True), ("xor", True)],
    ids=["Miningcore", "DATUM", "ckpool", "public-pool"],
)
def test_no_rolled_share_is_rejected(engine, log, rule, ignores_wish, version):
    pool = Pool(rolling=ALL_BITS, rule=rule, ignores_wish=ignores_wish, version=version)
    with pool, mining(engine, pool.url):
        shares(pool)
        wait_until(lambda: len(versions(pool)) > 1 or pool.rejected)
    assert pool.rejected == []


@pytest.mark.parametrize("ignores_wish", [False, True])
@pytest.mark.parametrize("rule", VERSION_RULES)
def test_every_share_counts_whatever_the_rule(engine, log, rule, ignores_wish):
    pool = Pool(rolling=ALL_BITS, rule=rule, ignores_wish=ignores_wish, version=0x30004000)
    with pool, mining(engine, pool.url) as miner:
        shares(pool)
        rejected = len(pool.rejected)
        pool.drop()
        shares(pool)
    assert len(pool.rejected) == rejected
    assert miner.sources[0].tally.shares[Verdict.REJECTED] == 0


def test_p2pools_yes_is_null(engine, log):
    with Pool(yes=None) as pool, mining(engine, pool.url):
        shares(pool)
    assert len(pool.connected_at) == 1


@pytest.mark.parametrize(
    "method", ["mining.extranonce.subscribe", "mining.configure", "mining.suggest_difficulty"]
)
def test_a_request_that_the_pool_hangs_up_on_is_left_out(engine, log, method):
    with (
        Pool(chokes_on=method, hashes_per_share=2**60) as pool,
        mining(engine, pool.url, suggest_difficulty=1),
    ):
        wait_until(lambda: f"perhaps at {method} after the login" in log.text)
        pool.hashes_per_share = 2**19
        pool.new_job()
        shares(pool)
    assert 1 <= methods(pool).count(method) <= 3


def test_a_pool_that_was_only_restarting_still_gets_version_rolling(engine, log):
    pool = Pool(chokes_on="mining.configure", chokes_left=1, rolling=ALL_BITS)
    with pool, mining(engine, pool.url):
        wait_until(lambda: len(versions(pool)) > 1)
    assert pool.chokes_left == 0


@pytest.mark.parametrize("when", ["early", "late"])
def test_a_suggestion_is_heard_before_or_after_the_login(engine, log, when):
    pool = Pool(hashes_per_share=2**60, hears_suggestion=when)
    with pool, mining(engine, pool.url, suggest_difficulty=2**-13):
        shares(pool)
    assert pool.rejected == []


def test_a_difficulty_that_rises_at_the_login_binds_at_once(engine, log):
    with Pool(hashes_per_share=2**16, raises_at_login=16) as pool, mining(engine, pool.url):
        shares(pool)
    assert pool.rejected == []


def test_a_pool_that_enforces_a_later_rise_at_once_is_found_out(engine, log):
    with Pool(hashes_per_share=2**18) as pool, mining(engine, pool.url) as miner:
        shares(pool)
        pool.raise_difficulty(8)
        wait_until(lambda: miner.sources[0].tally.difficulty == pytest.approx(pool.difficulty))
        pool.call("mining.ping")  # Its answer comes after every share that was sent too low.
        wait_until(lambda: any(request.get("result") == "pong" for request in pool.requests))
        rejected = len(pool.rejected)
        shares(pool)
    assert 0 < rejected == len(pool.rejected)
    assert len(pool.connected_at) == 1


def test_a_reconnect_after_every_share_is_not_followed_for_long(engine, log):
    reconnect = json.dumps({"method": "client.reconnect", "params": []}).encode() + b"\n"
    with Pool(after_share=reconnect) as pool, mining(engine, pool.url):
        wait_until(lambda: "which it sends too often" in log.text)
        shares(pool, 30)
    assert len(pool.connected_at) == 4
