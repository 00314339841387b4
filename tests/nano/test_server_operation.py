"""The server as an operator meets it: options, access, bad clients, metrics and shutdown."""

import json
import os
import re
import signal
import socket
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_A, ROOT_B, WORK_A, solves
from tests.nano.serving import post_bytes, read_reply, serving
from tests.support import run, wait_until

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
WALLET = "https://wallet.example"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    token_file = tmp_path_factory.mktemp("token") / "token"
    token_file.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    with serving("--token-file", token_file, "--allow-origin", "HTTPS://Wallet.Example:443/") as server:
        yield server


@pytest.mark.parametrize("offer", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}\xe9"])
def test_a_wrong_token_gets_nothing(guarded, offer):
    assert guarded.call("status", {"Authorization": offer})[0] == 401
    status, headers, _ = guarded.request("GET", "/metrics", headers={"Authorization": offer})
    assert (status, headers["WWW-Authenticate"]) == (401, "Bearer")


def test_the_token_opens_everything_and_health_needs_none(guarded):
    assert solves(
        ROOT_A, guarded.call("work_generate", BEARER, hash=ROOT_A, difficulty=EASY)[1]["work"], EASY
    )
    assert guarded.request("GET", "/metrics", headers=BEARER)[0] == 200
    assert guarded.request("GET", "/health")[::2] == (200, b'{"status":"ok"}')


def test_the_token_reaches_no_log_even_from_broken_http(guarded):
    guarded.request("POST", f"/?token={TOKEN}", json.dumps({"action": TOKEN}), BEARER)
    with guarded.connect(f"POST / HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode()) as connection:
        assert b" 400 " in connection.recv(100)
    wait_until(lambda: "broken HTTP" in guarded.log)
    assert TOKEN not in guarded.log + guarded.request("GET", "/metrics", headers=BEARER)[2].decode()


def test_an_allowed_origin_gets_its_grant_on_errors_too(guarded):
    status, headers, _ = guarded.request("OPTIONS", headers={"Origin": WALLET})
    assert (status, headers["Access-Control-Allow-Origin"]) == (204, WALLET)
    assert "Authorization" in headers["Access-Control-Allow-Headers"]
    for extra, expected in [(BEARER, 200), ({}, 401)]:
        status, headers, _ = guarded.request("POST", "/", '{"action":"status"}', {"Origin": WALLET} | extra)
        assert (status, headers["Access-Control-Allow-Origin"]) == (expected, WALLET)


@pytest.mark.parametrize("origin", ["https://other.example", f"{WALLET}.other.example", "null", ""])
def test_another_origin_starts_no_search(guarded, server, origin):
    body = json.dumps({"action": "work_precache", "hash": ROOT_B, "difficulty": IMPOSSIBLE})
    for each in (guarded, server):
        for method in ("OPTIONS", "POST"):
            status, headers, _ = each.request(method, "/", body, {"Origin": origin} | BEARER)
            assert (status, headers["Access-Control-Allow-Origin"]) == (403, None)
        assert each.call("status", BEARER)[1]["generating"] == "0"


def test_the_originals_flags_a_token_from_the_environment_and_every_origin():
    options = ["--shuffle", "--gpu-local-work-size", 64, "--allow-origin", "*", "--quiet"]
    with serving(*options, env={"POWSMITH_NANO_TOKEN": TOKEN}) as server:
        assert [server.call("status", {"Origin": WALLET} | extra)[0] for extra in ({}, BEARER)] == [401, 200]
        assert "status" not in server.log


def test_local_files_may_be_allowed_and_the_log_says_how():
    with serving("--allow-origin", "null", "--allow-origin", "file://") as server:
        origins = ("null", "file://", WALLET)
        assert [server.call("status", {"Origin": origin})[0] for origin in origins] == [200, 200, 403]
        server.await_line(f"Origin not allowed (Allow it with --allow-origin {WALLET})")
        assert "warning: any web site" in server.log


def test_version():
    assert run("nano", "serve", "--version").stdout == run("--version").stdout != ""


def test_the_log_tells_what_happened_and_nothing_else():
    with serving() as server:
        server.await_line("cpu is ready")
        for path in "/health", "/metrics":
            server.request("GET", path)
        server.call("status")
        server.call("work_validate", hash=ROOT_A, work=WORK_A, difficulty="receive")
        server.call("work_validate", hash=ROOT_A, work=WORK_A)
        server.call("work_validate", hash=ROOT_B, work=WORK_A)
        server.call("work_precache", hash=ROOT_A, difficulty=EASY)
        server.await_searches(0)
        server.call("work_generate", hash=ROOT_A, difficulty=EASY)
        server.await_line("work_generate")
        lines = server.log.partition("cpu is ready")[2].splitlines()[1:]
    assert sorted(re.sub(r"(,| after) [\d.]+ m?s$", "", line[20:]) for line in lines) == [
        f"127.0.0.1 work_generate {ROOT_A} {EASY}: cached",
        f"127.0.0.1 work_precache {ROOT_A} {EASY}: 1 queued, 0 cached",
        f"127.0.0.1 work_validate {ROOT_A}: enough only to receive",
        f"127.0.0.1 work_validate {ROOT_A}: valid",
        f"127.0.0.1 work_validate {ROOT_B}: invalid",
        f"precache {ROOT_A} {EASY}: found",
    ]


def test_by_default_both_loopback_addresses_answer():
    try:
        for host, family in [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)]:
            socket.create_server((host, 7076), family=family).close()
    except OSError as error:
        pytest.skip(f"port 7076 is not free on both loopback addresses: {error}")
    with serving(listen=()) as server:
        assert server.port == 7076
        assert [server.request("GET", "/health", host=host)[0] for host in ("127.0.0.1", "::1")] == [200, 200]
        assert "warning" not in server.log


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="there is no IPv6")
def test_the_nodes_spelling_of_an_ipv4_address():
    with serving(listen=("-l", "[::ffff:127.0.0.1]:0")) as server:
        assert server.call("status")[0] == 200


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        (["-l", "nowhere"], {}, "not an address"),
        (["-g", "0"], {}, "PLATFORM:DEVICE"),
        (["--gpu", "0:0", "1"], {}, "such as 0:0, not '1'"),
        (["7076"], {}, "'7076' follows no option"),
        (["--token-file", "nowhere"], {}, "cannot read the token from nowhere"),
        ([], {"POWSMITH_NANO_MAX_QUEUE": "0"}, "POWSMITH_NANO_MAX_QUEUE: Expected `int` >= 1"),
        ([], {"POWSMITH_NANO_TOKEN_FILE": ""}, "POWSMITH_NANO_TOKEN_FILE is empty"),
        (["--allow-origin", "wallet.example"], {}, "not an origin"),
        (["--cache-size", 2**64], {}, "--cache-size: Expected `int` <= 1000000000"),
        (["--timeout", "0"], {}, "--timeout"),
        (["--network", "x"], {}, "unknown network"),
        ([], {"POWSMITH_NANO_TOKEN": " "}, "POWSMITH_NANO_TOKEN is empty"),
        (["--token-file", os.devnull], {}, "the token is empty"),
        (["--token-file", "/dev/zero"], {}, "over the limit of 8.00 KiB"),
    ],
)
def test_a_bad_option_is_one_line(options, env, cause):
    result = run("nano", "serve", "-l", "127.0.0.1:0", *options, env=env)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_the_originals_gpu_is_an_opencl_device():
    result = run("nano", "serve", "-l", "127.0.0.1:0", "-g", "97:98:1048576", "97:99")
    assert result.returncode in (1, 2)  # There is no OpenCL here, or no such device.
    assert "opencl" in result.stderr


