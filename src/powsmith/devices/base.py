"""What the engine asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from powsmith.compiler.targets import Target
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.plan import DeviceModel


class Run(NamedTuple):
    """A kernel that has been started."""

    wait: Callable[[], None]  # Sleeps until its results are in.
    # Sets the results' word at this byte to 1, if the device can. Any thread may call it, at any time.
    stop: Callable[[int], None] | None = None


class Module(ABC):
    """An artifact that has been loaded."""

    threads = 1  # That fill the device. For a CPU: a few vectors' lanes.
    cores = 1  # Lanes that compute at the same instant.
    grids: Sequence[int] = ()  # Other numbers of threads that are worth timing.

    @abstractmethod
    def start(self, tasks: bytearray, results: bytearray, threads: int) -> Run:
        """Start after the runs already made, without waiting. `threads` makes whole workgroups."""

    def run_here(self, tasks: bytearray, results: bytearray, threads: int, operations: float) -> bool:
        """Start and wait on the calling thread, if the device can do that now.

        The run should take so many `operations`. With 0 it is too brief to share, or to give up the GIL for.
        """
        return False

    def close(self) -> None:  # noqa: B027
        """No run of it is under way."""


class Device(ABC):
    """Making one costs nothing, and every other call comes after `open`.

    Runs are started and waited for on one thread. Meanwhile others may load, allocate and release.
    """

    name: str  # As for --device.
    description: str
    target: Target
    identity = ""  # The model and its driver, on which tuning depends beyond the target.
    aliases: Sequence[str] = ()  # Further names, such as opencl:PLATFORM.DEVICE.
    fleet = ""  # Its fleet's name, if it has one. Then only that can be given to --device.
    vendor = 0  # A GPU's PCI vendor.
    pci: str | None = None  # Its bus address, such as 0000:01:00.0.
    is_host = False  # This machine's CPU: no driver stands between, so it cannot hang and it stops at once.
    threads = 1  # That a CPU hashes with.
    software = False  # A GPU's API that runs on the CPU.
    duplicate = False  # An earlier device of its back end is the same card, through another driver.
    seconds = 0.01  # The length that a launch should have.
    turn_seconds = 0.04  # Likewise with a scratchpad. The device idles for a moment after each such launch.
    least_turn_seconds = float("inf")  # From this length on, ending one with its sweep is worth that moment.
    depth = 2  # Launches kept in flight, so that it never idles.
    can_stop = True  # Whether its runs have a `stop` that works.
    iterations: int | None = None  # Of all a thread's loops in one launch, if the driver limits them.
    leaves_a_core = False  # The engine sets this while a GPU starts. Only a CPU heeds it.

    def open(self) -> None:  # noqa: B027
        """Connect to the driver, unless that is done."""

    @abstractmethod
    def load(self, artifact: Artifact, memory: Sequence[Any] = ()) -> Module:
        """`memory` is the lanes' state and the scratchpad's buffers. A DeviceError has the compiler's log."""

    @abstractmethod
    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        """For the memory plan of a hash whose whole scratchpad has this size. `wide`: see `Kernel`."""

    @abstractmethod
    def free_memory(self, asked: int | None) -> int:
        """What a scratchpad may take, given what the user has allowed."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A buffer that the device really has room for, or NotEnoughMemory."""

    def touch(self, buffer: Any) -> None:  # noqa: B027
        """Do now whatever would slow the buffer's first use."""

    @abstractmethod
    def release(self, buffer: Any) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Undo `open`."""

    def abort(self) -> None:  # noqa: B027
        """From any thread: make calls that hang fail, if the device can, and leave no process behind."""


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
