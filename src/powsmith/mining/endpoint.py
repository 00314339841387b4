"""A server's address and the credentials for it."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from powsmith.net import Address, quote
from powsmith.text import hex_bytes

_POOL_SCHEMES = ("stratum+tcp", "stratum+ssl", "stratum+tls", "stratum+tcps")
_NODE_PORTS = {"http": 80, "https": 443}
_LONGEST_PLAIN_PATH = len("/wallet/")


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    address: Address
    path: str = field(default="", repr=False)  # Hosted nodes put an access token here.
    user: str = ""
    password: str = field(default="", repr=False)
    cookie: Path | None = None
    fingerprint: bytes | None = None

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"

    @property
    def is_pool(self) -> bool:
        return self.scheme in _POOL_SCHEMES

    @property
    def uses_tls(self) -> bool:
        return self.scheme not in ("stratum+tcp", "http")

    def quote(self, text: object, *more_secrets: str) -> str:
        """The server's words, made fit for a log even if it echoes the request back."""
        token = self.path if len(self.path) > _LONGEST_PLAIN_PATH else ""
        return quote(text, self.password, token, *more_secrets)


def parse_url(url: str) -> Endpoint:
    """Errors never repeat the URL, because it may hold a password."""
    if "://" not in url:
        raise ValueError("the URL has no scheme: put stratum+tcp:// before a pool, or http:// before a node")
    try:
        parts = urlsplit(url.strip())
        port = parts.port if parts.port is not None else _NODE_PORTS.get(parts.scheme)
        host = parse_host(parts.hostname or "")
    except ValueError:
        parts = None
    if parts is None or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError("a URL must look like stratum+tcp://HOST:PORT or http://[USER:PASS@]HOST:PORT")
    if parts.scheme not in (*_POOL_SCHEMES, *_NODE_PORTS):
        raise ValueError("a URL must start with stratum+tcp://, stratum+ssl://, http:// or https://")
    if not port:
        raise ValueError(f"the URL of {host} needs a port, such as :3333")
    path = parts.path + (f"?{parts.query}" if parts.query else "")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return Endpoint(parts.scheme, Address(host, port), path, user, password)


def is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def parse_host(text: str) -> str:
    """A host in the one spelling that both the resolver and our comparisons see."""
    if is_ip_address(text):
        return text.lower()
    host = text.encode("idna").decode().lower().removesuffix(".")
    if not host.replace(".", "").replace("-", "").replace("_", "").isalnum():
        raise ValueError("that is not a host name")
    return host


def parse_fingerprint(text: str) -> bytes:
    """Read a certificate's SHA-256, bare or as `openssl x509 -fingerprint -sha256` prints it."""
    return hex_bytes(text.rpartition("=")[2].replace(":", ""), "the TLS fingerprint (SHA-256)", 32)
