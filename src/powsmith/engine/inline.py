"""A short search is run by the thread that asks, since waking others would take much of its time."""

import time
from operator import call
from typing import Any

from powsmith.compiler.graph import Fault
from powsmith.engine.areas import Area, before_carry
from powsmith.engine.loader import LoadedProgram
from powsmith.engine.search import Key, Search, rows_for_one
from powsmith.engine.supervisor import Supervisor
from powsmith.engine.worker import Worker
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.puzzles import Job, Solution
from powsmith.puzzles.odds import SURE

MOST_OPERATIONS = 1 << 24  # That a trivial job is expected to take: about 0.1 ms, with the GIL held.
WAITING_SECONDS = 0.03  # That a caller who waits may search. Nothing can stop it meanwhile.
_MOST_HITS = 256  # That it checks for one slice.


def trivial(supervisor: Supervisor, job: Job, area: Area) -> tuple[Solution, int] | None:
    """Any one solution and the hashes that it took, or None if the devices must search for one."""
    cpu = supervisor.cpu
    if job.expected > MOST_OPERATIONS or not area.size or not cpu or cpu.retired or not cpu.duty:
        return None
    loaded = cpu.loader.loaded.get(Key.of(job))
    if not loaded or job.expected * (cost := loaded.cost(job)).operations > MOST_OPERATIONS:
        return None
    rows, start = 1, area.random_offset()
    if area.rows > 1:
        rows = min(area.rows, rows_for_one(job.expected, loaded.program.capacity(cost)))
    nonce = area.nonce + start
    nonces = min(area.nonces - start, int(SURE * job.expected / rows), before_carry(nonce))
    area = Area(area.row, rows, nonce, nonces)
    if not (outcome := loaded.program.run_here(area.slice(job, job.test.data, first=True))):
        return None
    if outcome.fault:
        raise Fault(outcome.fault).error()
    cpu.hashes += outcome.hashes
    loaded.used = time.monotonic()
    if not outcome.hits:
        return None
    try:
        [solution] = cpu.checker.solutions(job, area, job.test, outcome.hits, first=True, ended=lambda: False)
    except DeviceError as error:
        cpu.retire(error)
        return None
    return solution, outcome.hashes


def _idle_worker(supervisor: Supervisor) -> Worker | None:
    """The one GPU, or with none the CPU, if it may work without pauses and has nothing to do."""
    working = [worker for worker in supervisor.workers if not worker.retired]
    best = [worker for worker in working if not worker.device.is_host] or working
    if len(best) != 1 or best[0].duty < 1 or supervisor.scheduler.searches or supervisor.scheduler.closed:
        return None
    return best[0]


def while_waiting(supervisor: Supervisor, search: Search[Any]) -> None:
    """Drive a device from the caller's thread if the search should soon end. The rest stays in `todo`."""
    if not (worker := _idle_worker(supervisor)):
        return
    loaded = worker.loader.loaded.get(search.key)
    if not loaded or loaded.tuning or loaded.needs_tuning:  # The tuner works on the worker's launches.
        return
    cost = loaded.cost(search.job)
    rate = loaded.pacer.rate / cost.operations
    unlucky = 2 * search.expected  # So that most searches end within the limits.
    if unlucky > WAITING_SECONDS * rate or unlucky / search.job.expected > _MOST_HITS:
        return
    search.cost, started = cost, time.perf_counter()
    search.check_on = call  # Here, at once.
    while search.todo and not search.done() and not worker.retired:
        left = started + WAITING_SECONDS - time.perf_counter()
        if left <= 0 or not _ran(supervisor, worker, loaded, search, left * rate):
            break
    search.check_on = None
    seconds = time.perf_counter() - started
    loaded.worked(seconds)
    supervisor.worked(seconds, 0)


def _ran(
    supervisor: Supervisor, worker: Worker, loaded: LoadedProgram, search: Search[Any], hashes: float
) -> bool:
    """Whether the search's next slice was run and checked here."""
    assert search.cost
    program, outcome = loaded.program, None
    portion = search.take(program.capacity(search.cost), hashes)
    operations = min(portion.area.size, search.expected) * search.cost.operations
    try:
        outcome = program.run_here(portion.slice, operations)
    except NotEnoughMemory:
        pass  # The worker finds out whether the search is to blame.
    except DeviceError as error:
        worker.retire(error)
    if not outcome or len(outcome.hits) > _MOST_HITS:
        supervisor.scheduler.settle(portion, again=[portion.area], here=True)
        return False
    worker.report(portion, outcome)
    return True
