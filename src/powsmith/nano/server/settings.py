"""The server's options, from flags, the environment and a TOML file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from platformdirs import user_state_path

from powsmith import text
from powsmith.net import read_text, settings

PREFIX = "POWSMITH_NANO_"
MAX_TOKEN_FILE = 8 << 10
_READERS = {"timeout": text.seconds}

Positive = Annotated[int, Meta(ge=1, le=10**9)]
Count = Annotated[int, Meta(ge=0, le=10**9)]


class Settings(msgspec.Struct, frozen=True, rename="kebab"):
    listen_address: tuple[str | int, ...] = ()
    network: str = "nano"
    device: tuple[str, ...] = ()
    threads: Positive | None = None
    token: str | None = None  # It has no flag, which every user of the machine could read.
    token_file: str | None = None
    allow_origin: tuple[str, ...] = ()
    max_difficulty: str | None = None
    max_queue: Positive = 4096
    timeout: Annotated[float, Meta(gt=0, le=1e9)] = 600
    cache_size: Count = 50_000
    state_dir: str | None = None
    persist: bool = True
    quiet: bool = False
    # nano-work-server's.
    cpu_threads: Count = 0
    gpu: tuple[str, ...] = ()
    gpu_local_work_size: Positive | None = None
    shuffle: bool = False

    def state_folder(self) -> Path | None:
        if not (self.persist and self.cache_size):
            return None
        return Path(self.state_dir) if self.state_dir else user_state_path("powsmith", appauthor=False)

    def read_token(self) -> str | None:
        """An empty token is kept, so that it is refused rather than leaving the server open."""
        if self.token_file is None:
            return self.token and self.token.strip()
        try:
            return read_text(Path(self.token_file), MAX_TOKEN_FILE).strip()
        except OSError as error:
            raise ValueError(f"cannot read the token from {self.token_file}: {error.strerror}") from None


def load(flags: Mapping[str, object], environment: Mapping[str, str], file: Path | None) -> Settings:
    if file is None and (named := settings.variable(environment, f"{PREFIX}CONFIG")):
        file = Path(named)
    values = _plain(settings.from_file(Settings, file, _READERS), file.parent) if file else {}
    values |= _plain(settings.from_environment(Settings, environment, PREFIX, _READERS))
    values |= _plain(settings.from_flags(Settings, flags, _READERS))
    loaded = settings.checked(Settings, values)
    if loaded.token is None and loaded.token_file is None:
        # Such a variable is usually a secret that did not arrive.
        for name in f"{PREFIX}TOKEN", f"{PREFIX}TOKEN_FILE":
            if name in environment:
                raise ValueError(f"{name} is empty: a token must be given, or the variable removed")
    return loaded


def _plain(layer: settings.Layer, folder: Path = Path()) -> settings.Layer:
    """Spell each thing one way, so that it overrides what a lower layer says of it in any other way."""
    given = settings.checked(Settings, layer)
    if given.gpu or given.cpu_threads:
        devices = [*given.device, *map(opencl_name, given.gpu), *(["cpu"] if given.cpu_threads else [])]
        layer["device"] = list(dict.fromkeys(devices))
    if given.cpu_threads:
        layer["threads"] = given.cpu_threads
    for name in layer.keys() & {"token-file", "state-dir"}:
        layer[name] = settings.path_in(folder, layer[name])
    if given.token is not None:
        layer.setdefault("token-file", None)
    return layer


def opencl_name(gpu: str) -> str:
    match = re.fullmatch(r"(\d+):(\d+)(:\d+)?", gpu.strip(), re.ASCII)
    if not match:
        raise ValueError(
            f"--gpu takes PLATFORM:DEVICE[:THREADS], such as 0:0, not '{text.printable(gpu, 40)}'"
        )
    return f"opencl:{int(match[1])}.{int(match[2])}"