def test_a_busy_port_is_named(server):
    result = run("nano", "serve", "-c", 1, "-l", f"127.0.0.1:{server.port}")
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1:{server.port}" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 1000000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfffff\r\n" + b" " * 70_000],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_before_it_ends(server, rest):
    status, reply = read_reply(server.connect(b"POST / HTTP/1.1\r\nHost: x\r\n" + rest))
    assert (status, reply["error"]) == (413, "Request too large")


def test_slow_and_silent_connections_hold_nobody_up(server):
    request = post_bytes({"action": "status"})
    stalled = {length: server.connect(request[:length]) for length in range(len(request))}
    assert server.call("status")[0] == 200
    for length, connection in stalled.items():
        connection.sendall(request[length:])
        assert read_reply(connection)[0] == 200


def test_metrics_and_the_log_follow_requests(server):
    server.call("work_generate", hash=ROOT_A, difficulty=EASY)
    server.call("work_generate", hash="\x1b[2J\n")
    families = text_string_to_metric_families(server.request("GET", "/metrics")[2].decode())
    samples = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert samples["powsmith_nano_requests_total", "work_generate"] == 2
    assert samples["powsmith_nano_errors_total", "Bad block hash"] == 1
    assert samples["powsmith_nano_work_seconds_count",] == 1
    assert samples["powsmith_hashes_total", "cpu"] > 0
    wait_until(lambda: "work_generate: Bad block hash (Expecting a hex string)" in server.log)
    assert f"127.0.0.1 work_generate {ROOT_A} {EASY}: ok" in server.log


@pytest.mark.skipif(sys.platform == "win32", reason="signals cannot be sent to one process")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_shutdown_answers_those_who_wait(stop):
    with serving() as server, server.connect(), server.connect(post_bytes({"action": "status"})[:-1]):
        caller = server.begin("work_generate", hash=ROOT_A, difficulty=IMPOSSIBLE)
        server.await_searches(1)
        server.process.send_signal(signal.Signals[stop])
        assert read_reply(caller) == (200, {"error": "Cancelled"})
        assert server.process.wait(60) == 0
        assert server.log.endswith(f" stopped by {stop}\n")
        assert " error: " not in server.log
