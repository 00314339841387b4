"""Mining against a pool on loopback."""

import dataclasses
import gc
import itertools

import pytest

from powsmith.errors import PowsmithError
from powsmith.mining import failover
from powsmith.mining.stratum.pool import same_operator
from powsmith.mining.stratum.session import Session
from powsmith.mining.work import Verdict, Work
from tests.mining.certificates import certified
from tests.mining.pool import Pool
from tests.mining.running import mine_to_the_end, mining
from tests.support import wait_until


def more_shares(pool, count=3):
    wanted = len(pool.accepted) + count
    wait_until(lambda: len(pool.accepted) >= wanted or pool.rejected)
    assert pool.rejected == []


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(failover, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(failover, "LONGEST_DELAY", 0.3)


@pytest.mark.parametrize(("algorithm", "hashes"), [("sha256d", 2**19), ("scrypt", 64)])
def test_our_count_is_the_pools(engine, log, monkeypatch, algorithm, hashes):
    monkeypatch.setattr("powsmith.mining.stratum.pool.PARTING_SECONDS", 60)
    with Pool(algorithm, hashes) as pool, mining(engine, pool.url, algo=algorithm) as miner:
        more_shares(pool, 10)
    tally = miner.sources[0].tally
    assert tally.shares[Verdict.ACCEPTED] == len(pool.accepted)
    assert tally.accepted_hashes == pytest.approx(sum(share.hashes for share in pool.accepted))
    assert tally.best_share >= tally.difficulty == pytest.approx(pool.difficulty)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 8, 16])
def test_every_extranonce_size(engine, log, size):
    with Pool(extranonce2_size=size) as pool, mining(engine, pool.url):
        more_shares(pool)
    assert {len(share.params[2]) for share in pool.accepted} == {2 * size}


def test_an_impossible_extranonce_size_is_a_logged_error(engine, log):
    with Pool(extranonce2_size=65000) as pool, mining(engine, pool.url):
        wait_until(lambda: "size must be 0 to 100 bytes, not 65000" in log.text)
        pool.extranonce2_size = 4
        more_shares(pool)


def test_a_huge_coinbase_in_pieces(engine, log):
    with Pool(coinbase_size=65536, piece=1400) as pool, mining(engine, pool.url):
        more_shares(pool)


@pytest.mark.parametrize("rolling", [0xE000, 0x1FFFE000, 0, "error", "silence"])
def test_only_granted_version_bits_change(engine, log, rolling):
    mask = rolling if isinstance(rolling, int) else 0
    with Pool(rolling=rolling) as pool, mining(engine, pool.url):
        more_shares(pool, 20)
        wait_until(lambda: not mask or len({share.header[:4] for share in list(pool.accepted)}) > 1)
    changes = {int.from_bytes(share.header[:4], "little") ^ pool.job.version for share in pool.accepted}
    assert not any(change & ~mask for change in changes)
    assert (len(changes) > 1) == bool(mask)
    assert {len(share.params) for share in pool.accepted} == {6 if mask else 5}


def test_version_rolling_can_be_turned_off(engine, log):
    with Pool(rolling=0xE000) as pool, mining(engine, pool.url, version_rolling=False):
        more_shares(pool)
    assert "mining.configure" not in [request["method"] for request in pool.requests]


def test_each_job_has_its_own_difficulty(engine, log):
    with Pool() as pool, mining(engine, pool.url):
        more_shares(pool)
        for hashes, clean in [(2**17, False), (2**21, False), (2**18, True)]:
            pool.hashes_per_share = hashes
            job = pool.new_job(clean)
            wait_until(lambda job=job: len(pool.shares_of(job)) >= 3)
    assert pool.rejected == []


@pytest.mark.parametrize("size", [0, 1])
def test_a_pool_that_repeats_itself_gets_no_share_twice(engine, log, size):
    with Pool(extranonce1=b"\x01", extranonce2_size=size, rolling=0xE000) as pool, mining(engine, pool.url):
        first = pool.job
        for repeat in [
            lambda: pool.announce(first, clean=True),
            lambda: pool.announce(first, clean=False),
            lambda: pool.announce(dataclasses.replace(first, id="alias"), clean=True),
            pool.new_job,
            lambda: pool.announce(first, clean=True),
            lambda: pool.announce(dataclasses.replace(first, id="later", time=first.time + 1), clean=True),
            pool.drop,
            lambda: None,
        ]:
            more_shares(pool, 5)
            repeat()
    assert pool.rejected == []


def test_an_absurdly_easy_target_does_not_bury_the_miner(engine, log):
    with Pool(hashes_per_share=1, rolling=0x1FFFE000) as pool, mining(engine, pool.url):
        more_shares(pool, 1000)
        job = pool.new_job()
        wait_until(lambda: pool.shares_of(job))
    assert pool.rejected == []


