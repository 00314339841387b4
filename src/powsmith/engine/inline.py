"""A short search is tried by the thread that asks, since waking others would take much of its time."""

import time

from powsmith.compiler.graph import Fault
from powsmith.engine.areas import Area, before_carry
from powsmith.engine.loader import LoadedProgram
from powsmith.engine.search import SURE, Key, rows_for_one
from powsmith.engine.supervisor import Supervisor
from powsmith.engine.worker import Worker
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, Solution

MOST_OPERATIONS = 1 << 24  # That it may be expected to take on the CPU: about 0.1 ms, with the GIL held.
GPU_SECONDS = 0.03  # Of the one launch on a GPU, which should well outlast what is expected.


def on_cpu(supervisor: Supervisor, job: Job, area: Area) -> tuple[Solution, int] | None:
    """A solution and the hashes that it took, or None if the devices must search for one."""
    cpu = supervisor.cpu
    if job.expected > MOST_OPERATIONS or not area.size or not cpu or cpu.retired or not cpu.duty:
        return None
    loaded = cpu.loader.loaded.get(Key.of(job))
    if not loaded or job.expected * loaded.cost(job).operations > MOST_OPERATIONS:
        return None
    return _tried(cpu, loaded, job, area, SURE * job.expected)


def on_gpu(supervisor: Supervisor, job: Job, area: Area) -> tuple[Solution, int] | None:
    """Likewise, for a caller who would wait anyway. Only on a lone GPU that has nothing else to do."""
    gpus = [gpu for gpu in supervisor.workers if not gpu.device.is_host and not gpu.retired]
    if len(gpus) != 1 or gpus[0].duty < 1 or supervisor.scheduler.searches or job.pad_lines or not area.size:
        return None
    loaded = gpus[0].loader.loaded.get(Key.of(job))
    if not loaded or not loaded.tuned:
        return None
    cost = loaded.cost(job)
    hashes = min(GPU_SECONDS * loaded.pacer.rate / cost.operations, loaded.program.capacity(cost).nonces)
    if 2 * job.expected > hashes:
        return None
    return _tried(gpus[0], loaded, job, area, min(SURE * job.expected, hashes))


def _tried(
    worker: Worker, loaded: LoadedProgram, job: Job, area: Area, hashes: float
) -> tuple[Solution, int] | None:
    """About so many hashes, from a random nonce on."""
    rows, start = 1, area.random_offset()
    if area.rows > 1:
        rows = min(area.rows, rows_for_one(job.expected, loaded.program.capacity(loaded.cost(job))))
    nonce = area.nonce + start
    area = Area(area.row, rows, nonce, min(area.nonces - start, int(hashes / rows), before_carry(nonce)))
    try:
        outcome = loaded.program.run_here(area.slice(job, job.test.data, first=True))
        if not outcome:
            return None
        if outcome.fault:
            raise Fault(outcome.fault).error()
        worker.hashes += outcome.hashes
        if not outcome.hits:
            return None
        solution = worker.checker.solution(job, area, job.test, *outcome.hits[0])
    except DeviceError as error:
        worker.retire(error)
        return None
    loaded.used = time.monotonic()
    return solution, outcome.hashes
