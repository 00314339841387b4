"""What an export is of: a puzzle, a kind of condition, and what its caller gives at run time."""

import re
from collections.abc import Callable
from typing import NamedTuple

from powsmith.compiler.targets import Target
from powsmith.engine import Engine
from powsmith.engine.areas import Area
from powsmith.kernels.launch import Slice
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job, webcash
from powsmith.puzzles.algorithms import Algorithm, reads_further
from powsmith.puzzles.conditions import AtLeast, AtMost, Condition, Mask, Score
from powsmith.puzzles.criteria import Masked

MOST_DATA = 1 << 20  # Bytes, for a hash that reads on past its `data_size`.
_KNOWN_NONCES = 61  # They fill no vector or workgroup, and a 64-bit word has a bit for each.
_DATA = {
    "nano": "the root",
    "sha256d": "a block header, with or without its nonce",
    "sha256d+roll": "a block header, with the version mask, little-endian, in the nonce's place",
    "webcash": "the base64 text before the nonce",
    "create2": "deployer, salt and code hash (the nonce, little-endian, replaces salt[23:31])",
    "create3": "factory and salt (the nonce, little-endian, replaces salt[23:31])",
    "createx": "the caller as a word, and salt (the nonce, little-endian, replaces salt[24:32])",
    "solana": "base, seed and owner (row and nonce, in base58, replace seed[20:24] and seed[28:32])",
}


class Setting(NamedTuple):
    """The part of a condition that stays open in an export: the bytes that its caller calls the target.

    To set it, take `job.test.data`, and for each k put `target[k] ^ flips[k]` at `places[k]`.
    """

    meaning: str
    places: list[int]
    flips: list[int]
    is_number: bool = True


class Subject:
    def __init__(
        self, algorithm: Algorithm, name: str | None = None, condition: Condition | None = None
    ) -> None:
        """With no `condition`, it is that of the user's job, or else a number, as `scan` takes."""
        if name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
            raise ValueError(f"the name {name!a} must be a letter and up to 39 letters, digits or _")
        if not isinstance(condition, Condition | None):
            raise ValueError(f"the condition must be a Condition, such as Mask(), not {condition!a}")
        is_webcash = algorithm.name == "webcash" and not algorithm.own
        like = Job(webcash.WHOLE, bytes(64), 0) if is_webcash else algorithm.like or algorithm.sample()
        self.puzzle = puzzle = like.puzzle
        if like.pad_lines or puzzle.trace().sweeps:
            raise ValueError(
                f"{puzzle.name} needs a scratchpad, and only a puzzle without one can be exported"
            )

        # Typical data, the rows that `scan` covers, and the condition. Only the last is compiled in.
        is_bare_puzzle = algorithm.own and not algorithm.like
        rows = 1 if is_bare_puzzle else like.rows
        target = condition or (like.target if algorithm.own else 0)
        self.job = Job(puzzle, like.data, target, rows=rows, table=like.row_data(0, rows))
        self.has_rows = puzzle.trace(self.job.test.kind).has_rows  # The trace also refuses a wrong puzzle.
        self.setting = _setting(self.job)
        self.algorithm = algorithm
        self.named = name is not None
        self.name = name or _identifier(puzzle.name)  # Fit for C and for JavaScript.

        self.most_rows = rows if algorithm.prefix else 1 << 32
        self.data_meaning = _data_meaning(algorithm, puzzle.name)
        if reads_further(puzzle):
            self.data_sizes = range(puzzle.data_size, MOST_DATA + 1, 64 if is_webcash else 1)
        else:  # A header may come with its nonce, which the hash does not read.
            unread = len(like.data) - puzzle.data_size
            self.data_sizes = range(puzzle.data_size, len(like.data) + 1, unread or 1)

    def searching(self, target: Target) -> Recipe:
        return Recipe(self.puzzle, self.job.test.kind, target)

    def hashing(self, target: Target) -> Recipe:
        return Recipe(self.puzzle, None, target)

    def known_answer(self) -> tuple[Slice, list[int]]:
        """A slice of row 0 from nonce 0 on, and its solutions: about half, by the engine's checked hash."""
        job, area = self.job, Area(0, 1, 0, min(self.puzzle.nonces, _KNOWN_NONCES))
        with Engine("cpu", threads=1) as engine:
            digests = [engine.digest(job, 0, nonce) for nonce in range(area.nonces)]
        test = job.test.loosened(digests)
        return area.slice(job, test.data), [k for k, digest in enumerate(digests) if test.holds(digest)]


def _data_meaning(algorithm: Algorithm, name: str) -> str:
    if prefix := algorithm.prefix:
        return f"a prefix of {len(prefix.prefix)} and then a suffix of {len(prefix.suffix)}"
    return "the puzzle's data" if algorithm.own else _DATA.get(name, "as `scan` takes")


def _identifier(name: str) -> str:
    plain = re.sub(r"[^a-z0-9]+", "_", str(name).lower()).strip("_")[:32]
    return plain if plain[:1].isalpha() else f"pow_{plain}".rstrip("_")


def _setting(job: Job) -> Setting:
    target, puzzle, size = job.target, job.puzzle, job.puzzle.digest_size
    if isinstance(target, int):
        target = (AtLeast if puzzle.higher_wins else AtMost)(target)

    def probed(meaning: str, plain: bytes, condition: Callable[[bytes], Condition]) -> Setting:
        """Only a criterion knows its layout, so invert each byte and see which of its data follows."""
        base, places = condition(plain).fitted(size, puzzle.order).data, []
        for k, byte in enumerate(plain):
            inverted = plain[:k] + bytes([byte ^ 0xFF]) + plain[k + 1 :]
            data = condition(inverted).fitted(size, puzzle.order).data
            [place] = (place for place in range(len(base)) if data[place] != base[place])
            places.append(place)
        flips = [base[place] ^ byte for place, byte in zip(places, plain, strict=True)]
        return Setting(meaning, places, flips)

    if isinstance(target, AtMost | AtLeast):
        bound, side = type(target), "least" if isinstance(target, AtLeast) else "most"
        meaning = f"a big-endian number. The digest, read {puzzle.order}-endian, must be at {side} this"
        return probed(meaning, bytes(size), lambda raw: bound(int.from_bytes(raw)))
    if isinstance(job.test, Masked):
        meaning = "a mask and then a value. Where the mask has a bit, the digest must have the value's"
        setting = probed(meaning, b"\xff" * size + bytes(size), lambda raw: Mask(raw[:size], raw[size:]))
        return setting._replace(is_number=False)
    if isinstance(target, Score):
        function, data = target.function, target.data
        meaning = "a big-endian number. The digest's score must be at least this"
        return probed(meaning, bytes(4), lambda raw: Score(function, int.from_bytes(raw), lambda _: 1, data))
    return Setting(
        "nothing, since the whole condition was fixed when it was exported", [], [], is_number=False
    )
