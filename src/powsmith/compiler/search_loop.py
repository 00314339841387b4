"""The search around a hash, written once for every target: tasks, the two axes, the test, the hits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce
from operator import or_

from powsmith.compiler.graph import JOB, LANE, Node
from powsmith.compiler.kernel import (
    CONDITION,
    DATA,
    DATA_END,
    NONCE,
    NONCE_HIGH,
    ROW,
    ROW_DATA,
    Kernel,
    fetch,
)
from powsmith.compiler.layout import HEADER_WORDS, STATUS_WORDS, TASK_WORDS, Header, Status, Task
from powsmith.compiler.passes.slicing import HASHES, PLACE
from powsmith.compiler.passes.stitch import scalar_nonce
from powsmith.compiler.row_table import RowTable
from powsmith.compiler.team import MEMBER
from powsmith.compiler.words import Word, select, u32
from powsmith.compiler.writer import Builtin, Space, Writer

_ROW_TABLE_WORDS = 4096  # WebGPU promises a workgroup 16 KiB.
_CHUNK, _CHUNK_WITH_ROWS = 128, 4  # Vectors of nonces that a CPU thread claims at a time.


class OpenTask:
    """One task of the launch, as the generated code sees it. Offsets count nonces from its start."""

    def __init__(self, writer: Writer, kernel: Kernel, number: Word) -> None:
        self.writer, self.kernel = writer, kernel
        self._start, self._status = number * TASK_WORDS + HEADER_WORDS, number * STATUS_WORDS
        self.count = self[Task.COUNT]
        # A sliced team starts at a multiple of its hashes, and so a little before the task does.
        self._early = self[Task.NONCE_LOW] % HASHES if kernel.sliced else u32(0)
        self._nonce, self.end = self[Task.NONCE_LOW] - self._early, self.count + self._early
        writer.compute([word.node for word in (self._status, self.end, self._nonce)])
        self.span = writer.width * kernel.each + kernel.scalars  # Nonces that a CPU thread hashes at once.
        self._sharers = 1 if kernel.sliced else kernel.team  # Lanes that have one nonce.
        writer.bind(CONDITION, self[Task.CONDITION])
        writer.bind(DATA, self[Task.DATA])
        writer.bind(DATA_END, self[Task.ROW_DATA])
        writer.bind(NONCE_HIGH, self[Task.NONCE_HIGH])
        writer.in_step = kernel.sliced or bool(kernel.sweeps)
        writer.fault = writer.variable(0) if kernel.checks else None

    def __getitem__(self, field: Task) -> Word:
        return fetch(self._start + field)

    def status(self, field: Status) -> Word:
        return self._status + field

    def stopped(self) -> Word:
        return self.writer.load(Space.RESULTS, self.status(Status.STOP)) != 0

    def _own(self, offset: Word, lane: Word) -> Word:
        """A lane's offset. On a CPU, `offset` is that of the vector's first lane."""
        return offset + lane // self._sharers * self.kernel.each if self.writer.width else offset

    def enter(self, offset: Word) -> None:
        """Give the lanes their nonces."""
        writer, lane = self.writer, self.writer.builtin(Builtin.LANE)
        first = self._nonce + offset
        nonce = self._own(first, lane)
        writer.bind(NONCE, nonce & -HASHES if self.kernel.sliced else nonce)
        writer.bind(MEMBER, lane % self.kernel.team)
        for number in range(self.kernel.scalars):
            writer.bind(scalar_nonce(number), first + (writer.width + number))
        writer.live = self._own(offset, lane) < self.end

    def enter_row(self, row: Word) -> None:
        self.writer.bind(ROW, self[Task.ROW] + row)
        self.writer.bind(ROW_DATA, self[Task.ROW_DATA] + row * self[Task.ROW_WORDS])

    def finish(self, row: Word, offset: Word) -> None:
        """Compute the filter. Only where it passes, compute the test, and record the hits."""
        writer, kernel = self.writer, self.kernel
        writer.compute(kernel.filters)
        if kernel.digest:
            for place, output in enumerate(kernel.outputs):
                writer.store(Space.RESULTS, self[Task.HITS] + place, writer.element(Word(output), u32(0)))
            return
        with writer.when(self._any(kernel.filters)):
            writer.set_apart(kernel.tests)
            with writer.when(self._any(kernel.tests)):
                self._record_hits(row, offset)

    def close(self) -> None:
        if self.writer.fault:
            fault = self.writer.get(self.writer.fault)
            with self.writer.when(fault != 0):
                self.writer.store(Space.RESULTS, self.status(Status.FAULT), fault)

    def _any(self, conditions: Sequence[Node]) -> Word:
        self.writer.compute(conditions)
        return reduce(or_, (self.writer.any_lane(Word(condition)) for condition in conditions))

    def _record_hits(self, row: Word, offset: Word) -> None:
        writer, each = self.writer, self.kernel.each
        tests = [select(Word(test), 1, 0) for test in self.kernel.tests]
        writer.compute([test.node for test in tests])
        with self._each_lane() as lane:
            leads = lane % self._sharers == 0  # A team's hit is recorded once.
            for place, test in enumerate(tests[:each]):
                self._record(leads & (writer.element(test, lane) != 0), row, self._own(offset, lane) + place)
        for place, test in enumerate(tests[each:], writer.width):
            self._record(writer.element(test, u32(0)) != 0, row, offset + place)

    @contextmanager
    def _each_lane(self) -> Iterator[Word]:
        if self.writer.width:
            with self.writer.count(0, self.writer.width) as lane:
                yield lane
        else:
            yield self.writer.builtin(Builtin.LANE)

    def _record(self, hit: Word, row: Word, offset: Word) -> None:
        writer, offset = self.writer, offset - self._early
        with writer.when(hit & (offset < self.count)):
            # One atomic gives each hit a slot of its own, and goes on counting when the slots are used up.
            slot = writer.claim(self.status(Status.FOUND), 1)
            with writer.when(slot < self[Task.CAPACITY]):
                place = self[Task.HITS] + slot * 2
                writer.store(Space.RESULTS, place, row)
                writer.store(Space.RESULTS, place + 1, offset)
            with writer.when(self[Task.FIRST] != 0):
                writer.store(Space.RESULTS, self.status(Status.STOP), 1)


@contextmanager
def _strides(writer: Writer, task: OpenTask) -> Iterator[Word]:
    """A GPU's threads stride through the task. Those that shuffle must leave together."""
    each = task.kernel.each
    counter = writer.variable(writer.builtin(Builtin.LANE) * each)
    with writer.forever():
        offset = writer.get(counter)
        writer.leave_at_end(offset, task.end)
        stopped = task.stopped()  # Asked first and acted on last, so that nothing waits for the answer.
        yield offset
        writer.leave(writer.any_lane(stopped))
        writer.set(counter, offset + writer.builtin(Builtin.LANES) * each)