def test_two_hundred_dropped_connections(engine, log):
    with Pool(hashes_per_share=2**16, extranonce1=b"\x01", extranonce2_size=1, drops_left=200) as pool:
        with mining(engine, pool.url):
            wait_until(lambda: pool.drops_left == 0)
            more_shares(pool)
            gc.collect()
            alive = [type(thing) for thing in gc.get_objects() if type(thing) in (Session, Work)]
        assert len(pool.connected_at) == 201
    assert pool.stale == []
    assert len(alive) < 20
    assert log.text.count("trying again in 0.0 s") == 200


def test_failover_from_a_silent_pool_and_return(engine, log, impatient):
    with Pool() as primary, Pool() as backup, mining(engine, primary.url, backup.url, timeout=1.5):
        more_shares(primary)
        primary.mute = True
        more_shares(backup)
        assert "for 1.5 s" in log.text
        primary.mute = False
        more_shares(primary)
        wait_until(lambda: primary.new_job(clean=False) and not backup.connections)
    assert primary.stale == backup.stale == backup.rejected == []


def test_a_pool_that_hangs_up_is_retried_ever_more_slowly(engine, log, impatient):
    with Pool(hangs_up=True) as primary, Pool() as backup, mining(engine, primary.url, backup.url):
        more_shares(backup)
        wait_until(lambda: len(primary.connected_at) >= 5)
    waits = [later - earlier for earlier, later in itertools.pairwise(primary.connected_at[:5])]
    assert all(wait >= 0.75 * 0.02 * 2**number for number, wait in enumerate(waits))


def test_a_wrong_password_stops_start_up_and_is_not_shown(engine, log):
    with (
        Pool(password="right") as pool,
        pytest.raises(PowsmithError, match=r"password: wrong password .\*\*\*.$"),
    ):
        mine_to_the_end(engine, pool.url, **{"pass": 'hunter2 "\\é'})
    assert "hunter2" not in log.text


def test_a_refusal_after_start_up_is_outlasted(engine, log, impatient):
    with Pool() as pool, mining(engine, pool.url):
        more_shares(pool)
        pool.password = "changed"
        pool.drop()
        wait_until(lambda: "refused the user" in log.text)
        pool.password = None
        more_shares(pool)


def test_reconnect_is_followed_on_the_same_host_only(engine, log, impatient):
    with Pool() as pool, Pool() as other, mining(engine, pool.url):
        more_shares(pool)
        pool.call("client.reconnect", "localhost", other.port)
        wait_until(lambda: "ignored client.reconnect to localhost" in log.text)
        more_shares(pool)
        assert other.connected_at == []
        pool.call("client.reconnect", "127.0.0.1", str(other.port), 0)
        more_shares(other)
        other.drop()
        more_shares(pool)


@pytest.mark.parametrize(
    ("host", "other", "same"),
    [
        ("eu.pool.example", "us.pool.example", True),
        ("pool.example", "a.b.pool.example", True),
        ("localhost", "localhost", True),
        ("pool.example", "evilpool.example", False),
        ("pool.example", "pool.example.evil.example", False),
        ("one.co.uk", "two.co.uk", False),
        ("one.duckdns.org", "two.duckdns.org", False),
        ("10.0.0.1", "11.0.0.1", False),
        ("rig", "other", False),
    ],
)
def test_whose_host_it_is(host, other, same):
    assert same_operator(host, other) is same


def test_tls_checks_the_authority_and_the_name(engine, log, monkeypatch):
    authority, context, _ = certified("localhost")
    with authority.cert_pem.tempfile() as path, Pool(tls=context) as pool:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        with mining(engine, pool.url):
            more_shares(pool)
        authority.issue_cert("elsewhere.example").configure_cert(context)
        with pytest.raises(PowsmithError, match="Hostname mismatch"):
            mine_to_the_end(engine, pool.url)


def test_an_unknown_certificate_needs_its_fingerprint(engine, log):
    _, context, fingerprint = certified("elsewhere.example")
    with Pool(tls=context) as pool:
        with pytest.raises(PowsmithError, match=r"not trusted.*--tls-fingerprint"):
            mine_to_the_end(engine, pool.url)
        with pytest.raises(PowsmithError, match=f"{fingerprint.hex()}, not the pinned one"):
            mine_to_the_end(engine, pool.url, tls_fingerprint="00" * 32)
        assert pool.requests == []
        with mining(engine, pool.url, tls_fingerprint=f"sha256 Fingerprint={fingerprint.hex(':').upper()}"):
            more_shares(pool)


def test_tls_never_falls_back_to_plain_tcp(engine, log, impatient):
    with Pool() as pool, mining(engine, pool.url.replace("tcp", "ssl"), timeout=0.3):
        wait_until(lambda: len(pool.connected_at) >= 3)
    assert pool.requests == []
