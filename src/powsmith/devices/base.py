"""What the engine asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.puzzles import Puzzle

HIT_CAPACITY = 4096  # Of one slice.
MAX_SLICES = 64  # Of one launch.


class Slice(NamedTuple):
    """A rectangle of rows and nonces, with all that a device learns of its job."""

    data: bytes
    row_data: bytes  # Of these rows only.
    pad_rows: int
    bound: int  # A deciding word up to this is a hit.
    first: bool  # Whether the first hit ends the slice.
    row: int
    rows: int
    nonce: int
    nonces: int  # At most 2^31, and not across a multiple of 2^32.

    @classmethod
    def blank(cls, puzzle: Puzzle, rows: int, nonces: int, bound: int = 0) -> "Slice":
        """Of a job whose data are all zeros, for tuning."""
        return cls(
            bytes(puzzle.data_size), bytes(puzzle.row_size * rows), 0, bound, False, 0, rows, 0, nonces
        )

    @property
    def size(self) -> int:
        return self.rows * self.nonces


class Outcome(NamedTuple):
    hits: list[tuple[int, int]]  # Rows and nonces, unchecked.
    complete: bool  # Every nonce was tried, and every hit is listed.
    hashes: int


class Limits(NamedTuple):
    """What the user allows a memory plan."""

    memory: int | None = None
    batch_seconds: float | None = None
    lookup_gap: int | None = None


class Launch(ABC):
    @abstractmethod
    def wait(self) -> list[Outcome] | None:
        """Sleep until each slice has an outcome. None: a memory-hard batch paused, until the next wait."""

    def stop(self, index: int) -> None:  # noqa: B027
        """End one slice early, if the device can. Any thread may call this, at any time."""


class Program(ABC):
    """A puzzle's kernel on a device. One with a scratchpad takes one slice and one launch at a time."""

    max_rows = 1  # Of one slice.
    lanes = 1  # Slices whose nonces are a multiple of this waste nothing.
    max_nonces = 1 << 31  # Of one slice.
    # Runs a slice on the calling thread, if the device can: for one too short to be worth waking another.
    run_here: Callable[[Slice], Outcome] | None = None

    @abstractmethod
    def launch(self, slices: Sequence[Slice]) -> Launch:
        """Start after the launches already made, without waiting."""

    def tune(self) -> None:  # noqa: B027
        """Look for a faster form of the kernel. It takes seconds, and launches may go on meanwhile."""

    def close(self) -> None:  # noqa: B027
        """Give back the scratchpad."""


class Device(ABC):
    """Making one costs nothing. `load`, `close`, launches and waits happen on one thread of the engine."""

    name: str  # As for --device.
    description: str
    aliases: Sequence[str] = ()  # Further names, such as opencl:PLATFORM.DEVICE.
    fleet = ""  # Its fleet's name, if it has one. Then only that can be given to --device.
    vendor = 0  # A GPU's PCI vendor.
    pci: str | None = None  # Its bus address, such as 0000:01:00.0.
    software = False  # A GPU's API that runs on the CPU.
    duplicate = False  # An earlier device of its back end is the same card, through another driver.
    seconds = 0.01  # The length that a launch should have.
    depth = 2  # Launches kept in flight, so that it never idles.

    @abstractmethod
    def load(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> Program:
        """Raises NotEnoughMemory if the scratchpad does not fit; any other error means a broken device."""

    def close(self) -> None:  # noqa: B027
        """Release what `load` acquired."""


class Fleet(ABC):
    """A back end whose devices come and go. Making one costs nothing. A device leaves by failing."""

    patience = 60.0  # Seconds that searches wait for another device once the last has failed.

    @abstractmethod
    def arrivals(self) -> Sequence[Device]:
        """The devices that have joined since the last call, after a short sleep if there are none.

        The first call gives at least one, or raises DeviceError.
        """

    def close(self) -> None:  # noqa: B027
        """Stop looking. The engine closes the devices that it was given."""
