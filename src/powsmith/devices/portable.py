"""What OpenCL and WebGPU devices share. Each API supplies only a compiler, buffers and `Slot`s."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import gcd
from typing import Any, NamedTuple

from powsmith.compiler.graph import Node, Op, loop_parts, ordered
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render import render
from powsmith.compiler.render.clike import CLikeWriter, Shape
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.devices import cache, cards, tuning
from powsmith.devices.base import MAX_SLICES, Device, Limits, Program
from powsmith.devices.board import Board
from powsmith.devices.host import pad_budget
from powsmith.devices.local import LocalProgram, Run
from powsmith.devices.plan import Appetite, choose
from powsmith.puzzles import Puzzle

_RESERVE = 768 << 20  # Left for the display, the driver and the lanes' state.
_SLOT_BYTES = 1 << 17
# Seconds between looks at a launch. The card idles through the last nap unless another launch follows.
_NAP_LEAST, _NAP_ALONE, _NAP_FOLLOWED = 5e-5, 8e-4, 2e-3


class Traits(NamedTuple):
    """A device's limits, as its API reports them."""

    identity: str  # The model and its driver.
    threads: int  # In a workgroup.
    groups: int  # In a launch.
    buffer_bytes: int
    buffers: int  # That one launch may have for its scratchpad.
    cores: int  # Threads that compute at once, or a guess.
    unit: int  # Threads that run in step.
    shares_memory: bool  # With the host.
    int64: bool = True
    iterations: int | None = None  # Of all a thread's loops in one launch, if the driver limits them.


class Slot(ABC):
    """What one launch in flight needs: room for a board whose arrays have up to `size` bytes each."""

    size: int

    @abstractmethod
    def start(self, executable: Any, groups: int, threads: int, board: Board) -> None: ...

    @abstractmethod
    def collect(self, board: Board) -> bool:
        """Fetch the results if they are in. It must not block: drivers wait by spinning."""


