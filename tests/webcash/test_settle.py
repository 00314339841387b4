"""The settler against the loopback server, with solutions found by `hashlib`."""

import asyncio
import base64
import contextlib
import itertools
import json
import logging
import os
import random
import time
from decimal import Decimal

import pytest
from msgspec.structs import replace

from powsmith.errors import PowsmithError
from powsmith.webcash import client, upkeep
from powsmith.webcash.journal import Entry, Journal
from powsmith.webcash.protocol import Unclear
from powsmith.webcash.settle import Settler
from powsmith.webcash.wallet import Wallet
from tests.webcash.server import GATEWAY_TIMEOUT, HANG_UP, Bank, derived, sha256
from tests.webcash.support import MASTER, assert_settled, balance, in_flight, journal, read, write_wallet

KEEP = Decimal("185.546875")
REFUSAL = 400, b'{"error": "no"}'


@pytest.fixture(autouse=True)
def hurry(monkeypatch, server, wallet):
    monkeypatch.setattr(client, "back_off", lambda failures, first, longest: 0)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    server.bank.bits = 2
    write_wallet(wallet)


def solution(depth, age=0, bits=2):
    keep, subsidy = (
        f"e{KEEP}:secret:{derived(MASTER, 'MINING', depth)}",
        f"e9.765625:secret:{os.urandom(32).hex()}",
    )
    stamp = int(time.time() - age)
    fields = {"webcash": [keep, subsidy], "subsidy": [subsidy], "difficulty": bits, "timestamp": stamp}
    texts = (base64.b64encode(json.dumps(fields | {"nonce": n}).encode()).decode() for n in itertools.count())
    return Entry(
        depth, keep, "9.765625", bits, stamp, next(t for t in texts if int(sha256(t), 16) >> 256 - bits == 0)
    )


@contextlib.asynccontextmanager
async def settling(server, path):
    wallet, connection = Wallet(path), client.Server(server.url, 60)
    with Journal(wallet).owned() as entries:
        async with connection.connected():
            yield Settler(wallet, entries, connection)


def settle(server, wallet, *entries, tries=50):
    """One run of the program: resume the journal, add these solutions, and finish."""

    async def main():
        async with settling(server, wallet) as settler:
            for entry in entries:
                settler.add(entry)
            settler.finish()
            await settler.run(tries)
            return settler

    return asyncio.run(main())


def interrupt(server, wallet, endpoint, committed):
    """Leave the files as a crash during this request would. Return the request."""
    seen = []

    def intercept(name, request, commit):
        if name != endpoint:
            return commit()
        seen.append(request)
        if committed:
            commit()
        return HANG_UP

    server.intercept = intercept
    with pytest.raises(Unclear):
        settle(server, wallet, solution(0), tries=1)
    server.heal()
    return seen[0]


def reconcile(server, wallet, gap=None):
    async def main():
        async with settling(server, wallet) as settler:
            return await upkeep.reconcile(settler.wallet, settler.journal, settler.server, gap)

    return asyncio.run(main())


def spend(server, secret, amount=KEEP, to="elsewhere"):
    tokens = {"webcashes": [f"e{amount}:secret:{secret}"], "new_webcashes": [f"e{amount}:secret:{to}"]}
    assert server.commit("replace", tokens | {"legalese": {"terms": True}})[0] == 200


def test_a_coin_takes_one_report_and_one_replace(server, wallet):
    settle(server, wallet, solution(0), solution(1))
    assert (server.count("mining_report"), server.count("replace"), server.rejections) == (2, 2, [])
    assert read(wallet)["webcash"] == [f"e{KEEP}:secret:{derived(MASTER, 'CHANGE', n)}" for n in (0, 1)]
    assert read(wallet)["walletdepths"] == {"RECEIVE": 0, "PAY": 0, "CHANGE": 2, "MINING": 2}
    assert (read(wallet)["unconfirmed"], journal(wallet)) == ([], [])
    assert_settled(server, wallet)


