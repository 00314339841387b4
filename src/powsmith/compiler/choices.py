"""What a kernel's form may choose inside a hash, while the hash is traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The choices that are no CPU features. Those have the names that LLVM gives them.
ROUNDS, FED_ROUNDS = "rounds", "fed rounds"  # Offered by `loops.rounds`.
SLICING = "slicing"  # Offered by a hash that `passes.slicing` can take.


class Choices:
    def __init__(self, features: frozenset[str] = frozenset(), roll: int | None = None) -> None:
        self.features, self.roll = features, roll
        self.offered: set[str] = set()  # Those that the hash asked about. Only they are worth tuning.


_current: ContextVar[Choices | None] = ContextVar("choices", default=None)


@contextmanager
def choosing(choices: Choices) -> Iterator[None]:
    token = _current.set(choices)
    try:
        yield
    finally:
        _current.reset(token)


def _asked(choice: str) -> Choices:
    choices = _current.get() or Choices()
    choices.offered.add(choice)
    return choices


def available(feature: str) -> bool:
    """Whether the kernel may use this feature of the CPU."""
    return feature in _asked(feature).features


def roll(fed: bool) -> int | None:
    """How many rounds should stand in a loop's body, if the form has a wish."""
    return _asked(FED_ROUNDS if fed else ROUNDS).roll
