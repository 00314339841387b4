"""The server's actions, fields and errors, and the clients that people really use."""

import asyncio
import http.client
import json
import re
import subprocess

import nanopy.rpc
import pytest
from nanorpc.client import NanoRpcTyped

from tests.nano.facts import (
    EASY,
    GENESIS,
    GENESIS_KEY,
    IMPOSSIBLE,
    ROOT_A,
    ROOT_B,
    TRIVIAL,
    WORK_A,
    WORK_B,
    numbered_roots,
    solves,
    work_value,
)
from tests.nano.serving import read_reply, serving
from tests.support import program, wait_until

MALFORMED = "Failed to deserialize JSON"
FIRST_BLOCK = {"type": "state", "previous": "0" * 64, "account": GENESIS}


def test_generate_reports_what_it_achieved(server):
    status, reply = server.call(
        "work_generate", hash=f"0x{ROOT_A.lower()}", difficulty=f"0x{EASY}", extra=[1]
    )
    value = work_value(ROOT_A, reply["work"])
    assert status == 200
    assert solves(ROOT_A, reply.pop("work"), EASY)
    assert re.fullmatch(r"[\d.]+", reply["multiplier"])
    assert float(reply.pop("multiplier")) == 2**35 / (2**64 - value)
    assert reply == {"difficulty": f"{value:x}", "hash": ROOT_A}


@pytest.mark.parametrize("multiplier", [2**-11, str(2**-11)])
def test_a_multiplier_overrides_the_difficulty(server, multiplier):
    _, reply = server.call("work_generate", hash=ROOT_B, difficulty=IMPOSSIBLE, multiplier=multiplier)
    assert solves(ROOT_B, reply["work"], EASY)


def test_a_health_check_may_ask_for_the_zero_hash(server):
    assert solves("0" * 64, server.call("work_generate", hash="0" * 64, difficulty=EASY)[1]["work"], EASY)


@pytest.mark.parametrize(
    "fields",
    [
        {"hash": GENESIS_KEY, "block": json.dumps(FIRST_BLOCK), "version": "work_1", "account": GENESIS},
        {"hash": GENESIS_KEY, "block": FIRST_BLOCK, "json_block": "true"},
        {"block": FIRST_BLOCK, "multiplier": None},
    ],
)
def test_the_fields_of_the_nodes_rpc(server, fields):
    _, reply = server.call("work_generate", difficulty=EASY, **fields)
    assert reply["hash"] == GENESIS_KEY
    assert solves(GENESIS_KEY, reply["work"], EASY)


def test_validate(server):
    reply = {"valid_all": "0", "valid_receive": "1", "difficulty": "ffffffd21c3933f4"}
    reply["multiplier"] = repr(2**35 / (2**64 - 0xFFFFFFD21C3933F4))
    asked = {"hash": ROOT_A, "work": WORK_A}
    assert server.call("work_validate", **asked, account=GENESIS) == (200, reply)
    assert server.call("work_validate", **asked, multiplier="0.1") == (200, reply)
    assert server.call("work_validate", **asked, difficulty="ffffffc000000000")[1] == reply | {"valid": "1"}
    assert server.call("work_validate", **asked, difficulty="0", multiplier=1)[1] == reply | {"valid": "0"}
    assert server.call("work_validate", hash=ROOT_B, work=WORK_B.upper())[1]["valid_all"] == "1"


def test_short_work_is_padded_and_a_tiny_multiplier_has_no_exponent(server):
    _, reply = server.call("work_validate", hash=ROOT_B, work="8a2686")
    assert reply["difficulty"] == "9e718b37ba6a6b3f"
    assert re.fullmatch(r"0\.000000004\d+", reply["multiplier"])