FATES = ["works", "dropped", "refused", "hidden", "overtaken by 1", "overtaken by 2", "overtaken by 3"]


@pytest.mark.parametrize("first", FATES)
def test_every_fate_of_the_first_three_writes_to_the_server(server, wallet, first):
    """An overtaken request gets a 504, and takes effect only after so many later requests."""
    for fates in itertools.product([first], FATES, FATES):
        plan, delayed = list(fates), []

        def intercept(endpoint, request, commit, plan=plan, delayed=delayed):
            for item in list(delayed):
                if len(server.requests) > item[0]:
                    delayed.remove(item)
                    item[1]()
            fate = plan.pop(0) if plan and endpoint in ("mining_report", "replace") else "works"
            if fate.startswith("overtaken"):
                delayed.append((len(server.requests) + int(fate[-1]), commit))
            reply = commit() if fate in ("works", "hidden") else None
            return {"works": reply, "refused": REFUSAL, "dropped": HANG_UP}.get(fate, GATEWAY_TIMEOUT)

        server.bank, server.intercept = Bank(2), intercept
        settle(server, write_wallet(wallet), solution(0))
        assert_settled(server, wallet)
        assert server.bank.paid == (0 if set(fates) == {"refused"} else KEEP), fates
        assert not read(wallet)["unconfirmed"]


@pytest.mark.parametrize("looked_at_first", [0, 1])
def test_a_delayed_replace_that_lands_in_the_middle_of_a_health_check(server, wallet, looked_at_first):
    delayed = [interrupt(server, wallet, "replace", committed=False)]

    def intercept(endpoint, request, commit):
        if not (delayed and endpoint == "health_check" and len(request) == 2):
            return commit()
        results = server.bank.health_check([request[looked_at_first]])["results"]
        server.commit("replace", delayed.pop())
        results |= server.bank.health_check([request[1 - looked_at_first]])["results"]
        return 200, json.dumps({"status": "success", "results": results}).encode()

    server.intercept = intercept
    settle(server, wallet)
    assert (delayed, balance(wallet)) == ([], KEEP)
    assert_settled(server, wallet)


@pytest.mark.parametrize("status", [400, 500])
def test_a_retry_that_is_called_a_reused_secret_is_credited_once(server, wallet, status):
    server.rejection_status = status
    delayed = [interrupt(server, wallet, "mining_report", committed=False)]

    def intercept(endpoint, request, commit):
        if endpoint == "mining_report":
            server.commit(endpoint, delayed.pop())
        return commit()

    server.intercept = intercept
    settle(server, wallet)
    assert (server.rejections, balance(wallet)) == (["Didn't use a new secret value."], KEEP)
    assert_settled(server, wallet)


@pytest.mark.parametrize(
    ("age", "change", "reason"),
    [
        (7300, {}, "it has expired"),
        (-7300, {}, "it has expired"),
        (0, {"skew": 3 * 3600}, "it has expired"),
        (0, {"bits": 3}, "the difficulty has risen"),
        (0, {"amount": Decimal(100)}, "the reward has changed"),
    ],
)
def test_a_stale_solution_is_set_aside_unsent(server, wallet, age, change, reason):
    vars(server.bank).update(change)
    settle(server, wallet, solution(0, age))
    settle(server, wallet)
    assert [entry["set_aside"] for entry in journal(wallet)] == [reason]
    assert server.count("mining_report") == 0


def test_a_local_clock_that_is_set_meanwhile_expires_nothing(server, wallet, monkeypatch):
    server.bank.now = lambda now=time.time: now()

    def intercept(endpoint, request, commit):
        if endpoint == "replace":
            monkeypatch.setattr(time, "time", lambda: server.bank.now() + 3 * 3600)
        return commit()

    server.intercept = intercept
    settle(server, wallet, solution(0), solution(1))
    assert balance(wallet) == 2 * KEEP