@contextmanager
def _chunks(writer: Writer, task: OpenTask, vectors: int) -> Iterator[Word]:
    """A CPU's threads claim chunks of the task, as they run at uneven speeds."""
    size = vectors * task.span
    with writer.forever():
        writer.leave(task.stopped())
        start = writer.claim(task.status(Status.CURSOR), size)
        writer.leave(start >= task.end)
        with writer.count(start, select(task.end - start < size, task.end, start + size), task.span) as at:
            yield at
            writer.leave(task.stopped())


def _offsets(writer: Writer, task: OpenTask, vectors: int) -> AbstractContextManager[Word]:
    return _chunks(writer, task, vectors) if writer.width else _strides(writer, task)


@contextmanager
def _filled(writer: Writer, table: RowTable, entries: Word, enter: Callable[[Word], None]) -> Iterator[None]:
    with writer.count(writer.builtin(Builtin.THREAD), entries, writer.builtin(Builtin.THREADS)) as entry:
        enter(entry)
        table.store(writer, entry * table.stride)
    writer.barrier()
    yield
    writer.barrier()  # The next task overwrites the table.


def _two_axes(writer: Writer, task: OpenTask, kernel: Kernel) -> None:
    table, rows = RowTable(kernel), writer.word(writer.value(task[Task.ROWS]))
    writer.max_rows = max(1, min(writer.max_rows, _ROW_TABLE_WORDS // table.stride))
    writer.row_table_words = writer.max_rows * table.stride
    with _filled(writer, table, rows, task.enter_row), _offsets(writer, task, _CHUNK_WITH_ROWS) as offset:
        task.enter(offset)
        writer.compute(kernel.filters, JOB | LANE)
        with writer.count(0, rows * table.stride, table.stride) as start:
            table.offer(writer, start)
            for node in table.hot:
                writer.value(Word(node))
            task.finish(start // table.stride, offset)


def _one_axis(writer: Writer, task: OpenTask) -> None:
    with _offsets(writer, task, _CHUNK) as offset:
        task.enter(offset)
        task.finish(u32(0), offset)


def _sliced(writer: Writer, task: OpenTask, kernel: Kernel) -> None:
    """The job's words, spread into planes, are too many for a GPU thread's registers."""
    member = writer.builtin(Builtin.LANE) % kernel.team
    if writer.width:
        writer.bind(PLACE, member)
        _one_axis(writer, task)
        return
    table = RowTable(kernel)
    writer.row_table_words = kernel.team * table.stride
    with _filled(writer, table, u32(kernel.team), partial(writer.bind, PLACE)):
        table.offer(writer, writer.word(writer.value(member * table.stride)))
        _one_axis(writer, task)


def write_search(writer: Writer, kernel: Kernel) -> None:
    if not kernel.has_rows:
        writer.max_rows = 1
    with writer.count(0, fetch(u32(Header.TASKS))) as number:
        task = OpenTask(writer, kernel, number)
        writer.compute(kernel.filters, JOB)
        if kernel.has_rows:
            _two_axes(writer, task, kernel)
        elif kernel.sliced:
            _sliced(writer, task, kernel)
        else:
            _one_axis(writer, task)
        task.close()
