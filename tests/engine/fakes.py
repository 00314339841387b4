"""Devices made of `hashlib`, which run Nano jobs and misbehave to order."""

import threading
import time
from types import SimpleNamespace

from powsmith.devices import Device, Launch, Outcome, Program, registry
from powsmith.devices.base import HIT_CAPACITY
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, nano
from tests.devices import oracles

NEVER = 2**64 - 1
ROOT = bytes(range(32))


def threshold(expected):
    return 2**64 - 2**64 // expected


def job(expected=None, root=ROOT, pad_rows=0):
    """One that takes `expected` hashes, or for ever. With `pad_rows`, a fake runs it in that many turns."""
    plain = nano.job(root, threshold(expected) if expected else NEVER)
    return Job(plain.puzzle, root, plain.target, plain.check, pad_rows=pad_rows)


def value(work, root=ROOT):
    return int.from_bytes(oracles.nano(root, work), "little")


def solving(job, nonces):
    return [work for work in nonces if value(work, job.data) >= job.target]


def nonces_of(solutions):
    return [solution.nonce for solution in solutions]


def honest(piece):
    works = range(piece.nonce, piece.nonce + piece.nonces)
    hits = [(0, work) for work in works if ~value(work, piece.data) >> 32 & 0xFFFFFFFF <= piece.bound]
    if piece.first and hits:
        return Outcome(hits[:1], False, hits[0][1] - piece.nonce + 1)
    return Outcome(hits[:HIT_CAPACITY], len(hits) <= HIT_CAPACITY, piece.size)


def lying(piece):
    worst = min(range(piece.nonce, piece.nonce + piece.nonces), key=lambda work: value(work, piece.data))
    return Outcome([(0, worst)], not piece.first, piece.size)


def silent(piece):
    return Outcome([], True, piece.size)


def dying(piece):
    raise OSError("the card fell off the bus")


class Fake(Device):
    """Answers its self-test with `proof`, and every later slice with `answer`."""

    description = "a fake"

    def __init__(self, name="fake:0", answer=honest, proof=honest, vendor=1, most=500):
        self.name, self.answer, self.proof, self.vendor, self.most = name, answer, proof, vendor, most
        self.turns = []  # For each, the slices that it served. Self-tests are left out.
        self.stopped, self.programs = [], []
        self.closed = False
        self.open = threading.Event()  # While it is clear, launches do not end.
        self.open.set()

    def load(self, puzzle, pad_rows, limits):
        self.programs.append(FakeProgram(self))
        return self.programs[-1]

    def close(self):
        self.closed = True

    def roots(self):
        return [piece.data for turn in list(self.turns) for piece in turn]


class FakeProgram(Program):
    def __init__(self, device):
        self.device, self.max_nonces, self.proved, self.closed = device, device.most, False, False
        self.lanes = device.most

    def launch(self, slices):
        launch, self.proved = FakeLaunch(self.device, slices, self.proved), True
        return launch

    def close(self):
        self.closed = True


class FakeLaunch(Launch):
    def __init__(self, device, slices, proved):
        self.device, self.slices, self.proved, self.turns_left = device, slices, proved, slices[0].pad_rows

    def wait(self):
        device = self.device
        if not self.proved:
            return [device.proof(piece) for piece in self.slices]
        device.turns.append(self.slices)
        device.open.wait()
        time.sleep(0.001)
        self.turns_left -= 1
        return None if self.turns_left > 0 else [device.answer(piece) for piece in self.slices]

    def stop(self, index):
        self.device.stopped.append(self.slices[index].data)


def install(patch, **devices):
    """Make the GPU back ends find these devices, and no others."""

    def backend(name):
        if name not in devices:
            raise DeviceError("no driver")
        return SimpleNamespace(discover=lambda: devices[name])

    patch.setattr(registry, "backend", backend)
    patch.setattr(registry, "_gpus_started_by", None)
    patch.setattr(registry, "_real_gpu_seen", False)
