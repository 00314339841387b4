"""Shared searches, cancelling, limits and the cache, against the real process."""

import contextlib
import secrets
import time

import pytest

from tests.nano.facts import EASY, IMPOSSIBLE, TRIVIAL, numbered_roots, solves
from tests.nano.serving import read_reply, serving
from tests.support import wait_until

CANCELLED = (200, {"error": "Cancelled"})


@pytest.fixture
def root():
    """One that the shared server has not cached."""
    return secrets.token_hex(32).upper()


def await_no_hashing(server):
    def still():
        before = server.metric("hashes_total")
        time.sleep(0.2)
        return server.metric("hashes_total") == before

    wait_until(still, 20)


def wait_for(server, root, difficulty=IMPOSSIBLE):
    """Return once the server holds the request: it takes connections in order."""
    connection = server.begin("work_generate", hash=root, difficulty=difficulty)
    server.call("status")
    return connection


def test_callers_of_one_root_share_a_search_and_a_cancel_ends_them_all(server, root):
    leaver, *stayers = (wait_for(server, spelt) for spelt in (root, root, root.lower(), f"0x{root}"))
    assert server.status().items() >= {"queue_size": "0", "generating": "1"}.items()
    leaver.close()
    wait_until(lambda: f"{root} {IMPOSSIBLE}: Hung up" in server.log)
    assert server.metric("nano_searches") == 1
    server.call("work_cancel", hash=root.lower())
    assert [read_reply(stayer) for stayer in stayers] == [CANCELLED] * 3


def test_a_cancel_acts_though_its_sender_never_reads_the_reply(server, root):
    for _ in range(20):
        caller = wait_for(server, root)
        server.begin("work_cancel", hash=root).close()
        assert read_reply(caller) == CANCELLED


def test_an_easy_caller_is_not_held_by_a_hard_one_for_the_same_root(server, root):
    hard = wait_for(server, root)
    for difficulty in (TRIVIAL, EASY):
        assert solves(
            root, server.call("work_generate", hash=root, difficulty=difficulty)[1]["work"], difficulty
        )
    assert server.metric("nano_searches") == 1
    server.call("work_cancel", hash=root)
    assert read_reply(hard) == CANCELLED


def test_each_caller_of_one_root_gets_its_own_difficulty(server, root):
    difficulties = [f"{2**64 - 2 ** (64 - bits):016x}" for bits in (22, 14, 20, 18, 22, 16)]
    callers = [server.begin("work_generate", hash=root, difficulty=each) for each in difficulties]
    for caller, difficulty in zip(callers, difficulties, strict=True):
        assert solves(root, read_reply(caller)[1]["work"], difficulty)


def test_easy_work_passes_many_impossible_searches(server, root):
    with contextlib.ExitStack() as callers:
        for other in numbered_roots(100):
            callers.enter_context(server.begin("work_generate", hash=other, difficulty=IMPOSSIBLE))
        server.await_searches(100)
        assert server.status().items() >= {"queue_size": "99", "generating": "1"}.items()
        assert solves(root, server.call("work_generate", hash=root, difficulty=EASY)[1]["work"], EASY)


def test_abandoned_requests_leave_nothing_running(server, root):
    abandoned = 'nano_errors_total{error="Hung up"}'
    before = server.metric(abandoned)
    for other in numbered_roots(1000):
        server.begin("work_generate", hash=other, difficulty=IMPOSSIBLE).close()
    wait_until(lambda: server.metric(abandoned) >= before + 1000)
    server.await_searches(0)
    await_no_hashing(server)
    assert solves(root, server.call("work_generate", hash=root, difficulty=EASY)[1]["work"], EASY)


def test_an_endless_benchmark_blocks_nobody_and_ends_with_its_caller(server):
    with server.begin("benchmark", count=10**15, difficulty=TRIVIAL):
        assert [server.call("status")[0] for _ in range(3)] == [200] * 3
    wait_until(lambda: "benchmark: Hung up" in server.log)


def test_the_cache_answers_only_what_its_work_is_enough_for(server, root):
    _, first = server.call("work_generate", hash=root, difficulty=TRIVIAL)
    assert server.call("work_generate", hash=root, difficulty=first["difficulty"])[1] == first
    harder = f"{int(first['difficulty'], 16) + 1:x}"
    _, second = server.call("work_generate", hash=root, difficulty=harder)
    assert solves(root, second["work"], harder)
    assert server.call("work_generate", hash=root, difficulty=TRIVIAL)[1] == second


