"""The search around a hash, written once for every target: tasks, the two axes, the test, the hits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_

from powsmith.compiler.graph import JOB, LANE, STEP, Node, ordered
from powsmith.compiler.kernel import DATA, DATA_END, NONCE, NONCE_HIGH, ROW, ROW_DATA, Kernel, fetch
from powsmith.compiler.layout import HEADER_WORDS, STATUS_WORDS, TASK_WORDS, Header, Status, Task
from powsmith.compiler.passes.rewrite import cost_class
from powsmith.compiler.passes.weave import side_nonce
from powsmith.compiler.team import MEMBER
from powsmith.compiler.words import Word, halves, join, select, u32
from powsmith.compiler.writer import Builtin, Space, Writer

_ROW_TABLE_WORDS = 4096  # WebGPU promises a workgroup 16 KiB.


class OpenTask:
    """One task of the launch, as the generated code sees it."""

    def __init__(self, writer: Writer, kernel: Kernel, number: Word) -> None:
        self.writer, self.kernel = writer, kernel
        self._start, self._status = number * TASK_WORDS + HEADER_WORDS, number * STATUS_WORDS
        self.count, self.bound, self._nonce = self[Task.COUNT], self[Task.BOUND], self[Task.NONCE_LOW]
        writer.compute([word.node for word in (self._status, self.count, self.bound, self._nonce)])
        self.span = writer.width + kernel.sides  # Lanes that a CPU thread hashes at once.
        writer.bind(DATA, self[Task.DATA])
        writer.bind(DATA_END, self[Task.ROW_DATA])
        writer.bind(NONCE_HIGH, self[Task.NONCE_HIGH])

    def __getitem__(self, field: Task) -> Word:
        return fetch(self._start + field)

    def status(self, field: Status) -> Word:
        return self._status + field

    def stopped(self) -> Word:
        return self.writer.load(Space.RESULTS, self.status(Status.STOP)) != 0

    def enter(self, offset: Word) -> None:
        """Give the lanes their nonces. On a CPU, `offset` is that of the vector's first lane."""
        nonce, lane, team = self._nonce + offset, self.writer.builtin(Builtin.LANE), self.kernel.team
        self.writer.bind(NONCE, nonce + lane // team if self.writer.width else nonce)
        self.writer.bind(MEMBER, lane % team)
        for side in range(self.kernel.sides):
            self.writer.bind(side_nonce(side), nonce + (self.writer.width + side))

    def enter_row(self, row: Word) -> None:
        self.writer.bind(ROW, self[Task.ROW] + row)
        self.writer.bind(ROW_DATA, self[Task.ROW_DATA] + row * self[Task.ROW_WORDS])

    def finish(self, row: Word, offset: Word) -> None:
        """Compute what is left of the hash, and record the lanes that hit."""
        writer, outputs = self.writer, [Word(node) for node in self.kernel.outputs]
        writer.compute(self.kernel.outputs)
        if self.kernel.digest:
            for place, output in enumerate(outputs):
                writer.store(Space.RESULTS, self[Task.HITS] + place, writer.element(output, u32(0)))
            return
        some = reduce(or_, (writer.any_lane(output <= self.bound) for output in outputs))
        with writer.when(some), self._each_lane() as lane:
            word = writer.element(outputs[0], select(lane < writer.width, lane, 0))
            for side, output in enumerate(outputs[1:], writer.width):
                word = select(lane == side, writer.element(output, u32(0)), word)
            own = offset + lane // self.kernel.team
            speaks = (lane if writer.width else writer.builtin(Builtin.LANE)) % self.kernel.team == 0
            with writer.when((word <= self.bound) & (own < self.count) & speaks):
                self._record(row, own)

    @contextmanager
    def _each_lane(self) -> Iterator[Word]:
        if self.writer.width:
            with self.writer.count(0, self.span) as lane:
                yield lane
        else:
            yield u32(0)

    def _record(self, row: Word, offset: Word) -> None:
        # One atomic gives each hit a slot of its own, and goes on counting when the slots are used up.
        writer = self.writer
        slot = writer.claim(self.status(Status.FOUND), 1)
        with writer.when(slot < self[Task.CAPACITY]):
            place = self[Task.HITS] + slot * 2
            writer.store(Space.RESULTS, place, row)
            writer.store(Space.RESULTS, place + 1, offset)
        with writer.when(self[Task.FIRST] != 0):
            writer.store(Space.RESULTS, self.status(Status.STOP), 1)


@contextmanager
def _offsets(writer: Writer, task: OpenTask, chunk: int) -> Iterator[Word]:
    """A GPU's threads stride through the task. A CPU's claim chunks, as they run at uneven speeds."""
    if not writer.width:
        with writer.count(writer.builtin(Builtin.LANE), task.count, writer.builtin(Builtin.LANES)) as offset:
            stopped = task.stopped()  # Asked first and acted on last, so that nothing waits for the answer.
            yield offset
            writer.leave(stopped)
        return
    size = chunk * task.span
    with writer.forever():
        writer.leave(task.stopped())
        start = writer.claim(task.status(Status.CURSOR), size)
        writer.leave(start >= task.count)
        with writer.count(
            start, select(task.count - start < size, task.count, start + size), task.span
        ) as at:
            yield at
            writer.leave(task.stopped())


def _step_values(kernel: Kernel) -> list[Node]:
    """What the step stage hands to the inner loop."""
    early = {node for node in kernel.nodes if cost_class(node) == STEP}
    needed = [arg for node in ordered(kernel.outputs, early) for arg in node.args]
    return [node for node in dict.fromkeys([*needed, *kernel.outputs]) if node in early]


def _pieces(word: Word) -> Sequence[Word]:
    return halves(word) if word.bits == 64 else [word if word.bits == 32 else select(word, 1, 0)]


def _whole(bits: int, pieces: Iterator[Word]) -> Word:
    first = next(pieces)
    return join(first, next(pieces)) if bits == 64 else first if bits == 32 else first != 0


def _two_axes(writer: Writer, task: OpenTask, kernel: Kernel) -> None:
    values = _step_values(kernel)
    pieces = [piece for node in values for piece in _pieces(Word(node))]
    stride = -(-len(pieces) // 4) * 4
    writer.max_rows = max(1, min(writer.max_rows, _ROW_TABLE_WORDS // stride))
    writer.row_table_words = writer.max_rows * stride
    rows = writer.word(writer.value(task[Task.ROWS]))

    with writer.count(writer.builtin(Builtin.THREAD), rows, writer.builtin(Builtin.THREADS)) as row:
        task.enter_row(row)
        writer.compute([piece.node for piece in pieces])
        writer.store_row(row * stride, pieces)
    writer.barrier()
    with _offsets(writer, task, chunk=4) as offset:
        task.enter(offset)
        writer.compute(kernel.outputs, JOB | LANE)
        with writer.count(0, rows * stride, stride) as start:
            loaded = iter(writer.load_row(start, stride))
            for node in values:
                writer.known[node] = writer.value(_whole(node.bits, loaded))
            task.finish(start // stride, offset)
    writer.barrier()  # The next task overwrites the table.


def write_search(writer: Writer, kernel: Kernel) -> None:
    with writer.count(0, fetch(u32(Header.TASKS))) as number:
        task = OpenTask(writer, kernel, number)
        writer.compute(kernel.outputs, JOB)
        if kernel.has_rows:
            _two_axes(writer, task, kernel)
        else:
            with _offsets(writer, task, chunk=128) as offset:
                task.enter(offset)
                task.finish(u32(0), offset)
