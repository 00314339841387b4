"""The miner's settings. Flags override the environment, which overrides a file.

Credentials belong to the URL that they came with: a layer that replaces the URLs does not inherit them.
"""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from powsmith import text
from powsmith.mining import foreign
from powsmith.mining.endpoint import Endpoint, parse_fingerprint, parse_url
from powsmith.net.settings import Layer, checked, from_environment, from_file, from_flags, path_in, variable

PASSWORD_VARIABLE = "POWSMITH_PASSWORD"
VARIABLES = "POWSMITH_MINE_"
_CREDENTIALS = ("user", "pass", "cookie", "tls-fingerprint")
_READERS = {"time-limit": text.seconds, "timeout": text.seconds, "duty": text.share}
_PAYOUTS = ("coinbase-addr", "coinbase-script")

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e15)]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """Each field is a long flag, and a key of the file."""

    algo: str | None = None
    url: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    password: tuple[str, ...] = msgspec.field(default=(), name="pass")
    userpass: tuple[str, ...] = ()  # `load` splits it into the two above.
    cookie: tuple[str, ...] = ()
    tls_fingerprint: tuple[str, ...] = ()
    coinbase_addr: str | None = None
    coinbase_script: str | None = None
    coinbase_sig: str = ""
    blocks: Count | None = None
    time_limit: Positive | None = None
    timeout: Positive = 120.0
    suggest_difficulty: Positive | None = None
    version_rolling: bool = True
    device: tuple[str, ...] = ()
    threads: Count | None = None
    memory: str | None = None
    duty: float = 1.0
    temp_limit: float | None = None
    metrics: str | int | None = None
    api: str | int | None = None
    verbose: bool = False
    quiet: bool = False
    json: bool = False

    def __repr__(self) -> str:
        return "Settings(...)"  # URLs, too, may hold passwords.

    def endpoints(self) -> list[Endpoint]:
        """The servers, in order of preference."""
        if not self.url:
            raise ValueError("name a pool or a node with -o URL")
        servers = self.servers_as_given()
        for server in servers:
            if server.is_pool and not server.user:
                raise ValueError(f"{server} needs a user: give -u USER")
            if not server.is_pool and not (server.cookie or server.password):
                raise ValueError(
                    f"{server} needs --cookie FILE, or -u USER and -p PASS (or {PASSWORD_VARIABLE})"
                )
        return servers

    def servers_as_given(self) -> list[Endpoint]:
        """Each with its own credentials, which may be incomplete."""
        servers = [parse_url(url) for url in self.url]
        users, passwords = self._for_each("--user", self.user), self._for_each("--pass", self.password)
        cookies = self._for_each("--cookie", self.cookie)
        takers = {
            server.is_pool
            for server, cookie in zip(servers, cookies, strict=True)
            if not server.password and (server.is_pool or not cookie)
        }
        if len(self.password) == 1 and len(takers) > 1:
            raise ValueError("a node's password must not go to a pool: give one --pass for each URL")
        pins = self._for_each("--tls-fingerprint", self.tls_fingerprint)
        if any(pins) and not any(server.uses_tls for server in servers):
            raise ValueError("--tls-fingerprint needs a stratum+ssl:// or https:// URL")
        return [_with_access(*row) for row in zip(servers, users, passwords, cookies, pins, strict=True)]

    def _for_each(self, flag: str, values: tuple[str, ...]) -> tuple[str, ...]:
        if len(values) <= 1:
            return (values or ("",)) * len(self.url)
        if len(values) != len(self.url):
            raise ValueError(
                f"give {flag} once, or once for each URL ({len(self.url)}), not {len(values)} times"
            )
        return values


def _with_access(server: Endpoint, user: str, password: str, cookie: str, pin: str) -> Endpoint:
    """What the URL itself says comes first."""
    uses_cookie = cookie and not server.is_pool and not server.password
    return dataclasses.replace(
        server,
        user=server.user or user.strip(),
        password=server.password or password,
        cookie=Path(cookie).expanduser() if uses_cookie else None,
        fingerprint=parse_fingerprint(pin) if pin and server.uses_tls else None,
    )