class PortableDevice(Device):
    writer: Callable[[Shape], CLikeWriter]
    traits: Traits
    seconds = 0.015

    def __init__(self) -> None:
        self._free_slots: list[Slot] = []
        self._lasted = 0.0  # Seconds, of the last launch.
        self._newest: Slot | None = None

    @abstractmethod
    def open(self) -> None:
        """Connect to the driver, unless that is done."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A buffer that the device really has room for, or NotEnoughMemory."""

    @abstractmethod
    def release(self, buffer: Any) -> None: ...

    @abstractmethod
    def build(self, text: str, buffers: Sequence[Any]) -> Any:
        """The kernel, bound to its state and scratchpad. A DeviceError holds the compiler's log."""

    @abstractmethod
    def slot(self, size: int) -> Slot: ...

    @abstractmethod
    def likely_free(self, asked: int | None) -> int:
        """The card's free memory, where nothing but the API can tell."""

    def nvidia_card(self) -> cards.NvidiaCard | None:
        """Of twin cards that the API does not tell apart, the fuller."""
        known = cards.nvidia_cards() if self.vendor == cards.NVIDIA else []
        found = [card for card in known if card.pci == self.pci] or known
        return min(found, key=lambda card: card.free, default=None)

    def free_memory(self, asked: int | None) -> int:
        if self.software or self.traits.shares_memory:
            return pad_budget(asked)
        card = self.nvidia_card()
        return max(0, card.free - _RESERVE) if card else self.likely_free(asked)

    def machines(self, kernel: Kernel) -> list[Machine]:
        """The forms worth timing, the likeliest first."""
        whole, pairs = Machine(), Machine(wide=False, wide_add=self.traits.int64)
        if self.software:
            return [whole if self.traits.int64 else pairs]
        forms = [pairs, whole] if self.traits.int64 and kernel.bits == 64 else [pairs]
        if self.vendor == cards.NVIDIA and (kernel.bits == 32 or not self.traits.int64):
            # Its compiler fuses logic by itself.
            forms.insert(0, pairs._replace(rotate_add=True, multiplier_pipe=True))
        return forms

    def appetite(self) -> Appetite:
        traits, card = self.traits, self.nvidia_card()
        busy = -(-((card and card.cores) or traits.cores) // traits.unit) * traits.unit
        caps = {"buffer_bytes": traits.buffer_bytes, "buffers": traits.buffers}
        # With many more lanes than run at once, some fill their pads while others read.
        return Appetite(
            traits.unit, busy, (4 if self.software else 16) * busy, 0.9, 8e-7, overlap=1.12, store=5.5, **caps
        )

    def load(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> Program:
        self.open()
        kernel = puzzle.trace()
        if pad_rows:
            return PadProgram(self, puzzle, kernel, pad_rows, limits)
        key = (self.traits, kernel.fingerprint)
        threads = [min(size, self.traits.threads) for size in ((64,) if self.software else (256, 64))]
        return tuning.fastest(
            key,
            puzzle,
            lambda machine, size: PortableProgram(self, kernel, machine, Shape(size)),
            self.machines(kernel),
            threads,
            self.seconds,
        )

    def run(self, executable: Any, groups: int, threads: int, board: Board) -> Run:
        size = max(len(board.tasks), len(board.results))
        slot = self._free_slots.pop() if self._free_slots else None
        if not slot or slot.size < size:
            slot = self.slot(max(2 * size, _SLOT_BYTES))
        slot.start(executable, groups, threads, board)
        started, self._newest = time.perf_counter(), slot

        def wait() -> None:
            # Naps grow with the launch's age, so a short one is seen soon and a long one costs few. With
            # none behind it the card idles until it is seen, so they shrink again near its likely end.
            alone = slot is self._newest
            while not slot.collect(board):
                age = time.perf_counter() - started
                nap = min(age / 8, abs(self._lasted - age) / 2, _NAP_ALONE) if alone else age / 8
                time.sleep(min(max(nap, _NAP_LEAST), _NAP_FOLLOWED))
            self._lasted = time.perf_counter() - started
            self._free_slots.append(slot)

        return Run(wait)

    def close(self) -> None:
        self._free_slots, self._newest = [], None


def _iterations(kernel: Kernel) -> int:
    """About how many iterations one hash's counted loops make. A count that the job sets is guessed."""
    loops = [node for node in kernel.nodes if node.op is Op.LOOP]
    made: dict[Node, int] = {}
    for loop in loops:  # A loop comes after those within it.
        count, _, body, _ = loop_parts(loop)
        within = sum(made[node] for node in ordered(body) if node in made and node.imm[0] == loop.imm[0] + 1)
        made[loop] = ((count.imm if count.op is Op.CONST else 8) + 1) * (1 + within)
    return sum(made.values())


class PortableProgram(LocalProgram):
    """A grid of `lanes` threads, each of which strides through the slices."""

    def __init__(self, device: PortableDevice, kernel: Kernel, machine: Machine, shape: Shape) -> None:
        self._device, self.threads = device, shape.threads
        text, source = cache.built(
            (kernel.fingerprint, device.writer, machine, shape),
            lambda: render(kernel, machine, device.writer(shape)),
        )
        self.max_rows, self._per_hash = source.max_rows, _iterations(kernel) + 1
        self._executable = device.build(text.decode(), self._buffers(source.state_words))

    def _buffers(self, state_words: int) -> list[Any]:
        return []

    def spread(self, lanes: int) -> None:
        traits = self._device.traits
        self.lanes = min(max(lanes // self.threads, 1), traits.groups) * self.threads
        if traits.iterations:
            hashes = traits.iterations // (MAX_SLICES * self._per_hash) - 4  # For each lane and slice.
            self.max_rows = max(1, min(self.max_rows, hashes // 2))
            self.max_nonces = self.lanes * max(1, hashes // (self.max_rows + 2))

    def start(self, board: Board) -> Run:
        lanes = min(self.lanes, max(piece.nonces for piece in board.slices))
        return self._device.run(self._executable, -(-lanes // self.threads), self.threads, board)


class PadProgram(PortableProgram):
    def __init__(
        self, device: PortableDevice, puzzle: Puzzle, kernel: Kernel, pad_rows: int, limits: Limits
    ) -> None:
        appetite, free = device.appetite(), device.free_memory(limits.memory)
        self.plan = plan = choose(appetite, pad_rows, 4 * kernel.row_words, free, limits, device.name)
        self.lanes, share = plan.lanes, min(appetite.buffer_lanes(plan.lane_bytes), plan.lanes)
        self._sizes = [min(share, plan.lanes - k) * plan.lane_bytes for k in range(0, plan.lanes, share)]
        self._memory: list[Any] = []
        shape = Shape(appetite.unit, len(self._sizes), share % plan.lanes, gcd(share, appetite.unit))
        kernel = puzzle.trace(plan.gap)
        try:
            super().__init__(device, kernel, device.machines(kernel)[0], shape)
        except Exception:
            self.close()
            raise
        if iterations := device.traits.iterations:
            self.max_steps = iterations // 4
            self.max_nonces = self.lanes * max(1, iterations // (4 * (self._per_hash + 16)))
        if plan.gap > Scratchpad.LOCKSTEP_GAP:
            # Lanes end at different times, and with no vote would run their next hashes apart.
            self.max_nonces = self.lanes

    def _buffers(self, state_words: int) -> list[Any]:
        for size in 4 * state_words * self.lanes, *self._sizes:
            self._memory.append(self._device.allocate(size))
        return self._memory

    def close(self) -> None:
        while self._memory:
            self._device.release(self._memory.pop())