@pytest.mark.parametrize("count", [3, "3"])
def test_benchmark(server, count):
    cached = server.metric("nano_cache_entries")
    status, reply = server.call("benchmark", count=count, difficulty=EASY)
    assert (status, int(reply.pop("duration")) // 3) == (200, int(reply.pop("average")))
    assert reply == {
        "difficulty": EASY,
        "multiplier": "0.00048828125",
        "count": "3",
        "hint": "Times in milliseconds",
    }
    assert server.metric("nano_cache_entries") == cached


def test_an_idle_servers_status_and_an_unknown_cancel(server):
    status = server.status()
    assert all(status.pop(name).isdigit() for name in ("hashes_per_second", "cache_entries", "cache_hits"))
    assert status == {"queue_size": "0", "generating": "0", "devices": "cpu", "precaching": "0"}
    assert server.call("work_cancel", hash=ROOT_B) == (200, {})


PRECACHE = {"action": "work_precache"}
NOT_U64 = "Threshold not a valid unsigned long (u64). Example: 'ffffffc000000000'"
SUPPORTED = "Supported commands: work_generate, work_cancel, work_validate, benchmark, status"


@pytest.mark.parametrize(
    ("fields", "error", "hint"),
    [
        ({"action": None}, MALFORMED, "Work field missing"),
        ({"action": "account_info"}, "Unknown command", SUPPORTED),
        ({"action": ["status"]}, "Unknown command", SUPPORTED),
        ({"hash": None}, MALFORMED, "Hash field missing"),
        ({"hash": ""}, "Bad block hash", "Hash is empty. Expecting a hex string"),
        ({"hash": ROOT_A[2:]}, "Bad block hash", "Hash is too short (should be 32 bytes)"),
        ({"hash": ROOT_A + "00"}, "Bad block hash", "Hash is too long (should be 32 bytes)"),
        *[({"hash": bad}, "Bad block hash", "Expecting a hex string") for bad in (ROOT_A[1:], "zz", 7, {})],
        ({"work": None}, MALFORMED, "Work field missing"),
        ({"work": ""}, MALFORMED, "Work is empty. Expecting a hex string"),
        ({"work": WORK_A + "00"}, MALFORMED, "Work is too long (should be 8 bytes)"),
        *[({"work": bad}, MALFORMED, "Expecting a hex string for work") for bad in ("abc", "xy", 12)],
        ({"difficulty": 12}, MALFORMED, "Expecting a hex string for difficulty"),
        *[({"difficulty": bad}, MALFORMED, NOT_U64) for bad in ("", "f" * 17, "-1", "hard")],
        *[
            ({"multiplier": bad}, MALFORMED, "Expecting a positive number for multiplier")
            for bad in ("0", -1, "nan", "inf", "x", True, [1], 10**400)
        ],
        ({"action": "benchmark"}, MALFORMED, "count field missing"),
        *[
            ({"action": "benchmark", "count": bad}, MALFORMED, "Expecting a positive number for count")
            for bad in (0, "-1", 1.5, "x", True)
        ],
        (PRECACHE | {"hashes": ROOT_A}, "Bad block hash", "Expecting an array of hex strings for hashes"),
        (PRECACHE | {"hashes": [ROOT_B, 7]}, "Bad block hash", "hashes[1]: Expecting a hex string"),
        ({"version": "work_2"}, "Bad work version", None),
        ({"block": FIRST_BLOCK}, "Root mismatch for block", None),
        ({"block": "{"}, "Block is invalid", "Expecting a block with a valid previous or account"),
    ],
)
def test_errors(server, fields, error, hint):
    request = {"action": "work_validate", "hash": ROOT_A, "work": WORK_A} | fields
    assert server.call(**request) == (400, {"error": error} | ({"hint": hint} if hint else {}))


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff", b"action=status", b"[", b'{"a":' * 12_000, b'{"hash":' + b"[" * 60_000],
    ids=len,
)
def test_a_body_that_is_not_json(server, body):
    status, _, reply = server.request("POST", "/", body)
    assert (status, json.loads(reply)) == (400, {"error": MALFORMED})


@pytest.mark.parametrize("method", ["GET", "PUT", "OPTIONS"])
def test_only_post(server, method):
    status, _, reply = server.request(method)
    assert (status, json.loads(reply)) == (405, {"error": "Can only POST requests"})


def test_any_path_and_content_type_on_one_connection(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.connect()
    first = connection.sock
    for path, kind in [
        ("/", None),
        ("/metrics", "text/plain"),
        ("/a?b", "application/x-www-form-urlencoded"),
    ]:
        connection.request(
            "POST", path, b'\xef\xbb\xbf{"action":"status"}', {"Content-Type": kind} if kind else {}
        )
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "application/json"
        assert json.load(response)["generating"] == "0"
    assert connection.sock is first
    connection.close()


@pytest.mark.parametrize("header", ["X: y", "Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_curl(server, header):
    body = json.dumps({"action": "work_generate", "hash": ROOT_A, "difficulty": EASY})
    options = ["-sS", "--noproxy", "*", "--expect100-timeout", "60", "-H", header, "-d", body]
    reply = subprocess.check_output([program("curl"), *options, server.url])
    assert solves(ROOT_A, json.loads(reply)["work"], EASY)


def test_nanopy(server):
    client = nanopy.rpc.HTTP(server.url)  # It checks every reply against a schema.
    client.api.trust_env = False
    work = client.work_generate(GENESIS_KEY, difficulty=EASY, account=GENESIS, block=FIRST_BLOCK)["work"]
    assert solves(GENESIS_KEY, work, EASY)
    assert client.work_validate(WORK_B, ROOT_B, multiplier=1)["valid_all"] == "1"


def test_nanorpc(server):
    async def main():
        client = NanoRpcTyped(server.url)
        work = (await client.work_generate(ROOT_B, difficulty=EASY, use_peers=True))["work"]
        assert solves(ROOT_B, work, EASY)
        assert (await client.work_validate(work, ROOT_B, difficulty=EASY))["valid"] == "1"
        assert "error" not in await client.work_cancel(ROOT_B)

    asyncio.run(main())


def as_a_node(server, **fields):
    body = json.dumps(fields, indent=4).encode() + b"\n"
    head = "POST / HTTP/1.1\r\nHost: ::ffff:127.0.0.1\r\nContent-Type: application/json"
    return server.connect(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)


def test_a_node_whose_request_we_win_and_one_that_another_peer_wins(server):
    won, lost = numbered_roots(2)
    status, reply = read_reply(as_a_node(server, action="work_generate", hash=won, difficulty=EASY))
    assert status == 200
    assert solves(won, reply["work"], EASY)

    with as_a_node(server, action="work_generate", hash=lost, difficulty=IMPOSSIBLE, account=GENESIS):
        server.await_searches(1)
    as_a_node(server, action="work_cancel", hash=lost).close()
    wait_until(lambda: f"work_cancel {lost}: ok" in server.log)


def test_banano_has_its_own_thresholds():
    with serving("--network", "banano") as server:
        assert server.call("work_validate", hash=ROOT_A, work=WORK_A)[1]["valid_all"] == "1"
        assert server.call("benchmark", count=1, difficulty=TRIVIAL)[1]["multiplier"] == f"{2**-19:.19f}"
        _, reply = server.call("benchmark", count=1)
        assert (reply["difficulty"], reply["multiplier"]) == ("fffffe0000000000", "1")
