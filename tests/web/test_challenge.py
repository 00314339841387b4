"""The example of a page that issues a challenge: its own server, and Chromium as the visitor."""

import hashlib
import itertools
import socket
import subprocess
import sys
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from examples.challenge import Gate
from tests.support import ROOT, free_port, wait_until


def solves(challenge, nonce, bits):
    return int(hashlib.sha256(f"{challenge}:{nonce}".encode()).hexdigest(), 16) >> 256 - bits == 0


def test_a_visitor_gets_in_once(page):
    port = free_port()

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, ROOT / "examples/challenge.py", "--bits", "17", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(listening)
            with page.expect_request("**/answer?*") as sent:
                page.goto(f"http://127.0.0.1:{port}/")
            expect(page.get_by_role("status")).to_contain_text("Welcome", timeout=60_000)
            assert solves(**dict(parse_qsl(urlsplit(sent.value.url).query)), bits=17)
            assert page.request.post(sent.value.url).status == 403
        finally:
            server.terminate()


def test_what_the_gate_refuses():
    def answer(challenge, right=True):
        return challenge, str(next(n for n in itertools.count() if solves(challenge, n, 6) == right))

    gate, stale = Gate(6), Gate(6, lifetime=-1)
    assert "does not solve" in gate.refusal(*answer(gate.issue(), right=False))
    assert "not from this server" in gate.refusal(*answer(stale.issue()))
    assert "has ended" in stale.refusal(*answer(stale.issue()))
    assert "decimal nonce" in gate.refusal(gate.issue(), "-1")
    assert gate.refusal(*answer(gate.issue())) is None
