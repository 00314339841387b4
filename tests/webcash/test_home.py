"""A wallet and two servers, through the real commands."""

import json
import math
import random
import shutil
import signal
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import run, wait_until
from tests.webcash import victim
from tests.webcash.server import GATEWAY_TIMEOUT, Bank, derived, sha256, split
from tests.webcash.support import (
    MASTER,
    NEVER,
    arguments,
    assert_settled,
    balance,
    files,
    journal,
    mine,
    read,
    webcash,
    write_wallet,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and fork")

RELEASED = Path(__file__).with_name("released")
KEEP = Decimal("185.546875")


def start(command, server, wallet, *more, **faults):
    terms = ["--accept-terms"] if command == "mine" else []
    log = wallet.parent.with_name("log")
    return victim.start(arguments(command, server, wallet, *terms, *more), log, **faults)


def finish(command, server, wallet, *more):
    """Return the exit status and all that was printed."""
    log = wallet.parent.with_name("log")
    log.write_text("")
    process = start(command, server, wallet, *more)
    process.join(60)
    return process.exitcode, log.read_text()


def forget_server(wallet):
    """Make it a wallet of version 0.1, or of the reference client."""
    wallet.write_text(json.dumps({k: v for k, v in read(wallet).items() if k != "powsmith_server"}))


def mined(server, wallet, coins, **fields):
    """As if that many had been mined there. The wallet does not record its server."""
    secrets = [derived(MASTER, "CHANGE", depth) for depth in range(coins)]
    server.bank.unspent |= {sha256(secret): KEEP for secret in secrets}
    server.bank.spent |= {sha256(derived(MASTER, "MINING", depth)) for depth in range(coins)}
    tokens = [f"e{KEEP}:secret:{secret}" for secret in secrets]
    write_wallet(wallet, webcash=tokens, walletdepths={"MINING": coins, "CHANGE": coins}, **fields)
    return tokens


@pytest.fixture
def released(server, wallet):
    """The files of version 0.1.0 and its server's ledger, as they were when it was killed.

    Three coins are complete. Of seven solutions, one is paid and not moved, one was sent in vain, and five
    were never sent.
    """
    shutil.copy(RELEASED / "wallet.json", wallet)
    shutil.copy(RELEASED / "journal.json", f"{wallet}.journal")
    ledger, bank = json.loads((RELEASED / "ledger.json").read_text()), server.bank
    bank.bits, bank.paid = ledger["bits"], Decimal(ledger["paid"])
    bank.unspent = {key: Decimal(amount) for key, amount in ledger["unspent"].items()}
    bank.spent, bank.preimages = set(ledger["spent"]), set(ledger["preimages"])
    bank.skew = journal(wallet)[0]["timestamp"] - time.time()


def test_a_released_wallet_and_its_pending_journal_open_whole(server, wallet, released):
    before = files(wallet)
    facts = json.loads(run("webcash", "info", "--json", "--wallet", wallet).stdout)
    assert (facts["balance"], facts["solutions_waiting"], facts["server"]) == (str(3 * KEEP), 7, None)
    assert files(wallet) == before

    assert webcash("check", server, wallet).stdout == "balance: e1855.46875\n"
    assert_settled(server, wallet)
    old, new = json.loads(before[wallet.name]), read(wallet)
    assert (new["webcash"][:3], new["powsmith_server"]) == (old["webcash"], server.url)
    assert all(new[field] == old[field] for field in ("version", "log", "legalese", "master_secret"))


@pytest.mark.parametrize("command", ["mine", "check", "recover", "set-server"])
@pytest.mark.parametrize("recorded", [False, True])
def test_another_server_hears_no_secret_and_no_file_changes(
    server, stranger, wallet, released, command, recorded
):
    if recorded:
        assert finish("set-server", server, wallet)[0] == 0
    before = files(wallet)
    status, said = finish(command, stranger, wallet)
    assert (status, files(wallet), stranger.heard) == (2, before, set())
    assert "powsmith webcash set-server" in said
    assert set(stranger.requests) == (set() if recorded and command != "set-server" else {"health_check"})


def test_the_server_is_on_record_from_the_start_and_is_then_the_default(server, wallet):
    server.bank.bits = NEVER
    assert finish("mine", server, wallet, "--time-limit", 0.05)[0] == 0
    assert read(wallet)["powsmith_server"] == server.url
    # Were the public server still the default, this proxy, which is no proxy, would keep the request here.
    env = {"https_proxy": server.url, "no_proxy": ""}
    result = run("webcash", "check", "--json", "--wallet", wallet, env=env)
    expected = {"wallet": str(wallet), "server": server.url, "balance": "0", "findings": {}}
    assert json.loads(result.stdout) == expected


def test_a_server_that_changed_its_url_is_followed(server, stranger, wallet, released):
    assert finish("set-server", server, wallet)[0] == 0
    stranger.bank = server.bank
    assert finish("check", stranger, wallet)[0] == 2
    result = webcash("set-server", stranger, wallet, "--json")
    assert (json.loads(result.stdout), stranger.heard) == (
        {"wallet": str(wallet), "server": stranger.url},
        set(),
    )
    assert finish("check", stranger, wallet)[0] == 0
    assert_settled(stranger, wallet)
    assert finish("check", server, wallet)[0] == 2


@pytest.mark.parametrize("paid", [False, True])
def test_a_released_wallet_whose_only_past_is_a_report_with_no_answer(server, stranger, wallet, paid):
    def intercept(endpoint, request, commit):
        reply = commit() if paid or endpoint != "mining_report" else None
        return GATEWAY_TIMEOUT if server.count("mining_report") else reply

    server.intercept = intercept
    miner = start("mine", server, wallet)
    wait_until(lambda: server.count("mining_report") and (server.bank.paid or not paid))
    miner.kill()
    miner.join()
    server.heal()
    forget_server(wallet)
    assert (finish("check", stranger, wallet)[0], stranger.heard) == (2, set())
    if not paid:  # Then nothing tells the two servers apart, and the user must.
        assert finish("check", server, wallet)[0] == 2
        assert finish("set-server", server, wallet, "--force")[0] == 0
    assert finish("check", server, wallet)[0] == 0
    assert balance(wallet) == server.bank.paid > 0


@pytest.mark.parametrize("checked_there", [False, True])
def test_a_stranger_that_knows_the_first_few_coins_is_not_taken_for_the_home(
    server, stranger, wallet, checked_there
):
    mined(stranger, wallet, 10)
    tokens = mined(server, wallet, 25)
    if checked_there:
        wallet.write_text(json.dumps(read(wallet) | {"webcash": tokens[:10], "unconfirmed": tokens[10:]}))
    status, said = finish("check", stranger, wallet)
    assert (status, "knows 10 of the 25 coins" in said) == (2, True)
    assert (finish("check", server, wallet)[0], balance(wallet)) == (0, 25 * KEEP)


@pytest.mark.parametrize("command", ["mine", "check", "recover", "set-server"])
@pytest.mark.parametrize("answer", [{"spent": True}, {"spent": False, "amount": str(KEEP)}])
def test_a_server_that_claims_to_know_every_secret_is_found_out_at_once(
    server, stranger, wallet, command, answer
):
    mined(server, wallet, 30, **({} if command == "set-server" else {"powsmith_server": stranger.url}))
    stranger.bank.health_check = lambda asked: {"status": "success", "results": dict.fromkeys(asked, answer)}
    before = read(wallet)
    status, said = finish(command, stranger, wallet)
    assert (status, read(wallet), stranger.heard, stranger.count("health_check")) == (1, before, set(), 1)
    assert "claims to know a secret that was never used" in said


def test_a_wallet_that_claims_an_endless_chain_is_refused_at_once(server, wallet):
    write_wallet(wallet, walletdepths={"RECEIVE": 2**32 - 1}, powsmith_server=server.url)
    status, said = finish("recover", server, wallet)
    assert (status, server.requests, "too deep to search" in said) == (1, [], True)


def test_an_early_backup_or_a_master_secret_is_not_tied_to_the_wrong_server(server, stranger, wallet):
    mined(server, wallet, 3)
    write_wallet(wallet)
    assert finish("recover", stranger, wallet, "--gap-limit", 30)[0] == 0
    assert "powsmith_server" not in read(wallet)
    assert finish("recover", server, wallet, "--gap-limit", 30)[0] == 0
    assert (balance(wallet), read(wallet)["powsmith_server"]) == (3 * KEEP, server.url)

    wallet.unlink()
    result = webcash("recover", stranger, wallet, "--gap-limit", 30, stdin=MASTER)
    assert (result.returncode, wallet.exists()) == (2, False)
    assert "knows nothing of this master secret" in result.stderr


@pytest.mark.parametrize("checked", [False, True])
def test_a_server_that_forgets_is_told_no_live_secret_and_the_coins_come_back(server, wallet, checked):
    tokens = mined(server, wallet, 25, powsmith_server=server.url)
    ledger, server.bank = server.bank, Bank()
    if checked:
        assert (finish("check", server, wallet)[0], balance(wallet)) == (0, 0)
    mine(server, wallet, 5)
    assert not server.heard & ledger.unspent.keys()
    restored = wallet.with_name("restored")
    assert webcash("recover", server, restored, stdin=MASTER).returncode == 0
    assert balance(restored) == server.bank.paid

    server.bank = ledger
    assert finish("check", server, wallet)[0] == 0
    assert sorted(read(wallet)["webcash"]) == sorted(tokens)


def test_a_paid_reward_is_not_reported_again_to_a_server_that_forgets(server, wallet, released):
    assert finish("set-server", server, wallet)[0] == 0
    ledger, server.bank = server.bank, Bank(server.bank.bits)
    server.bank.skew = ledger.skew
    assert finish("check", server, wallet)[0] == 0
    assert server.heard
    assert not server.heard & ledger.unspent.keys()
    server.bank = ledger
    Path(f"{wallet}.journal").unlink()
    assert finish("check", server, wallet)[0] == 0
    assert balance(wallet) == ledger.paid


def test_a_wallet_harmed_by_the_wrong_server_heals_and_payments_stay_with_their_payees(
    server, stranger, wallet
):
    tokens = mined(server, wallet, 25)
    others = [f"e7:secret:{derived(MASTER, 'PAY', 0)}", "e5:secret:a payer knows this"]
    old_change = "e3:secret:from before 2022"
    server.bank.unspent |= {sha256(secret): units for secret, units in map(split, [*others, old_change])}
    log = [{"type": "change", "webcash": old_change}, {"type": "payment", "output_webcash": others[0]}]
    harm = {"webcash": [], "unconfirmed": [*tokens, *others, old_change], "log": log}
    wallet.write_text(json.dumps(read(wallet) | harm))

    assert finish("check", stranger, wallet)[0] == 2
    findings = json.loads(webcash("check", server, wallet, "--json").stdout)["findings"]
    assert findings["restored"] == {"count": 26, "amount": str(25 * KEEP + 3)}
    assert findings["unconfirmed"] == {"count": 2, "amount": "12"}
    assert (sorted(read(wallet)["webcash"]), read(wallet)["unconfirmed"]) == (
        sorted([*tokens, old_change]),
        others,
    )


def test_a_coin_on_no_chain_comes_back_too(server, wallet):
    write_wallet(wallet, webcash=["e3:secret:random"], powsmith_server=server.url)
    assert (finish("check", server, wallet)[0], balance(wallet)) == (0, 0)
    server.bank.unspent[sha256("random")] = Decimal(3)
    assert (finish("check", server, wallet)[0], balance(wallet)) == (0, 3)


@pytest.mark.parametrize("seed", [1, 2])
def test_two_servers_random_commands_and_random_kills(server, stranger, wallet, seed):
    chance, faults = random.Random(seed), random.Random(-seed)
    server.bank.bits = stranger.bank.bits = 14
    mine(server, wallet, 1)
    master, outcomes = read(wallet)["master_secret"], set()

    def intercept(endpoint, request, commit):
        fate = faults.choices(["works", "504", "504 after"], [8, 1, 1])[0]
        reply = commit() if fate != "504" else None
        return reply if fate == "works" else GATEWAY_TIMEOUT

    server.intercept = intercept
    wanted = {(True, 0), (True, -signal.SIGKILL), (False, 2)}
    for step in range(200):
        if step >= 40 and outcomes >= wanted:  # Which request meets which fault depends on timing.
            break
        command = chance.choice(["mine", "mine", "mine", "check", "recover", "set-server"])
        where = chance.choice([server, stranger])
        if chance.random() < 0.4:
            forget_server(wallet)
        if chance.random() < 0.1:  # What version 0.1 did in a check with the wrong server.
            contents = read(wallet)
            harm = {"webcash": [], "unconfirmed": contents["unconfirmed"] + contents["webcash"]}
            wallet.write_text(json.dumps(contents | harm))
        more = ["--gap-limit", 20] if command == "recover" else []
        killed = command == "mine" or chance.random() < 0.5
        last = len(where.requests) + (chance.randint(1, 25) if killed else math.inf)
        process = start(
            command, where, wallet, *more, die_at_sync=chance.choice([None, chance.randint(1, 30)])
        )
        wait_until(lambda p=process, s=where, n=last: not p.is_alive() or len(s.requests) >= n)
        process.kill()
        process.join()
        outcomes.add((where is server, process.exitcode))
        with server.lock:
            assert not stranger.heard & server.bank.unspent.keys(), step
            assert not server.heard & stranger.bank.unspent.keys(), step
            assert server.bank.recoverable(master) == server.bank.paid, step
        assert read(wallet).get("powsmith_server", server.url) == server.url

    server.heal()
    assert finish("check", server, wallet)[0] == 0
    assert_settled(server, wallet)
    assert not stranger.heard
    assert outcomes >= wanted
    assert (True, 2) not in outcomes
    assert server.bank.paid > 10 * KEEP
