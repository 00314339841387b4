"""The built-in puzzles by the names that users type."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.puzzles import nano, sha256d, webcash
from powsmith.puzzles.base import Job
from powsmith.puzzles.nfactor import parse_schedule

NAMES = "nano, sha256d, webcash, scrypt[:N] or scrypt-jane[:NFACTOR|COIN|start,min,max]"
BIP_320_MASK = 0x1FFFE000
DIGESTS: dict[str, Callable[[bytes], bytes]] = {
    "nano": nano.digest,
    "sha256d": sha256d.digest,
    "webcash": webcash.digest,
}


class Algorithm(NamedTuple):
    name: str
    n: Callable[[bytes], int] | None = None  # For the scrypt family: N, given the header.

    def job(self, messages: Sequence[bytes], target: int, version_mask: int = 0) -> Job:
        """`messages` is one root, one header, or Webcash prefixes."""
        if version_mask and self.name != "sha256d":
            raise ValueError(f"only sha256d rolls the version, not {self.name}")
        if self.name == "webcash":
            return webcash.job(messages, target)
        if len(messages) != 1:
            raise ValueError(f"{self.name} takes one message, not {len(messages)}")
        if self.n:
            from powsmith.puzzles import scrypt

            return scrypt.job(self.name, messages[0], self.n(messages[0]), target)
        if self.name == "nano":
            return nano.job(messages[0], target)
        return sha256d.job(messages[0], target, version_mask)


def parse(text: str) -> Algorithm:
    name, colon, parameter = (part.strip() for part in text.lower().partition(":"))
    if name in DIGESTS and not colon:
        return Algorithm(name)
    if name == "scrypt":
        from powsmith.puzzles.scrypt import check_n

        if colon and not parameter.isdecimal():
            raise ValueError(f"scrypt's N must be a number, not {parameter!a}")
        n = check_n(int(parameter) if colon else 1024)
        return Algorithm(name, lambda _: n)
    if name == "scrypt-jane":
        schedule = parse_schedule(parameter if colon else "YAC")
        return Algorithm(name, lambda header: 2 << schedule.nfactor(header))
    raise ValueError(f"unknown algorithm {text!a}: use {NAMES}")


def header_job(algorithm: str, header: bytes, target: int, version_mask: int = 0) -> Job:
    return parse_for_headers(algorithm).job([header], target, version_mask)


def parse_for_headers(text: str) -> Algorithm:
    algorithm = parse(text)
    if algorithm.name in ("nano", "webcash"):
        raise ValueError(f"{algorithm.name} has no block headers: use sha256d, scrypt or scrypt-jane")
    return algorithm


def sample(text: str) -> Job:
    """A typical job that will not be solved, for timing and for showing its kernel."""
    rolling = text.strip().lower() == "sha256d+roll"
    algorithm = parse("sha256d" if rolling else text)
    if algorithm.name == "nano":
        return nano.job(bytes(range(32)), (1 << 64) - 1)
    if algorithm.name == "webcash":
        return webcash.stamped(bytes(range(32, 128)), 1_800_000_000, 256)
    header = (7).to_bytes(4, "little") + bytes(range(64)) + (1_400_000_000).to_bytes(4, "little") + bytes(8)
    return algorithm.job([header], 0, BIP_320_MASK if rolling else 0)