@pytest.mark.parametrize("date", ["", "soon", "Fri, 31 Dec 9999 00:00:00 GMT", "1 Jan 1900 00:00 GMT"])
def test_a_senseless_date_header_is_ignored(server, wallet, date):
    server.intercept = lambda endpoint, request, commit: (*commit(), {"Date": date})
    settle(server, wallet, solution(0))
    assert balance(wallet) == KEEP


def test_an_expired_solution_that_was_paid_is_still_credited(server, wallet):
    interrupt(server, wallet, "mining_report", committed=True)
    server.bank.skew = 30 * 86_400
    settle(server, wallet)
    assert balance(wallet) == KEEP


def test_a_report_paid_after_it_was_set_aside_is_found(server, wallet):
    request = interrupt(server, wallet, "mining_report", committed=False)
    server.bank.bits = 3
    settle(server, wallet)
    assert journal(wallet)
    assert not in_flight(wallet)
    server.bank.bits = 2
    server.commit("mining_report", request)
    settle(server, wallet)
    assert (balance(wallet), journal(wallet)) == (KEEP, [])


def test_what_was_set_aside_is_dropped_after_a_day(server, wallet):
    settle(server, wallet, solution(0, age=90_000), solution(1, age=80_000))
    assert [entry["depth"] for entry in journal(wallet)] == [1]


def test_a_rise_in_difficulty_costs_one_refusal_for_the_whole_backlog(server, wallet):
    def intercept(endpoint, request, commit):
        if endpoint == "mining_report":
            server.bank.bits = 3
        return commit()

    server.intercept = intercept
    settler = settle(server, wallet, *map(solution, range(5)), solution(5, bits=3))
    assert (len(server.rejections), settler.outcomes["set_aside"], balance(wallet)) == (1, 5, KEEP)


def test_a_report_that_always_fails_does_not_hold_up_the_rest(server, wallet):
    bad = solution(0)
    server.intercept = lambda _, request, commit: (
        GATEWAY_TIMEOUT if bad.preimage in str(request) else commit()
    )
    with pytest.raises(Unclear):
        settle(server, wallet, bad, solution(1), solution(2), tries=5)
    assert (balance(wallet), len(in_flight(wallet))) == (2 * KEEP, 1)


@pytest.mark.parametrize("endpoint", ["mining_report", "replace"])
def test_a_solution_that_failed_once_is_not_overtaken_for_ever(server, wallet, endpoint):
    """Hashing that outruns the server always has a new solution waiting."""
    failures = [GATEWAY_TIMEOUT]
    server.intercept = lambda name, _, commit: failures.pop() if name == endpoint and failures else commit()

    async def main():
        ended, later = [], iter(range(3, 10))

        def on_outcome(outcome, entry):
            ended.append(entry.depth)
            if depth := next(later, None):
                settler.add(solution(depth))

        async with settling(server, wallet) as settler:
            settler.on_outcome = on_outcome
            for depth in range(3):
                settler.add(solution(depth))
            settler.finish()
            await settler.run(5)
        return ended

    assert asyncio.run(main()) == [1, 2, 0, *range(3, 10)]
    assert_settled(server, wallet)


def test_a_stolen_reward_is_not_counted(server, wallet, caplog):
    interrupt(server, wallet, "replace", committed=False)
    spend(server, derived(MASTER, "MINING", 0))
    assert settle(server, wallet).outcomes["lost"] == 1
    assert (balance(wallet), journal(wallet)) == (0, [])
    assert "spent before it could be moved" in caplog.text


def test_another_servers_leftover_solutions_are_not_called_lost(server, wallet, caplog):
    settle(server, wallet, solution(0), solution(1))
    leftovers = [solution(0), replace(solution(1), set_aside="it has expired")]
    with Journal(Wallet(wallet)).owned() as entries:
        for entry in leftovers:
            entries.put(entry)
    outcomes = settle(server, wallet).outcomes
    assert (outcomes["lost"], outcomes["set_aside"], journal(wallet)) == (0, 2, [])
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert_settled(server, wallet)