def test_precached_work_is_answered_from_the_cache(server, root):
    assert server.call("work_precache", hash=root, difficulty=EASY) == (200, {})
    server.await_searches(0)
    hits = server.metric("nano_cache_hits_total")
    assert solves(root, server.call("work_generate", hash=root, difficulty=EASY)[1]["work"], EASY)
    assert server.metric("nano_cache_hits_total") == hits + 1


def test_a_batch_is_precached_whole_or_not_at_all():
    roots = numbered_roots(41)
    with serving("--max-queue", 40) as server:
        assert server.call("work_precache", hashes=roots, difficulty=EASY)[1]["error"] == "Queue is full"
        assert server.status()["precaching"] == "0"
        assert server.call("work_precache", hashes=roots[:40] * 2, difficulty=EASY) == (200, {})
        server.await_searches(0)
        for root in roots:
            assert solves(root, server.call("work_generate", hash=root, difficulty=EASY)[1]["work"], EASY)
        assert server.status().items() >= {"cache_entries": "41", "cache_hits": "40"}.items()


def test_status_gives_the_rate(server, root):
    with wait_for(server, root):
        wait_until(lambda: int(server.status()["hashes_per_second"]) > 100_000)


def test_a_precache_waits_for_idleness_until_somebody_asks_for_it(server, root):
    with wait_for(server, numbered_roots(1)[0]):
        hashed = server.metric("hashes_total")
        server.call("work_precache", hash=root, difficulty=EASY)
        wait_until(lambda: server.metric("hashes_total") > hashed + 50 * 2**18)
        assert server.metric("nano_searches") == 2
        assert solves(root, server.call("work_generate", hash=root, difficulty=EASY)[1]["work"], EASY)
        assert server.metric("nano_searches") == 1


def test_a_precache_outlives_a_caller_but_not_a_cancel(server, root):
    server.call("work_precache", hash=root, difficulty=IMPOSSIBLE)
    wait_for(server, root).close()
    wait_until(lambda: f"{root} {IMPOSSIBLE}: Hung up" in server.log)
    assert server.metric("nano_searches") == 1
    server.call("work_cancel", hash=root)
    assert server.metric("nano_searches") == 0


def test_the_limits_on_queue_difficulty_and_cache():
    hard = "fffffffffffffff0"
    a, b, c, d, e = numbered_roots(5)
    with serving("--max-queue", 2, "--cache-size", 2, "--max-difficulty", hard) as server:
        status, reply = server.call("work_generate", hash=a, difficulty=IMPOSSIBLE)
        assert (status, reply["error"]) == (200, "Difficulty above config limit or below publish threshold")

        works = [server.call("work_generate", hash=root, difficulty="0")[1] for root in (c, d, c, e, c, d)]
        assert works[0] == works[2] == works[4]
        assert works[1] != works[5]  # It was the least recently used.

        full = (200, {"error": "Queue is full", "hint": "The limit is 2 roots"})
        precaches = [server.call("work_precache", hash=root, difficulty=hard) for root in (c, d, c, e)]
        assert [reply == full for reply in precaches] == [False, False, False, True]
        with wait_for(server, a, hard), wait_for(server, b, hard):
            assert server.call("work_generate", hash=e, difficulty=hard) == full
            assert solves(a, server.call("work_generate", hash=a, difficulty=EASY)[1]["work"], EASY)


def test_the_limit_on_the_wait(root):
    with serving("--timeout", 0.2) as server:
        server.call("work_precache", hash=root, difficulty=IMPOSSIBLE)
        status, reply = server.call("work_generate", hash=root, difficulty=IMPOSSIBLE)
        assert (status, reply["error"]) == (200, "Timed out")
        server.await_searches(0)
        await_no_hashing(server)
        server.await_line(f"warning: precache {root} {IMPOSSIBLE}: given up")


def test_an_ordinary_precache_outlasts_the_limit_on_the_wait():
    with serving("--timeout", 0.05) as server:
        server.call("work_precache", hashes=numbered_roots(200))
        time.sleep(0.2)
        status = server.status()
        assert int(status["precaching"]) + int(status["cache_entries"]) == 200
