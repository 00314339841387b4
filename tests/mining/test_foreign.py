"""cpuminer's and cgminer's command lines and files."""

import json
import subprocess

import pytest

from powsmith.mining.settings import load
from tests.mining.pool import Pool
from tests.support import POWSMITH, run, wait_until

ONE, TWO = "stratum+tcp://127.0.0.1:1", "stratum+tcp://127.0.0.1:2"


@pytest.fixture
def from_file(tmp_path):
    def from_file(options):
        (tmp_path / "miner.conf").write_text(json.dumps(options, indent=4), "utf-8-sig")
        return load({}, {}, tmp_path / "miner.conf")

    return from_file


def test_a_command_line_of_both():
    with Pool(password="-secret") as pool:
        theirs = (
            f"-a sha256d --url={pool.url} -Ome:-secret -t1 -r -1 -R 5 -T 30 --scantime=5 -I d --no-color -q"
        )
        command = ["mine", *theirs.split(), "--suggest-diff", "2", "--device", "cpu"]
        with subprocess.Popen([*POWSMITH, *command]) as miner:
            try:
                wait_until(lambda: any(connection.authorized for connection in pool.connections))
            finally:
                miner.kill()
        done = run(*command, "--time-limit", "0.1s")
    assert done.returncode == 0
    assert done.stderr.endswith("here: retries, retry-pause, scantime, intensity, no-color\n")
    assert [2] in [request["params"] for request in pool.requests]


def test_the_two_meanings_of_capital_t():
    assert load({}, {}, None, ["-T", "30"]).timeout == 30
    assert load({}, {}, None, ["-T", "--scrypt"]).timeout == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-x", "me:hunter2@proxy:1080"], "no option `proxy`"),
        (["--load-balance"], "no option `--load-balance`"),
        (["--benchmark"], "powsmith bench"),
        (["--psas=hunter2"], "did you mean `--pass`"),
        (["-Z"], "no option `-Z`"),
        (["hunter2"], "belongs to no option"),
    ],
)
def test_what_we_lack_is_named(arguments, message):
    with pytest.raises(ValueError, match=message) as refusal:
        load({}, {}, None, arguments)
    assert "hunter2" not in str(refusal.value)


def test_cpuminers_file(from_file):
    options = {"url": ONE, "user": "me", "pass": "x", "algo": "scrypt", "threads": "4", "quiet": True}
    settings = from_file({"_comment1": "Any long option", "background": False, **options})
    assert (settings.algo, settings.url, settings.threads, settings.quiet) == ("scrypt", (ONE,), 4, True)


def test_cgminers_file(from_file):
    pools = [{"url": ONE, "user": "me", "pass": "first"}, {"url": TWO, "user": "you"}]
    options = {"api-listen": True, "api-port": "4029", "api-allow": "W:0/0", "failover-only": True}
    settings = from_file({"pools": pools, "temp-cutoff": "100,90", "shares": "0", "expiry": "120", **options})
    assert [(str(e), e.user, e.password) for e in settings.endpoints()] == [
        (ONE, "me", "first"),
        (TWO, "you", ""),
    ]
    assert (settings.algo, settings.api, settings.temp_limit) == ("sha256d", "4029", 90)
    assert from_file({"pools": pools, "scrypt": True}).algo == "scrypt"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pools": [{"quota": f"2;{ONE}"}]}, "no option `quota`"),
        ({"pools": [{"algorithm": "scrypt"}, {"algorithm": "x11"}]}, "`algorithm` cannot differ"),
        ({"pools": ONE}, "pools must be a list"),
        ({"socks-proxy": "localhost:9050"}, "no option `socks-proxy`"),
    ],
)
def test_a_file_that_asks_for_more_is_refused(from_file, options, message):
    with pytest.raises(ValueError, match=rf"miner\.conf: .*{message}"):
        from_file(options)
