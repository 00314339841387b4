"""Flags, the environment and the TOML file."""

from pathlib import Path

import pytest

from powsmith.mining.miner import Miner
from powsmith.mining.settings import load
from tests.mining.running import ADDRESS

POOL, NODE = "stratum+tcp://127.0.0.1:1", "http://127.0.0.1:2"
FILE = f"""
algo = "sha256d"
url = ["{POOL}", "{NODE}"]
user = ["worker", "rpc"]
pass = ["x", "from file"]
time_limit = 5
"""


def logins(settings):
    return [(endpoint.user, endpoint.password) for endpoint in settings.endpoints()]


@pytest.mark.parametrize(
    "data", [FILE.encode(), FILE.replace("\n", "\r").encode(), FILE.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_file_however_it_was_saved(tmp_path, data):
    (tmp_path / "mine.toml").write_bytes(data)
    settings = load({"time-limit": None}, {}, tmp_path / "mine.toml")
    assert (logins(settings), settings.time_limit) == ([("worker", "x"), ("rpc", "from file")], 5)


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    file, environment = tmp_path / "mine.toml", {"POWSMITH_PASSWORD": "from env"}
    file.write_text(f'url = "{POOL}"\nuserpass = "worker:from:file"')
    assert logins(load({}, {}, file)) == [("worker", "from:file")]
    assert logins(load({}, environment, file)) == [("worker", "from env")]
    assert logins(load({"userpass": ["me:flag"]}, environment, file)) == [("me", "flag")]


@pytest.mark.parametrize("text", ["c=BTC,d=8\r", '"c=BTC,d=8"', "\ufeffc=BTC,d=8 \n"])
def test_a_password_as_a_file_leaves_it_in_the_environment(text):
    assert logins(load({"url": POOL, "user": "me"}, {"POWSMITH_PASSWORD": text})) == [("me", "c=BTC,d=8")]


def test_a_file_of_version_0_1_0_opens_whole():
    file = Path(__file__).with_name("mine-0.1.0.toml")
    settings = load({}, {}, file)
    assert [(str(e) + e.path, e.user, e.password, e.cookie, e.fingerprint) for e in settings.endpoints()] == [
        ("stratum+ssl://pool.example:443", "me.rig1", "d=8", None, b"\xab" * 32),
        ("http://127.0.0.1:18443", "", "", file.parent / "regtest/.cookie", None),
        ("https://node.example:443/token", "rpc", "p@ss", None, None),
    ]
    expected = {
        "algo": "sha256d",
        "coinbase_addr": ADDRESS,
        "blocks": 3,
        "time_limit": 1000,
        "timeout": 45,
        "suggest_difficulty": 0.5,
        "version_rolling": False,
        "device": ("cpu",),
        "threads": 2,
        "memory": "1G",
        "duty": 0.5,
        "temp_limit": 80,
        "metrics": "127.0.0.1:9100",
        "api": 4028,
        "verbose": True,
    }
    assert {name: getattr(settings, name) for name in expected} == expected


def test_a_file_as_people_write_it(tmp_path):
    (tmp_path / "mine.toml").write_text('no-version-rolling = true\ntime-limit = "1h30m"\nduty = "25%"')
    settings = load({}, {"POWSMITH_MINE_TIMEOUT": "1m"}, tmp_path / "mine.toml")
    assert not settings.version_rolling
    assert (settings.time_limit, settings.duty, settings.timeout) == (5400, 0.25, 60)


@pytest.mark.parametrize("by", ["flag", "environment"])
@pytest.mark.parametrize("url", ["stratum+ssl://127.0.0.1:2", "https://me:own@127.0.0.1:3"])
def test_credentials_do_not_outlive_their_url(tmp_path, by, url):
    file = tmp_path / "mine.toml"
    access = f'user = "rpc"\npass = "hunter2"\ncookie = "c"\ntls-fingerprint = "{"00" * 32}"'
    file.write_text(f'url = "https://127.0.0.1:2"\n{access}')
    flags, environment = ({"url": url}, {}) if by == "flag" else ({}, {"POWSMITH_MINE_URL": url})
    settings = load(flags, environment, file)
    assert settings.user == settings.password == settings.cookie == settings.tls_fingerprint == ()


def test_a_server_that_is_named_again_keeps_its_own_credentials(tmp_path):
    (file := tmp_path / "mine.toml").write_text(FILE)
    urls = [f"{NODE}/", "stratum+tcp://me@127.0.0.1:3"]
    assert logins(load({"url": urls}, {}, file)) == [("rpc", "from file"), ("me", "")]


def test_it_keeps_them_though_the_rest_come_from_elsewhere(tmp_path):
    file, backup = tmp_path / "mine.toml", "stratum+ssl://127.0.0.1:3"
    file.write_text(f'url = ["{NODE}", "http://127.0.0.1:3"]\nuser = "rpc"')
    assert logins(load({"url": NODE}, {"POWSMITH_PASSWORD": "env"}, file)) == [("rpc", "env")]
    file.write_text(f'url = ["{POOL}", "{backup}"]\npass = "d=8"\ntls-fingerprint = "{"ab" * 32}"')
    (server,) = load({"url": backup, "user": "me"}, {}, file).endpoints()
    assert (server.password, server.fingerprint) == ("d=8", b"\xab" * 32)


def test_whose_the_environments_password_is(tmp_path):
    file, flags, password = tmp_path / "mine.toml", {"url": POOL, "user": "me"}, {"POWSMITH_PASSWORD": "env"}
    file.write_text(f'url = "{NODE}"\nuser = "rpc"')
    with pytest.raises(ValueError, match="password of the file's node"):
        load(flags, password, file)
    with pytest.raises(ValueError, match="password of the file's node"):
        load({"user": "me"}, password | {"POWSMITH_MINE_URL": POOL}, file)
    assert logins(load(flags | {"pass": "x"}, password, file)) == [("me", "x")]
    assert logins(load(flags, password | {"POWSMITH_MINE_URL": NODE})) == [("me", "")]
    file.write_text(f'url = "{NODE}"\nuserpass = "rpc:its own"')
    assert logins(load(flags, password, file)) == [("me", "env")]


@pytest.mark.parametrize(
    "argument", ["--pass hunter2", "--pass:hunter2", "--url http://me:hunter2@127.0.0.1:1"]
)
def test_a_value_that_is_stuck_to_its_option_is_not_repeated(argument):
    with pytest.raises(ValueError, match=r"`--(pass|url)` must be an argument of its own") as refusal:
        load({}, {}, None, [argument])
    assert "hunter2" not in str(refusal.value)


def test_a_cookie_is_found_beside_the_file(tmp_path):
    (tmp_path / "mine.toml").write_text(f'url = "{NODE}"\ncookie = "regtest/.cookie"')
    assert load({}, {}, tmp_path / "mine.toml").endpoints()[0].cookie == tmp_path / "regtest" / ".cookie"


def test_a_url_as_people_type_it():
    settings = load({"url": " STRATUM+TCP://me:p%40ss@Pool.Example.:3333/#xnsub ", "user": "other"}, {})
    (endpoint,) = settings.endpoints()
    assert (str(endpoint), logins(settings)) == ("stratum+tcp://pool.example:3333", [("me", "p@ss")])
    assert "p@ss" not in repr(endpoint) and "p%40ss" not in repr(settings)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"algo = sha256d", "not valid TOML.*line 1"),
        (b'pool = "x"', "there is no option `pool`"),
        (b"tread = 1", "did you mean `threads`"),
        (b'duty = "50"', "duty: '50' is not a share"),
        (b'{"url": "a",}', "not valid JSON.*line 1"),
        (b'{"url": "a", "pass": "b", "pools": [{"url": "c"}]}', "url or pools, not both"),
        (b"threads = 0", "threads: Expected `int` >= 1"),
        (b"pass = 1234", r"pass\[0\]: Expected `str`"),
        ('algo = "scrypt"'.encode("utf-16"), "UTF-8"),
        (b" " * 5_000_000, "over the limit"),
        (b"a = " + b"[" * 5000, "recursion|nest"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "mine.toml").write_bytes(data)
    with pytest.raises(ValueError, match=rf"mine\.toml.*({cause})"):
        load({}, {}, tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"url": None}, "-o URL"),
        ({"algo": None}, "-a"),
        ({"algo": "nano"}, "no block headers: use sha256d"),
        ({"user": None}, "needs a user"),
        ({"user": ["a", "b"]}, "once for each URL"),
        ({"userpass": "me:hunter2"}, "not both"),
        ({"user": None, "userpass": "hunter2"}, "USER:PASS"),
        ({"url": "pool.example:3333"}, "no scheme: put stratum\\+tcp://"),
        ({"algo": "sha256"}, "use sha256d"),
        ({"url": [NODE, POOL], "pass": "hunter2", "cookie": ["", "a"]}, "must not go to a pool"),
        ({"coinbase-script": "51"}, "a pool pays its user"),
        ({"url": NODE, "pass": "a", "coinbase-addr": ADDRESS, "coinbase-script": "51"}, "not both"),
        ({"url": "stratum+tcp://pool.example"}, "needs a port"),
        ({"url": "stratum2+tcp://me:hunter2@pool.example:1"}, "must start with"),
        ({"url": "http://me:hunter2/x@127.0.0.1:1"}, "must look like"),
        ({"url": "http://me:12#hunter2@127.0.0.1:1"}, "must look like"),
        ({"url": NODE}, "needs --cookie"),
        ({"url": NODE, "pass": "hunter2"}, "needs --coinbase-addr"),
        ({"url": NODE, "pass": "hunter2", "algo": "scrypt", "coinbase-addr": ADDRESS}, "for Bitcoin regtest"),
        ({"url": NODE, "pass": "hunter2", "algo": "scrypt-jane", "coinbase-addr": ADDRESS}, "its own wallet"),
        ({"url": [NODE, POOL], "pass": "hunter2"}, "must not go to a pool"),
        ({"coinbase-addr": ADDRESS}, "a pool pays its user"),
        ({"blocks": 1}, "for solo mining"),
        ({"tls-fingerprint": "00" * 32}, "needs a stratum\\+ssl"),
        ({"url": "stratum+ssl://127.0.0.1:1", "tls-fingerprint": "00" * 20}, "64 hex digits"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"api": "port"}, "not an address"),
    ],
)
def test_bad_settings_name_the_cause_and_no_password(flags, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Miner(load({"algo": "sha256d", "url": POOL, "user": "worker"} | flags, {}))
    assert "hunter2" not in str(refusal.value)