def load(
    flags: Mapping[str, object],
    environment: Mapping[str, str],
    file: Path | None = None,
    other_arguments: Sequence[str] = (),
) -> Settings:
    """`flags` maps long names to values, with None for a flag that was not given.

    `other_arguments` are those that are no flags of ours, and may be cpuminer's or cgminer's.
    """
    filed = _split_userpass(from_file(Settings, file, _READERS, foreign.from_json)) if file else {}
    if file and "cookie" in filed:
        filed["cookie"] = [path_in(file.parent, name) for name in filed["cookie"]]
    variables = _split_userpass(from_environment(Settings, environment, VARIABLES, _READERS))
    if password := variable(environment, PASSWORD_VARIABLE):
        variables["pass"] = [password]
    given = from_flags(Settings, foreign.from_arguments(other_arguments), _READERS)
    given = _split_userpass(given | from_flags(Settings, flags, _READERS))
    if "url" in given:  # If the environment names no URL, its credentials are for the flag's.
        variables.setdefault("url", given["url"])
    if "url" in variables and "pass" in variables and "pass" not in given:
        _check_password_is_free(filed, variables["url"])
    return checked(Settings, _override(_override(filed, variables), given))


def _split_userpass(values: Layer) -> Layer:
    if (pairs := values.pop("userpass", None)) is not None:
        if "user" in values or "pass" in values:
            raise ValueError("give userpass (-O), or user and pass (-u, -p), not both")
        if not all(":" in pair for pair in pairs):
            raise ValueError("userpass (-O) must be USER:PASS")
        values["user"] = [pair.partition(":")[0] for pair in pairs]
        values["pass"] = [pair.partition(":")[2] for pair in pairs]
    return values


def _override(below: Layer, above: Layer) -> Layer:
    kept = dict(below)
    if any(name in above for name in _PAYOUTS):
        kept = {name: value for name, value in kept.items() if name not in _PAYOUTS}
    if below.get("url") and above.get("url", below["url"]) != below["url"]:
        kept = {name: value for name, value in kept.items() if name not in _CREDENTIALS}
        kept |= _credentials_for(above["url"], below)
    return kept | above


def _servers(values: Layer) -> list[Endpoint]:
    """Those of a layer that is being replaced, which need not make sense any more."""
    with contextlib.suppress(ValueError):
        return checked(Settings, values).servers_as_given()
    return []


def _credentials_for(urls: Sequence[str], replaced: Layer) -> Layer:
    """A server that is named again keeps what was given for it."""
    known = {str(server): server for server in reversed(_servers(replaced))}
    servers = [known.get(str(parse_url(url))) for url in urls]
    columns = {
        "user": [server.user if server else "" for server in servers],
        "pass": [server.password if server else "" for server in servers],
        "cookie": [str(server.cookie) if server and server.cookie else "" for server in servers],
        "tls-fingerprint": [
            server.fingerprint.hex() if server and server.fingerprint else "" for server in servers
        ],
    }
    return {name: values for name, values in columns.items() if any(values)}


def _check_password_is_free(filed: Layer, urls: Sequence[str]) -> None:
    """A node in the file with no password of its own relies on the environment's, which is thus its own."""
    if "pass" in filed or "cookie" in filed:
        return
    nodes = {str(s) for s in map(parse_url, filed.get("url", ())) if not s.is_pool and not s.password}
    takers = {str(server) for server in map(parse_url, urls) if not server.password}
    if nodes and takers - nodes:
        raise ValueError(
            f"{PASSWORD_VARIABLE} is the password of the file's node, {min(nodes)}, and must not go to"
            f" {min(takers - nodes)}: give -p, or unset it"
        )
