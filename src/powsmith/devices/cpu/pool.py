"""Worker threads that go from one launch to the next without coming back to Python.

Coming back needs the GIL, which costs 5 ms each time if the program has a busy thread. So workers sleep on
and signal through CPython's portable locks, which need no GIL, from a few lines of generated code.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import call

from powsmith.compiler.assembler import compile_object, host
from powsmith.compiler.llvm_lock import LLVM_BUSY
from powsmith.devices.cpu.code import Code
from powsmith.kernels.cache import remembered

Call = tuple[int, int, int, int, int]  # A kernel's address, and its four arguments.
SLOTS = 2  # Launches in flight.
# A worker's order for each slot, in pointer-sized words. With `advance`, its next order is in the other slot.
_GO, _KERNEL, _TASKS, _RESULTS, _STATE, _PAD, _ADVANCE, _LEFT, _DONE, _ORDER_WORDS = range(10)
_FIELDS = "go", "kernel", "tasks", "results", "state", "pad", "advance", "left", "done"
_READ = [
    f"%{name}.at = getelementptr ptr, ptr %order, i32 {k}\n  %{name} = load volatile ptr, ptr %{name}.at"
    for k, name in enumerate(_FIELDS)
]
_WORKER = """
define void @work(ptr %orders, ptr %acquire, ptr %release) nounwind {{
start:
  br label %sleep
sleep:
  %slot = phi i32 [0, %start], [%next, %report], [%next, %signal]
  %order = getelementptr [{words} x ptr], ptr %orders, i32 %slot
  {go}
  call i32 %acquire(ptr %go, i32 1)
  {rest}
  %closing = icmp eq ptr %kernel, null
  br i1 %closing, label %leave, label %awake
awake:
  %spare = icmp eq ptr %tasks, null
  br i1 %spare, label %report, label %run
run:
  call void %kernel(ptr %tasks, ptr %results, ptr %state, ptr %pad)
  br label %report
report:
  %step = ptrtoint ptr %advance to i32
  %next = xor i32 %slot, %step
  %others = atomicrmw sub ptr %left, i32 1 acq_rel
  %last = icmp eq i32 %others, 1
  br i1 %last, label %signal, label %sleep
signal:
  call void %release(ptr %done)
  br label %sleep
leave:
  ret void
}}
""".format(words=_ORDER_WORDS, go=_READ[0], rest="\n  ".join(_READ[1:]))

_pointer = ctypes.c_void_p
_ACQUIRE, _RELEASE = (
    ctypes.cast(function, _pointer).value or 0
    for function in (ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock)
)
_allocate = ctypes.PYFUNCTYPE(_pointer)(("PyThread_allocate_lock", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, _pointer)(("PyThread_free_lock", ctypes.pythonapi))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, _pointer, ctypes.c_int)(_ACQUIRE)  # Gives up the GIL to sleep.
_release = ctypes.PYFUNCTYPE(None, _pointer)(_RELEASE)


def _taken_lock() -> int:
    lock: int = _allocate()
    _acquire(lock, 1)
    return lock


@cache
def _worker_code() -> Code:
    return Code(remembered((_WORKER, host()), lambda: compile_object(_WORKER, host())), "work")


class Pool:
    def __init__(self, threads: int) -> None:
        with LLVM_BUSY:  # Else two engines that start together would each link it.
            work = ctypes.CFUNCTYPE(None, _pointer, _pointer, _pointer)(_worker_code().address)
        self._left = [ctypes.c_int32() for _ in range(SLOTS)]
        self._done = [_taken_lock() for _ in range(SLOTS)]
        self._orders = [(ctypes.c_size_t * _ORDER_WORDS * SLOTS)() for _ in range(threads)]
        self._slot = self._in_flight = 0
        self._lock = threading.Lock()  # Held to start a launch, and throughout `run_beside`.
        for orders in self._orders:
            for order, left, done in zip(orders, self._left, self._done, strict=True):
                order[_GO], order[_LEFT], order[_DONE] = _taken_lock(), ctypes.addressof(left), done
        self._threads: list[threading.Thread] = []
        try:
            for orders in self._orders:
                arguments = orders, _ACQUIRE, _RELEASE
                thread = threading.Thread(target=work, args=arguments, name="powsmith cpu", daemon=True)
                thread.start()
                self._threads.append(thread)
        except RuntimeError:  # The system allows no more threads.
            self.close()
            raise

    def _order(self, calls: Sequence[Call], advance: bool) -> Sequence[Callable[[], None]]:
        """Write an order for each of the first workers. The functions wake them."""
        self._left[self._slot].value, wakes = len(calls), []
        for orders, arguments in zip(self._orders, calls, strict=False):
            order = orders[self._slot]
            order[_KERNEL : _ADVANCE + 1] = [*arguments, advance]
            wakes.append(partial(_release, order[_GO]))
        return wakes

    def start(self, calls: Sequence[Call]) -> Callable[[], None]:
        """Give workers a kernel and its four arguments each. The result sleeps until all have returned."""
        spares = [(calls[0][0], 0, 0, 0, 0)] * (len(self._orders) - len(calls))
        with self._lock:
            for wake in self._order([*calls, *spares], advance=True):
                wake()
            done, self._slot = self._done[self._slot], (self._slot + 1) % SLOTS
            self._in_flight += 1

        def wait() -> None:
            _acquire(done, 1)
            self._in_flight -= 1

        return wait

    def run_beside(self, own: Callable[[], None], calls: Sequence[Call]) -> bool:
        """Call `own`, a foreign function, while workers make the `calls`. False if the pool is not idle."""
        if self._lock.locked():
            return False
        with self._lock:
            if self._in_flight:
                return False
            steps = [*self._order(calls, advance=False), own]
            if calls:
                steps.append(partial(_acquire, self._done[self._slot], 1))
            # No bytecode runs between these steps, so Ctrl-C cannot leave a worker unwoken or unawaited.
            # Unlike a call of `list`, this also runs no signal's handler before the lock is free.
            _ = [*map(call, steps)]
        return True

    def close(self) -> None:
        self.start([(0, 0, 0, 0, 0)])  # It stays in flight, so nothing more is run.
        for thread in self._threads:
            thread.join()
        for lock in self._done + [order[_GO] for orders in self._orders for order in orders]:
            _free(lock)
