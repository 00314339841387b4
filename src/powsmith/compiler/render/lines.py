"""How a GPU's threads move scratchpad lines together.

Were each thread to move its own line, memory would see a small request for each quad of it. Here neighbours
move one line at a time, a quad each, which memory sees as one request. They trade the quads in a tray in the
workgroup's memory, which has `TRAY_QUADS` for each thread.
"""

from abc import abstractmethod
from collections.abc import Sequence

from powsmith.compiler.graph import Op
from powsmith.compiler.words import Word, u32
from powsmith.compiler.writer import Builtin, Value, Writer

TRAY_QUADS = 9  # One more than a line has, which keeps the threads off each other's banks.
Quad = Sequence[Value]


def quads_of(words: Sequence[Value]) -> list[Quad]:
    return [words[start : start + 4] for start in range(0, len(words), 4)]


class GpuWriter(Writer):
    in_eights: bool  # Whether eight neighbouring threads run in step, and have their lines in one buffer.
    has_tray = False  # Once the kernel has used it.

    @property
    def together(self) -> bool:
        return self.in_eights and self.team == 1 and self.line_words in (16, 32)

    def move_lines(self, op: Op, when: Value | None, line: Word, words: list[Value]) -> list[Value]:
        if when or not self.together:
            return super().move_lines(op, when, line, words)
        self.has_tray, neighbours = True, len(words) // 4
        thread = self.builtin(Builtin.THREAD)
        piece, first = thread % neighbours, thread & -neighbours
        own = [(thread, u32(k)) for k in range(neighbours)]
        theirs = [(first + k, piece) for k in range(neighbours)]
        lines = [self.shuffled(self.value(line), neighbours, 0, k) for k in range(neighbours)]
        self.meet()
        if op is Op.STORE:
            self.store_pieces(lines, self.value(piece), self._traded(quads_of(words), own, theirs))
            return []
        pieces = self.load_pieces(lines, self.value(piece))
        return [word for quad in self._traded(pieces, theirs, own) for word in quad]

    def _traded(
        self, quads: Sequence[Quad], put: Sequence[tuple[Word, Word]], taken: Sequence[tuple[Word, Word]]
    ) -> list[Quad]:
        for (thread, place), quad in zip(put, quads, strict=True):
            self.store_in_tray(thread, place, quad)
        self.meet()
        return [self.load_from_tray(thread, place) for thread, place in taken]

    @abstractmethod
    def shuffled(self, value: Value, threads: int, stride: int, start: int) -> Value:
        """Among so many neighbouring threads, the value of number `stride * own + start`."""

    @abstractmethod
    def meet(self) -> None:
        """Wait for the threads that run in step with this one, and see what they put in the tray."""

    @abstractmethod
    def store_in_tray(self, thread: Word, place: Word, quad: Quad) -> None: ...

    @abstractmethod
    def load_from_tray(self, thread: Word, place: Word) -> Quad: ...

    @abstractmethod
    def store_pieces(self, lines: Sequence[Value], piece: Value, quads: Sequence[Quad]) -> None:
        """One quad of each line."""

    @abstractmethod
    def load_pieces(self, lines: Sequence[Value], piece: Value) -> list[Quad]:
        """One quad of each line, or of the line after it if `piece` lies past its end."""
