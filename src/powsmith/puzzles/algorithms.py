"""Puzzles by the names that users type: a record for each built-in one, and for one of their own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from powsmith.compiler.kernel import DATA_END
from powsmith.puzzles import naming, nano, sha256d, webcash
from powsmith.puzzles.base import Job, Puzzle
from powsmith.puzzles.nfactor import parse_schedule

if TYPE_CHECKING:
    from powsmith.puzzles.prefix import Prefix

BIP_320_MASK = 0x1FFFE000
_HEADER = (7).to_bytes(4, "little") + bytes(range(64)) + (1_400_000_000).to_bytes(4, "little") + bytes(8)


class Algorithm(NamedTuple):
    name: str
    make: Callable[..., Job]  # Of a message and a target, and of a version mask if it `rolls`.
    sample: Callable[[], Job]  # A typical job that will not be solved, for timing and for showing its kernel.
    digest: Callable[[bytes], bytes] | None = None  # Of a whole message, if the host can compute it alone.
    headers: bool = False  # Its message is a block header.
    rolls: bool = False  # It can vary the header's version.
    several: bool = False  # `make` takes a list of messages, one for each row.
    own: bool = False  # It is the user's: a message is the job's data, and holds no nonce.
    prefix: "Prefix | None" = None  # It is this one's `raw_job`, whose rows and nonces stand for numbers.
    like: Job | None = None  # The user's job, if a job was named.

    def job(self, messages: Sequence[bytes], target: int, version_mask: int = 0) -> Job:
        if version_mask and not self.rolls:
            raise ValueError(f"only sha256d rolls the version, not {self.name}")
        if self.several:
            return self.make(messages, target)
        if len(messages) != 1:
            raise ValueError(f"{self.name} takes one message, not {len(messages)}")
        return self.make(messages[0], target, version_mask) if self.rolls else self.make(messages[0], target)


def _nano() -> Algorithm:
    return Algorithm("nano", nano.job, partial(nano.job, bytes(range(32)), (1 << 64) - 1), nano.digest)


def _sha256d(sample_mask: int = 0) -> Algorithm:
    sample = partial(sha256d.job, _HEADER, 0, sample_mask)
    return Algorithm("sha256d", sha256d.job, sample, sha256d.digest, headers=True, rolls=True)


def _webcash() -> Algorithm:
    sample = partial(webcash.stamped, bytes(range(32, 128)), 1_800_000_000, 256)
    return Algorithm("webcash", webcash.job, sample, webcash.digest, several=True)


def _memory_hard(family: str, n_of: Callable[[bytes], int]) -> Algorithm:
    from powsmith.puzzles import scrypt

    def make(header: bytes, target: int) -> Job:
        return scrypt.job(family, header, n_of(header), target)

    return Algorithm(family, make, partial(make, _HEADER, 0), headers=True)


def _scrypt(parameter: str = "1024") -> Algorithm:
    from powsmith.puzzles.scrypt import check_n

    if not parameter.isdecimal():
        raise ValueError(f"scrypt's N must be a number, not {parameter!a}")
    n = check_n(int(parameter))
    return _memory_hard("scrypt", lambda _: n)


def _scrypt_jane(parameter: str = "YAC") -> Algorithm:
    schedule = parse_schedule(parameter)
    return _memory_hard("scrypt-jane", lambda header: 2 << schedule.nfactor(header))


def _address(name: str) -> Algorithm:
    from powsmith.puzzles import addresses

    scheme = addresses.SCHEMES[name]
    return Algorithm(name, scheme.job, scheme.sample, scheme.digest)


def of(own: "Puzzle | Job | Prefix") -> Algorithm:
    """The messages of a user's puzzle are the job's data, and then each row's if it has a table.

    A job also gives what a puzzle cannot say: its rows, its scratchpad's size, and typical data.
    """
    if not isinstance(own, Puzzle | Job):
        return of(own.raw_job(0))._replace(prefix=own)
    like = own if isinstance(own, Job) else None
    puzzle = own.puzzle if isinstance(own, Job) else own

    def make(messages: Sequence[bytes], target: int) -> Job:
        data, *table = messages
        _check_sizes(puzzle, data, table)
        if like and not table:
            return Job(puzzle, data, target, rows=like.rows, table=like.table, pad_lines=like.pad_lines)
        pad_lines = like.pad_lines if like else 0
        return Job(puzzle, data, target, rows=len(table) or 1, table=b"".join(table), pad_lines=pad_lines)

    def sample() -> Job:
        never = puzzle.zero_bits(8 * puzzle.digest_size)
        if like:
            return Job(
                puzzle,
                like.data,
                never,
                like.check,
                rows=like.rows,
                table=like.table,
                pad_lines=like.pad_lines,
            )
        # More rows of a hash that ignores them would count as hashes and cost nothing.
        rows = 256 if puzzle.trace().has_rows else 1
        return Job(puzzle, bytes(puzzle.data_size), never, rows=rows, table=bytes(rows * puzzle.row_size))

    return Algorithm(puzzle.name, make, sample, several=True, own=True, like=like)


def _check_sizes(puzzle: Puzzle, data: bytes, table: Sequence[bytes]) -> None:
    if len(data) < puzzle.data_size or (len(data) > puzzle.data_size and not reads_further(puzzle)):
        raise ValueError(f"the data of {puzzle.name} are {puzzle.data_size} bytes, not {len(data)}")
    if table and not puzzle.row_size:
        raise ValueError(f"{puzzle.name} takes one message, not {1 + len(table)}")
    for row in table:
        if len(row) != puzzle.row_size:
            raise ValueError(f"a row of {puzzle.name} is {puzzle.row_size} bytes, not {len(row)}")


def reads_further(puzzle: Puzzle) -> bool:
    """Whether its hash calls `data_at`."""
    return any(node.imm == DATA_END for node in puzzle.trace().nodes)


def _own(place: str, name: str) -> Algorithm:
    from powsmith.puzzles.prefix import Prefix

    return of(naming.value(place, name, Puzzle, Job, Prefix))


class _Entry(NamedTuple):
    """A record is made when it is named, so that no command imports the puzzles of another."""

    record: Callable[..., Algorithm]
    parameter: str = ""  # What may follow the name after a colon.
    headers: bool = False  # Worth suggesting where a header's algorithm is wanted.
    scratchpad: bool = False


_ENTRIES = {
    "nano": _Entry(_nano),
    "sha256d": _Entry(_sha256d, headers=True),
    "sha256d+roll": _Entry(partial(_sha256d, BIP_320_MASK)),
    "webcash": _Entry(_webcash),
    "scrypt": _Entry(_scrypt, "N", headers=True, scratchpad=True),
    "scrypt-jane": _Entry(_scrypt_jane, "NFACTOR|COIN|start,min,max", headers=True, scratchpad=True),
    **{name: _Entry(partial(_address, name)) for name in ("create2", "create3", "createx", "solana")},
}


def _spellings(names: Sequence[str]) -> str:
    spelt = [f"{name}[:{_ENTRIES[name].parameter}]" if _ENTRIES[name].parameter else name for name in names]
    return f"{', '.join(spelt[:-1])} or {spelt[-1]}"


def _parse(text: str, usable: Sequence[str], otherwise: str = "") -> Algorithm:
    name, colon, parameter = (part.strip() for part in text.lower().partition(":"))
    entry = _ENTRIES.get(name)
    if not entry or (colon and not entry.parameter):
        raise ValueError(f"unknown algorithm {text!a}: use {_spellings(usable)}{otherwise}")
    return entry.record(parameter) if colon else entry.record()


def parse(text: str, *, suggest_scratchpads: bool = True) -> Algorithm:
    """A built-in name, `FILE.py:NAME` or `module:NAME`. The last two run the user's code."""
    own = naming.split(text)
    if own and own[0].lower() not in _ENTRIES:
        return _own(*own)
    usable = [name for name, entry in _ENTRIES.items() if suggest_scratchpads or not entry.scratchpad]
    return _parse(text, usable, ", or name your own Puzzle as FILE.py:NAME or module:NAME")


def parse_for_headers(text: str) -> Algorithm:
    """Built-in names only, so that a miner's settings never run code."""
    usable = [name for name, entry in _ENTRIES.items() if entry.headers]
    algorithm = _parse(text, usable)
    if not algorithm.headers:
        raise ValueError(f"{algorithm.name} has no block headers: use {_spellings(usable)}")
    return algorithm


def header_job(algorithm: str, header: bytes, target: int, version_mask: int = 0) -> Job:
    return parse_for_headers(algorithm).job([header], target, version_mask)


def sample(text: str) -> Job:
    return parse(text).sample()