def test_a_change_secret_used_by_a_copy_of_the_wallet_is_passed_over(server, wallet):
    interrupt(server, wallet, "replace", committed=False)
    server.bank.unspent |= {sha256(derived(MASTER, "CHANGE", depth)): Decimal(1) for depth in range(30)}
    settle(server, wallet)
    assert read(wallet)["webcash"] == [f"e{KEEP}:secret:{derived(MASTER, 'CHANGE', 30)}"]


@pytest.mark.parametrize(("committed", "chain"), [(False, "MINING"), (True, "CHANGE")])
@pytest.mark.parametrize("spent", [False, True])
def test_a_reward_recovered_by_the_reference_meanwhile_counts_once(server, wallet, committed, chain, spent):
    interrupt(server, wallet, "replace", committed)
    secret = derived(MASTER, chain, 0)
    if spent:
        spend(server, secret)
    else:
        wallet.write_text(json.dumps(read(wallet) | {"webcash": [f"e{KEEP}:secret:{secret}"]}))
    settle(server, wallet)
    assert (balance(wallet), journal(wallet)) == (0 if spent else KEEP, [])


@pytest.mark.parametrize(("used", "recorded"), [(0, 0), (0, 500), (70, 3), (70, 70), (70, 85), (70, 500)])
def test_no_gap_opens_whatever_the_wallet_says_and_whatever_is_paid(server, wallet, used, recorded):
    server.bank.spent = {
        sha256(derived(MASTER, c, depth)) for c in ("MINING", "CHANGE") for depth in range(used)
    }
    write_wallet(wallet, walletdepths={"MINING": recorded, "CHANGE": recorded})
    chance, doomed = random.Random(recorded), set()

    def intercept(endpoint, request, commit):
        reply = REFUSAL if endpoint == "mining_report" and request["preimage"] in doomed else commit()
        assert server.bank.recoverable(MASTER) == server.bank.paid
        return reply

    async def mine(fates):
        async with settling(server, wallet) as settler:
            await settler.survey()
            for paid in fates:
                entry = solution(settler.mining.choose(busy=()))
                doomed.update([] if paid else [entry.preimage])
                settler.add(entry)
                settler.finish()
                await settler.run()

    server.intercept = intercept
    for fates in ([False] * 22 + [True], [chance.random() < 0.3 for _ in range(10)] + [True]):
        before = balance(wallet)
        asyncio.run(mine(fates))
        assert balance(wallet) - before == KEEP * sum(fates)
        wallet.with_name(wallet.name + ".journal").unlink()


@pytest.mark.parametrize("reply", [400, 200, 307, "broken"])
def test_a_server_that_echoes_requests_puts_no_secret_in_the_log(server, wallet, caplog, reply):
    def intercept(endpoint, request, commit):
        if endpoint not in ("mining_report", "replace") or server.count(endpoint) > 1:
            return commit()
        echo = json.dumps(request)
        if reply == "broken":
            return 200, b"", {"Content-Length": echo}
        body = {"status": echo} if reply == 200 else {"error": "\x1b[2J" + echo}
        return reply, json.dumps(body).encode(), {"Location": f"{server.url}/elsewhere"}

    server.intercept, entry = intercept, solution(0)
    with caplog.at_level(logging.DEBUG):
        settle(server, wallet, entry)
    assert sum("next try" in message for message in caplog.messages) == 2
    for secret in (entry.preimage, derived(MASTER, "MINING", 0), derived(MASTER, "CHANGE", 0)):
        assert not any(secret[start : start + 8] in caplog.text for start in range(len(secret) - 8))
    assert all(message.isprintable() for message in caplog.messages)
    assert "/elsewhere" not in server.requests


def test_an_endless_reply_is_cut_off(server, wallet):
    server.intercept = lambda *_: (200, b" " * (2 << 20))
    with pytest.raises(Unclear, match=r"over the limit of 1\.00 MiB"):
        settle(server, wallet, solution(0), tries=1)


