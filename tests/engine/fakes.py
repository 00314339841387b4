"""Devices made of `hashlib`, which run Nano jobs and misbehave to order."""

import struct
import threading
import time
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

from powsmith.compiler.layout import HEADER_WORDS, STATUS_WORDS, TASK_WORDS, Header, Status, Task
from powsmith.compiler.message import Bytes
from powsmith.compiler.targets.portable import WgslTarget
from powsmith.compiler.words import halves, join
from powsmith.devices import Device, Module, Run, registry
from powsmith.errors import DeviceError
from powsmith.hashes.blake2b import blake2b
from powsmith.kernels.plan import DeviceModel
from powsmith.puzzles import Job, Puzzle, nano
from tests.devices import oracles
from tests.support import wait_until

NEVER = 2**64 - 1
ROOT = bytes(range(32))
A, B, C = (bytes([k]) * 32 for k in range(3))


def threshold(expected):
    return 2**64 - 2**64 // expected


def _through_a_sweep(attempt):
    def keep(line, state):
        attempt.pad.store(line, state * 8, when=line == 0)
        return state

    work = join(*attempt.pad.sweep(lambda line, _: line < 1, keep, halves(attempt.nonce)))
    return blake2b(Bytes.of([work], "little") + attempt.data, size=8)


WITH_PAD = Puzzle(
    "nano", _through_a_sweep, data_size=32, digest_size=8, nonces=2**64, order="little", higher_wins=True
)


def job(expected=None, root=ROOT, pad_lines=0):
    """One that takes `expected` hashes, or for ever. With `pad_lines`, a fake runs it in that many turns."""
    plain = nano.job(root, threshold(expected) if expected else NEVER)
    return Job(WITH_PAD if pad_lines else plain.puzzle, root, plain.target, plain.check, pad_lines=pad_lines)


def padded(size):
    """`job(300)`, with a condition that takes so many bytes more of a launch."""
    large = job(300)
    large.test.data += bytes(size)
    return large


def value(work, root=ROOT):
    return int.from_bytes(oracles.nano(root, work), "little")


def solving(job, nonces):
    return [work for work in nonces if value(work, job.data) >= job.target]


def nonces_of(solutions):
    return [solution.nonce for solution in solutions]


class Piece(NamedTuple):
    """A task, as a kernel reads it."""

    data: bytes
    threshold: int
    first: bool
    nonce: int
    size: int
    hits: int  # Where they go.
    capacity: int


def pieces(tasks):
    words = memoryview(tasks).cast("I")
    for number in range(words[Header.TASKS]):
        task = words[HEADER_WORDS + number * TASK_WORDS :]
        high, low = words[task[Task.CONDITION] :][:2]
        yield Piece(
            bytes(words[task[Task.DATA] :][:8]),
            NEVER ^ (high << 32 | low),
            bool(task[Task.FIRST]),
            task[Task.NONCE_HIGH] << 32 | task[Task.NONCE_LOW],
            task[Task.COUNT],
            task[Task.HITS],
            task[Task.CAPACITY],
        )


def write_answers(answer, slices, results):
    for number, piece in enumerate(slices):
        hits = answer(piece)
        struct.pack_into("<2I", results, 4 * STATUS_WORDS * number, piece.first and bool(hits), len(hits))
        for slot, work in enumerate(hits[: piece.capacity]):
            struct.pack_into("<2I", results, 4 * piece.hits + 8 * slot, 0, work - piece.nonce)


def honest(piece):
    works = range(piece.nonce, piece.nonce + piece.size)
    hits = [work for work in works if value(work, piece.data) >= piece.threshold]
    return hits[:1] if piece.first else hits


def lying(piece):
    return [min(range(piece.nonce, piece.nonce + piece.size), key=lambda work: value(work, piece.data))]


def silent(piece):
    return []


def dying(piece):
    raise OSError("the card fell off the bus")


class Fake(Device):
    """Answers each module's self-test with `proof`, and every later slice with `answer`."""

    description, seconds = "a fake", 0.002
    target = WgslTarget(software=True, threads=4, warp=4)

    def __init__(self, name="fake:0", answer=honest, proof=honest, vendor=1, lanes=500):
        self.name, self.answer, self.proof, self.vendor, self.lanes = name, answer, proof, vendor, lanes
        self.turns = []  # For each, the slices that it served. Self-tests are left out.
        self.stopped, self.modules = [], []
        self.closed = False
        self.going = threading.Event()  # While it is clear, launches do not end.
        self.going.set()

    def load(self, artifact, memory=()):
        self.modules.append(FakeModule(self))
        return self.modules[-1]

    def models(self, lane_bytes, wide=False):
        return [DeviceModel(self.lanes, self.lanes, self.lanes, 0, 1e-9)]

    def free_memory(self, asked):
        return 1 << 60

    def allocate(self, size):
        return size

    def release(self, buffer):
        pass

    def close(self):
        self.closed = True

    def roots(self):
        return [piece.data for turn in list(self.turns) for piece in turn]


class FakeModule(Module):
    def __init__(self, device):
        self.device, self.threads, self.proved, self.closed = device, device.lanes, False, False

    def start(self, tasks, results, threads):
        device, slices, header = self.device, list(pieces(tasks)), memoryview(tasks).cast("I")
        proved, self.proved = self.proved, True
        if header[Header.FRESH]:
            self.turns_left = header[Header.PAD_LINES] if proved else 0

        def wait():
            if proved:
                device.turns.append(slices)
                device.going.wait()
                time.sleep(0.001)
            self.turns_left -= 1
            if self.turns_left > 0:
                results[4 * Status.PAUSED] = 1
                return
            write_answers(device.answer if proved else device.proof, slices, results)

        return Run(wait, lambda offset: device.stopped.append(slices[offset // 4 // STATUS_WORDS].data))

    def close(self):
        self.closed = True


def roots_from_now(device, count):
    """Past the two launches that may be in flight."""
    start = len(device.turns) + 2
    wait_until(lambda: len(device.turns) >= start + count)
    return Counter(turn[0].data for turn in device.turns[start : start + count])


def install(patch, **devices):
    """Make the GPU back ends find these devices, and no others."""

    def backend(name):
        if name not in devices:
            raise DeviceError("no driver")
        return SimpleNamespace(discover=lambda: devices[name])

    patch.setattr(registry, "backend", backend)
    patch.setattr(registry, "_gpus_started_by", None)
    patch.setattr(registry, "_real_gpu_seen", False)
