"""Nothing that callers send, or that the log's reader fails to do, wedges the server."""

import contextlib
import re
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_A, TRIVIAL, numbered_roots, solves
from tests.nano.serving import post_bytes, serving, unfinished_headers
from tests.support import POWSMITH

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and limits on files")


@pytest.mark.parametrize("kibibytes", [32, 128], ids=["just within the limit", "past it"])
def test_two_thousand_unfinished_headers_cost_little_and_keep_nobody_out(kibibytes):
    with serving() as server:
        memory = psutil.Process(server.process.pid).memory_info
        before = memory().rss
        with server.stalled(2000, unfinished_headers(kibibytes)):
            assert solves(ROOT_A, server.call("work_generate", hash=ROOT_A, difficulty=EASY)[1]["work"], EASY)
            assert memory().rss - before < 200 << 20


def test_requests_piled_up_behind_a_waiting_one_are_left_unread(server):
    with server.begin("work_generate", hash=ROOT_A, difficulty=IMPOSSIBLE) as connection:
        server.await_searches(1)
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                connection.sendall(post_bytes({"action": "status"}) * 1000)
        server.call("work_cancel", hash=ROOT_A)


def test_with_its_log_unread_and_amid_a_flood_it_answers_and_stops():
    command = [*POWSMITH, "nano", "serve", "-c", "1", "-l", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        port = next(match[1] for line in process.stderr if (match := re.search(rb"listening.*:(\d+)", line)))
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", int(port)), timeout=60))
        asks = [
            {"action": "work_generate", "hash": root, "difficulty": TRIVIAL} for root in numbered_roots(99)
        ]

        def flood():
            with contextlib.suppress(OSError):
                while True:
                    connection.sendall(b"".join(map(post_bytes, asks)))

        threading.Thread(target=flood, daemon=True).start()
        answers = 0
        while answers < 3000:  # A pipe holds the lines of 500.
            replies = connection.recv(1 << 16)
            assert replies
            answers += replies.count(b"}")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
