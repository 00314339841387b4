"""Where a server listens."""

import ipaddress
import re
from typing import NamedTuple

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]:|(?P<name>[\w.-]*):)?(?P<port>\d{1,5})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def parse_address(text: str, default_host: str = "127.0.0.1") -> Address:
    """Read `HOST:PORT`, `[IPV6]:PORT`, or a bare port, which means `default_host`."""
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match["port"]) > 65535:
        raise ValueError(f"{text[:100]!a} is not an address such as 9100, 127.0.0.1:9100 or [::1]:9100")
    return Address(match["ipv6"] or (match["name"] or default_host).lower(), int(match["port"]))
