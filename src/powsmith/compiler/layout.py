"""How a launch is laid out in two arrays of 32-bit words. Kernels and devices both go by this.

`tasks` is read-only: a `Header`, one `Task` for each slice, then the data that those point to.
`results` starts as zeros: `STATUS_WORDS` for each task, then the hits, each a row and a nonce offset.
"""

from enum import IntEnum, auto


class Header(IntEnum):
    TASKS = 0  # How many.
    # The rest is for kernels with a scratchpad, which take one task.
    FRESH = auto()  # 1 starts the task; 0 resumes it.
    STEPS = auto()  # Pause after this many.
    PAD_LINES = auto()  # For each lane.
    GROUPS = auto()  # Vectors of lanes that a CPU thread takes turns on.


class Task(IntEnum):
    FIRST = 0  # 1: stop at the first hit.
    CONDITION = auto()  # Where in `tasks` the condition's data start.
    NONCE_LOW = auto()
    NONCE_HIGH = auto()
    COUNT = auto()  # At most 2^31, and not across a multiple of 2^32.
    ROW = auto()
    ROWS = auto()
    DATA = auto()  # Where in `tasks` the job's data start.
    ROW_DATA = auto()  # Where the first row's data start.
    ROW_WORDS = auto()
    HITS = auto()  # Where in `results` the hits go.
    CAPACITY = auto()  # How many fit there.


class Status(IntEnum):
    STOP = 0  # Set by a hit of a FIRST task, or by the host.
    FOUND = 1  # Counts every hit, including those that did not fit.
    PAUSED = 2  # A scratchpad kernel has more to do.
    CUT_SHORT = 3  # Of the first task: the driver ended a loop early, so nothing of the launch holds.
    FAULT = 4  # A `graph.Fault`: the hash did what it must not, so no hit of the task holds.
    CURSOR = 16  # Nonces claimed by CPU threads. It has a cache line apart from STOP, which all poll.


HEADER_WORDS, TASK_WORDS, STATUS_WORDS = len(Header), len(Task), 32
