"""A search that takes less than waking a thread is tried by the thread that asks, with the GIL held."""

import time

from powsmith.compiler.graph import Fault
from powsmith.engine.areas import Area, before_carry
from powsmith.engine.roster import Roster
from powsmith.engine.search import SURE, Key
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, Solution

MOST_HASHES, MOST_OPERATIONS = 2048, 1 << 23  # That it may be expected to take.


def solve(roster: Roster, job: Job, area: Area) -> tuple[Solution, int] | None:
    """A solution and the hashes that it took, or None if the devices must search for one."""
    cpu = roster.cpu
    if job.expected > MOST_HASHES or not area.size or not cpu or cpu.retired or not cpu.duty:
        return None
    loaded = cpu.shelf.loaded.get(Key.of(job))
    if not loaded or job.expected * loaded.cost(job).operations > MOST_OPERATIONS:
        return None
    start = area.random_offset()
    nonce = area.nonce + start
    area = Area(area.row, 1, nonce, min(area.nonces - start, int(SURE * job.expected), before_carry(nonce)))
    if not (outcome := loaded.program.run_here(area.slice(job, job.test.data, first=True))):
        return None
    if outcome.fault:
        raise Fault(outcome.fault).error()
    if not outcome.hits:
        return None
    try:
        solution = roster.checker.solution(job, area, job.test, *outcome.hits[0])
    except DeviceError as error:
        cpu.retire(error)
        return None
    loaded.used = time.monotonic()
    cpu.accounts.hashes += outcome.hashes
    return solution, outcome.hashes
