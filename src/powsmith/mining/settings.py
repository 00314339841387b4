"""The miner's settings. Flags override the environment, which overrides a TOML file."""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from powsmith.mining.endpoint import Endpoint, parse_fingerprint, parse_url

PASSWORD_VARIABLE = "POWSMITH_PASSWORD"
MAX_FILE = 1 << 20
_REPEATABLE = ("url", "user", "pass", "userpass", "cookie", "tls-fingerprint", "device")

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e15)]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """Each field is a long flag, and a key of the file."""

    algo: str | None = None
    url: tuple[str, ...] = ()
    user: tuple[str, ...] = ()
    password: tuple[str, ...] = msgspec.field(default=(), name="pass")
    cookie: tuple[str, ...] = ()
    tls_fingerprint: tuple[str, ...] = ()
    coinbase_addr: str | None = None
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

    def __repr__(self) -> str:
        return "Settings(...)"  # URLs, too, may hold passwords.

    def endpoints(self) -> list[Endpoint]:
        """The servers, in order of preference."""
        if not self.url:
            raise ValueError("name a pool or a node with -o URL")
        servers = [parse_url(url) for url in self.url]
        passwords = self._for_each("--pass", self.password)
        takers = {server.is_pool for server in servers if not server.password}
        if len(self.password) == 1 and len(takers) > 1 and not self.cookie:
            raise ValueError("a node's password must not go to a pool: give one --pass for each URL")
        users, cookies = self._for_each("--user", self.user), self._for_each("--cookie", self.cookie)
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
    server = dataclasses.replace(
        server,
        user=server.user or user.strip(),
        password=server.password or password,
        cookie=Path(cookie).expanduser() if uses_cookie else None,
        fingerprint=parse_fingerprint(pin) if pin and server.uses_tls else None,
    )
    if server.is_pool and not server.user:
        raise ValueError(f"{server} needs a user: give -u USER")
    if not server.is_pool and not (server.cookie or server.password):
        raise ValueError(f"{server} needs --cookie FILE, or -u USER and -p PASS (or {PASSWORD_VARIABLE})")
    return server


def load(flags: Mapping[str, object], environment: Mapping[str, str], file: Path | None = None) -> Settings:
    """`flags` maps long names to values, with None for a flag that was not given."""
    merged = _read(file) if file else {}
    if password := environment.get(PASSWORD_VARIABLE):
        merged["pass"] = [password]
    merged |= _normalised({name: value for name, value in flags.items() if value is not None})
    return _validated(merged, "--")


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE + 1)
        if len(text) > MAX_FILE:
            raise ValueError(f"it is longer than {MAX_FILE:,} characters")
        values = _normalised(tomllib.loads(text))
        settings = _validated(values, "")
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file} must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file}: {error}") from None
    values["cookie"] = [name and str(file.parent / Path(name).expanduser()) for name in settings.cookie]
    return values


def _normalised(given: Mapping[str, object]) -> dict[str, Any]:
    values: dict[str, Any] = {name.lower().replace("_", "-"): value for name, value in given.items()}
    for name in _REPEATABLE:
        if name in values and not isinstance(values[name], list):
            values[name] = [values[name]]
    if (pairs := values.pop("userpass", None)) is not None:
        if "user" in values or "pass" in values:
            raise ValueError("give userpass (-O), or user and pass (-u, -p), not both")
        if not all(isinstance(pair, str) and ":" in pair for pair in pairs):
            raise ValueError("userpass (-O) must be USER:PASS")
        values["user"] = [pair.partition(":")[0] for pair in pairs]
        values["pass"] = [pair.partition(":")[2] for pair in pairs]
    return values


def _validated(values: Mapping[str, object], prefix: str) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        problem = problem.replace("Object contains unknown field", "there is no option")
        raise ValueError(f"{prefix}{where.rstrip('`')}: {problem}" if where else problem) from None
