"""The reference client, from PyPI, on our files; and our commands on its."""

import json
import os
import subprocess
import sys
from decimal import Decimal

from tests.support import run
from tests.webcash.server import sha256, split
from tests.webcash.support import NEVER, Mining, assert_settled, balance, mine, read, webcash, write_wallet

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