def test_check_finishes_the_journal_corrects_the_coins_and_deletes_no_secret(server, wallet):
    server.bank.unspent = {sha256(f"good{n}"): Decimal(2) for n in range(60)} | {
        sha256("doubtful"): Decimal(7)
    }
    server.bank.spent = {sha256("gone")}
    coins = [f"e2:secret:good{n}" for n in range(1, 60)] + [
        "e9:secret:good0",
        "e3:secret:gone",
        "e4:secret:fake",
    ]
    write_wallet(wallet, webcash=coins, unconfirmed=["e7:secret:doubtful", "not a token"])
    interrupt(server, wallet, "mining_report", committed=False)
    assert sorted(reconcile(server, wallet).values()) == [[n * 10**8] for n in (2, 3, 4, 7)]
    assert balance(wallet) == 120 + KEEP
    assert read(wallet)["unconfirmed"] == [
        "e7:secret:doubtful",
        "not a token",
        "e3:secret:gone",
        "e4:secret:fake",
    ]


def test_a_check_that_cannot_finish_changes_nothing(server, wallet):
    before = write_wallet(
        wallet, webcash=[f"e1:secret:{n}" for n in range(30)], powsmith_server=server.url
    ).read_bytes()
    server.intercept = lambda _, request, commit: commit() if len(server.requests) == 1 else GATEWAY_TIMEOUT
    with pytest.raises(Unclear, match="504"):
        reconcile(server, wallet)
    assert wallet.read_bytes() == before


def test_recover_crosses_gaps_below_the_limit_or_the_recorded_depth_and_leaves_payments(server, wallet):
    places = [("RECEIVE", 19), ("RECEIVE", 39), ("RECEIVE", 150), ("CHANGE", 90), ("MINING", 0), ("PAY", 2)]
    server.bank.unspent = {sha256(derived(MASTER, *place)): Decimal(10**n) for n, place in enumerate(places)}
    write_wallet(wallet, walletdepths={"CHANGE": 91})
    reconcile(server, wallet, gap=20)
    assert balance(wallet) == 11011
    assert read(wallet)["walletdepths"] == {"RECEIVE": 40, "PAY": 3, "CHANGE": 92, "MINING": 1}
    assert f"e10000:secret:{derived(MASTER, 'CHANGE', 91)}" in read(wallet)["webcash"]  # Was on MINING.
    assert reconcile(server, wallet, gap=120)["recovered coins"] == [100 * 10**8]
    assert balance(wallet) == 11111


def test_a_secret_that_a_copy_of_the_wallet_has_used_is_not_mined_for(server, wallet):
    async def choices():
        async with settling(server, wallet) as settler:
            await settler.survey()
            first = settler.mining.choose(busy=())
            server.bank.spent = {sha256(derived(MASTER, "MINING", depth)) for depth in range(3)}
            await settler.mining.catch_up(settler.server)
            return first, settler.mining.choose(busy=())

    assert asyncio.run(choices()) == (0, 3)


@pytest.mark.parametrize("field", ["webcash", "unconfirmed"])
def test_a_solution_for_a_secret_that_the_wallet_holds_is_not_sent(server, wallet, field):
    write_wallet(wallet, **{field: [solution(0).keep]})
    settler = settle(server, wallet, solution(0))
    assert (server.heard, settler.outcomes["set_aside"], settler.mining.choose(busy=())) == (set(), 1, 1)


def test_no_reward_moves_beyond_the_reach_of_recovery(server, wallet):
    write_wallet(wallet, unconfirmed=[f"e1:secret:{derived(MASTER, 'CHANGE', n)}" for n in range(1000)])
    with pytest.raises(PowsmithError, match="mine into a new wallet"):
        settle(server, wallet, solution(0))
    assert (server.count("replace"), server.bank.recoverable(MASTER)) == (0, KEEP)
