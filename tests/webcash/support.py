"""Running the commands against a loopback server, and reading their files without the product's code."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.support import POWSMITH, run, wait_until
from tests.webcash.server import sha256, split

MASTER = "5e" * 32
NEVER = 200  # A difficulty at which nothing is found.


def arguments(command, server, wallet, *more):
    """Every command line is built here, because the default server is the public one."""
    assert server.url.partition("://")[2].startswith("127.0.0.1:")
    engine = ["--device", "cpu", "--threads", "1"] if command == "mine" and "--device" not in more else []
    url = [server.url] if command == "set-server" else ["--server", server.url]
    return ["webcash", command, *url, "--wallet", str(wallet), *engine, *map(str, more)]


def webcash(command, server, wallet, *more, **options):
    return run(*arguments(command, server, wallet, *more), **options)


class Mining(subprocess.Popen):
    def __init__(self, server, wallet, *more, env=None):
        self._server, self._wallet = server, wallet
        self.log_path = wallet.parent.with_name("log")
        with self.log_path.open("w") as log:
            command = [*POWSMITH, *arguments("mine", server, wallet, "--accept-terms", *more)]
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)

    def __exit__(self, *failure):
        self.kill()
        self.wait()
        if failure[0]:
            print(self.log, file=sys.stderr)

    @property
    def log(self):
        return self.log_path.read_text()

    def until(self, condition):
        def running_until():
            assert self.poll() is None
            return condition()

        return wait_until(running_until)

    def metrics(self):
        """Needs `--metrics 0`. A key is the sample's name and then its label's value."""
        port = self.until(lambda: re.search(r"127.0.0.1:(\d+)/metrics", self.log))[1]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(port))) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        return {
            " ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples
        }

    def stop(self, how=signal.SIGTERM):
        self.send_signal(how)
        assert self.wait(60) == 128 + how
        assert "Traceback" not in self.log
        if "solutions left in the journal" in self.log:  # A busy machine can outlast the miner's patience.
            assert webcash("check", self._server, self._wallet).returncode == 0


def mine(server, wallet, coins):
    """Until the server has paid for so many, in all."""
    with Mining(server, wallet) as miner:
        miner.until(lambda: len(server.bank.preimages) >= coins)
        miner.stop()


def write_wallet(path, **fields):
    depths = {"RECEIVE": 0, "PAY": 0, "CHANGE": 0, "MINING": 0} | fields.pop("walletdepths", {})
    empty = {"version": "1.0", "legalese": {"terms": True}, "log": [], "webcash": [], "unconfirmed": []}
    path.write_text(json.dumps(empty | {"master_secret": MASTER, "walletdepths": depths} | fields))
    return path


def read(wallet):
    return json.loads(wallet.read_text())


def files(wallet):
    """All in the wallet's folder but the locks."""
    paths = [path for path in wallet.parent.iterdir() if not path.name.upper().endswith("LOCK")]
    return {path.name: path.read_bytes() for path in paths}


def journal(wallet):
    with contextlib.suppress(FileNotFoundError):
        return read(wallet.with_name(wallet.name + ".journal"))["solutions"]
    return []


def in_flight(wallet):
    return [entry for entry in journal(wallet) if "set_aside" not in entry]


def balance(wallet):
    return sum(split(token)[1] for token in read(wallet)["webcash"])


def assert_settled(server, wallet):
    """The wallet holds exactly what was paid: once, spendable, and on secrets that no preimage shows."""
    bank, contents = server.bank, read(wallet)
    assert balance(wallet) == bank.paid == bank.recoverable(contents["master_secret"])
    coins = {sha256(secret): amount for secret, amount in map(split, contents["webcash"])}
    assert len(coins) == len(contents["webcash"])
    assert coins.items() <= bank.unspent.items()
    assert len(bank.spent) == len(bank.preimages)
    assert not in_flight(wallet)
