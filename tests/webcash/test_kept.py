"""Wallets, secrets and networks as people really keep them."""

import os
import re
import shlex
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
import trustme

from powsmith.webcash.storage import StorageError
from powsmith.webcash.wallet import Wallet
from tests.support import POWSMITH, run
from tests.webcash.server import Server, derived, sha256
from tests.webcash.support import (
    MASTER,
    Mining,
    arguments,
    balance,
    files,
    mine,
    webcash,
    write_wallet,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root can give files away")


@as_root
def test_a_run_as_root_leaves_every_file_to_the_wallets_owner(server, wallet):
    os.chown(write_wallet(wallet), 1234, 5678)
    mine(server, wallet, 1)
    assert webcash("check", server, wallet).returncode == 0
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in wallet.parent.iterdir()}
    names = [wallet.name, f"{wallet.name}.journal", f"{wallet.name}.journal.lock", "LOCK"]
    assert owners == dict.fromkeys(names, (1234, 5678))


@as_root
@pytest.mark.parametrize("mode", [0o600, 0o644, 0o666])
def test_another_users_wallet_is_named_as_such_and_left_to_them(wallet, monkeypatch, mode):
    before = write_wallet(wallet).read_bytes()
    wallet.chmod(mode)
    wallet.parent.chmod(0o777)
    # The folders above are root's alone, so the other user starts inside this one.
    monkeypatch.chdir(wallet.parent)
    monkeypatch.setattr(Path, "resolve", lambda path: path)
    os.seteuid(1234)
    try:
        with (
            pytest.raises(StorageError, match=r"belongs to another user \(0\)"),
            Wallet(Path(wallet.name)).edit(),
        ):
            pass
    finally:
        os.seteuid(0)
    assert (files(wallet), wallet.stat().st_uid) == ({wallet.name: before}, 0)


@pytest.mark.parametrize("command", ["mine", "check"])
def test_a_wallet_mounted_as_a_single_file_is_refused_with_the_cause(server, wallet, tmp_path, command):
    outside = write_wallet(tmp_path / "outside")
    before = outside.read_bytes()
    wallet.touch()
    mount = shlex.join(["mount", "--bind", str(outside), str(wallet)])
    if subprocess.run(f"unshare --mount {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("this user cannot mount a file")
    ours = shlex.join([*POWSMITH, *arguments(command, server, wallet)])
    script = ["unshare", "--mount", "sh", "-c", f"{mount} && exec {ours}"]
    result = subprocess.run(script, capture_output=True, text=True, timeout=60)
    assert (result.returncode, outside.read_bytes(), server.heard) == (1, before, set())
    assert "mounted as a single file" in result.stderr
    assert files(wallet) == {wallet.name: b""}


@pytest.mark.parametrize("suffix", ["", ".journal"])
@pytest.mark.parametrize("kind", ["device", "pipe", "huge"])
def test_a_file_without_end_is_refused_unread(wallet, suffix, kind):
    path = Path(f"{write_wallet(wallet)}{suffix}")
    path.unlink(missing_ok=True)
    if kind == "device":
        path.symlink_to("/dev/zero")
    elif kind == "pipe":
        os.mkfifo(path)
    else:
        path.touch()
        os.truncate(path, 1 << 40)
    result = run("webcash", "info", "--wallet", wallet)
    assert result.returncode == 2
    assert re.search("over the limit" if kind == "huge" else "no wallet file|not a plain file", result.stderr)


def test_a_master_secret_in_utf_16_is_named_as_such(server, wallet):
    result = webcash("recover", server, wallet, stdin=f"{MASTER}\r\n".encode("utf-16"))
    assert (result.returncode, wallet.exists(), b"UTF-16" in result.stderr) == (2, False, True)


def test_recover_crosses_the_gaps_that_the_reference_miner_leaves(server, wallet):
    server.bank.unspent = {sha256(derived(MASTER, "CHANGE", depth)): Decimal(1) for depth in (300, 1299)}
    copied = f'"{MASTER[:32]}\n  {MASTER[32:]}",\n'  # From a wallet's text, in an editor that wraps.
    assert webcash("recover", server, wallet, stdin=copied).stdout.endswith("balance: e2\n")


class Proxy(socketserver.ThreadingTCPServer):
    """Tunnels to one port on loopback, for those who give its password."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.asked = port, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        head = client.recv(65536).decode()
        self.asked.append(head.partition(" HTTP/")[0])
        if "Basic bWU6aHVudGVyMg==" not in head:  # me:hunter2
            client.sendall(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.port)) as far:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self._copy, args=(far, client), daemon=True).start()
            self._copy(client, far)

    @staticmethod
    def _copy(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            return


def test_https_proxy_is_honoured_and_its_password_is_not_shown(wallet, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    clean = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}

    def miner(server, **proxies):
        return Mining(
            server, wallet, env=clean | proxies | {"SSL_CERT_FILE": str(tmp_path / "authority.pem")}
        )

    with Server(tls=context) as server, Proxy(server.server_port) as proxy:
        with miner(server, HTTPS_PROXY=f"http://me:hunter3@{proxy.address}") as refused:
            refused.until(lambda: "the proxy answered HTTP 407" in refused.log)
        assert "hunter" not in refused.log
        with miner(server, HTTPS_PROXY=f"socks5://me:hunter3@{proxy.address}") as unfit:
            assert (unfit.wait(60), "hunter" in unfit.log, server.requests) == (2, False, [])

        proxy.asked.clear()
        with miner(server, HTTPS_PROXY=f"me:hunter2@{proxy.address}") as through:
            through.until(lambda: balance(wallet))
        assert set(proxy.asked) == {f"CONNECT 127.0.0.1:{server.server_port}"}

        before = balance(wallet)
        with miner(server, HTTPS_PROXY=proxy.address, NO_PROXY="127.0.0.1") as direct:
            direct.until(lambda: balance(wallet) > before)


def test_plain_http_goes_through_no_proxy(server, wallet):
    with Proxy(server.server_port) as proxy:
        env = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], proxy.address) | {"no_proxy": ""}
        assert webcash("check", server, write_wallet(wallet), env=env).returncode == 0
    assert (proxy.asked, bool(server.requests)) == ([], True)
