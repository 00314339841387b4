"""The real server in its own process on loopback, and a plain HTTP client for it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support import POWSMITH, wait_until


def post_bytes(fields):
    body = json.dumps(fields).encode()
    return b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def unfinished_headers(kibibytes):
    lines = (b"X-%d: %s\r\n" % (number, b"a" * 7900) for number in range(kibibytes // 8))
    return b"POST / HTTP/1.1\r\nHost: localhost\r\n" + b"".join(lines)


def _allow_open_files(count):
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def read_reply(connection):
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)


class Server:
    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path
        self.port = int(wait_until(self._listening)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def _listening(self):
        assert self.process.poll() is None, self.log
        return re.search(r"listening on \S+:(\d+)\s", self.log)

    @property
    def log(self):
        return self._log_path.read_text()

    def request(self, method, path="/", body=None, headers=None, host="127.0.0.1"):
        with contextlib.closing(http.client.HTTPConnection(host, self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def call(self, action, headers=None, **fields):
        status, _, body = self.request("POST", "/", json.dumps({"action": action, **fields}), headers)
        return status, json.loads(body)

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    @contextlib.contextmanager
    def stalled(self, count, data):
        """Connections that have each sent `data`, or as much of it as the server took."""
        _allow_open_files(count + 200)
        with contextlib.ExitStack() as connections:
            for _ in range(count):
                connection = connections.enter_context(self.connect())
                with contextlib.suppress(ConnectionError):
                    connection.sendall(data)
            yield

    def begin(self, action, **fields):
        """Send a request, and leave its reply to `read_reply`."""
        return self.connect(post_bytes({"action": action, **fields}))

    def metric(self, name):
        """The sum over the metric's samples that start with `name`, which may include labels."""
        lines = self.request("GET", "/metrics")[2].decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"powsmith_{name}"))

    def status(self):
        return self.call("status")[1]

    def await_line(self, words):
        wait_until(lambda: words in self.log)

    def await_searches(self, count):
        wait_until(lambda: self.metric("nano_searches") == count)


@contextlib.contextmanager
def serving(*options, listen=("-l", "127.0.0.1:0"), devices=("-c", "1"), env=None):
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory) / "log"
        command = [*POWSMITH, "nano", "serve", *listen, *devices, *map(str, options)]
        env = {"POWSMITH_NANO_STATE_DIR": directory} | (env or {})
        with (
            log_path.open("wb") as log,
            subprocess.Popen(command, stderr=log, env=os.environ | env) as process,
        ):
            try:
                yield Server(process, log_path)
            finally:
                process.kill()
