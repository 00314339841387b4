"""What a caller sees of a search: results, ranges, timeouts, cancellation, callbacks."""

import asyncio
import contextlib
import hashlib
import math
import sys
import threading
from concurrent import futures
from itertools import count

import pytest

from powsmith.compiler.cost import Cost
from powsmith.compiler.message import Bytes
from powsmith.engine import Engine, shared_engine
from powsmith.engine.areas import Area
from powsmith.engine.programs import Capacity
from powsmith.engine.search import Best, First, Lowest
from powsmith.errors import NoSolution, PuzzleError
from powsmith.puzzles import Job, Puzzle, Solution, algorithms, nano
from tests.engine.fakes import NEVER, ROOT, Fake, job, nonces_of, solving, value
from tests.support import wait_until


def test_searches_start_at_a_random_nonce(cpu_engine):
    works = {cpu_engine.solve(job(100)).wait().nonce for _ in range(20)}
    assert len(works) == 20
    assert max(works) > 2**56
    assert solving(job(100), works) == list(works)


def test_a_trivial_job_is_done_on_return_once_its_kernel_is_loaded(cpu_engine):
    cpu_engine.solve(job(2)).wait()
    # Eight times the expected work are tried inline, which fails now and then.
    assert sum(cpu_engine.solve(job(50)).done() for _ in range(50)) > 45


def test_an_empty_range_ends_at_once(cpu_engine):
    assert cpu_engine.scan(job(1), nonces=range(5, 5)).wait(60) == []
    for empty in {"nonces": range(5, 5)}, {"rows": range(0)}:
        with pytest.raises(NoSolution):
            cpu_engine.solve(job(1), **empty).wait(60)


@pytest.mark.parametrize(
    "area",
    [{"nonces": range(-1, 5)}, {"nonces": range(2**64 + 1)}, {"nonces": range(0, 9, 2)}, {"rows": range(2)}],
)
def test_a_range_outside_the_job_is_refused(cpu_engine, area):
    with pytest.raises(ValueError, match="must be consecutive and within"):
        cpu_engine.scan(job(), **area)


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 0},
        {"threads": 10**6},
        {"threads": 1.5},
        {"lookup_gap": 65},
        {"memory": -1},
        {"devices": [7]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"must be|unknown device"):
        Engine(**options)


def test_a_timeout_cancels_and_hashing_stops(cpu_engine):
    search = cpu_engine.solve(job())
    wait_until(lambda: search.hashes)
    with pytest.raises(TimeoutError, match=r"within 0\.01 s"):
        search.wait(0.01)
    assert search.cancelled()
    cpu_engine.scan(job(), nonces=range(1)).wait()  # Launches end in order.
    before = cpu_engine.stats()[0].hashes
    cpu_engine.scan(job(), nonces=range(1000)).wait()
    assert cpu_engine.stats()[0].hashes == before + 1000


def test_an_infinite_timeout_is_none(cpu_engine):
    assert solving(job(10**5), [cpu_engine.solve(job(10**5)).wait(math.inf).nonce])


def test_cancelling_stops_the_launch_that_is_running():
    device = Fake()
    device.going.clear()
    with Engine([device]) as engine:
        search = engine.solve(job())
        wait_until(lambda: device.turns)
        assert search.cancel()
        assert set(device.stopped) == {ROOT}
        assert futures.wait([search], 60).done == {search}
        device.going.set()


def test_two_threads_may_cancel_at_once(cpu_engine, caplog):
    """The second one arrives while the first is in the callbacks."""
    search, answers = cpu_engine.solve(job()), []
    search.add_done_callback(
        lambda _: answers.append(futures.ThreadPoolExecutor(1).submit(search.cancel).result())
    )
    assert search.cancel()
    assert answers == [True]
    assert not caplog.records


def test_a_search_keeps_the_interface_of_a_future(cpu_engine):
    search = cpu_engine.solve(job(10**4))
    assert list(futures.as_completed([search], 60)) == [search]
    assert (search.running(), search.cancel(), search.exception()) == (False, False, None)


def test_many_threads_each_get_their_own_answers(cpu_engine):
    def ask(number):
        mine = job(10 ** (number % 5), hashlib.sha256(b"%d" % number).digest())
        cpu_engine.solve(job()).cancel()
        found = cpu_engine.scan(mine, nonces=range(300)).wait()
        return nonces_of(found) == solving(mine, range(300)) and solving(
            mine, [cpu_engine.solve(mine).wait().nonce]
        )

    with futures.ThreadPoolExecutor(16) as pool:
        assert all(pool.map(ask, range(400)))
    wait_until(lambda: not cpu_engine.scheduler.searches)


def test_asyncio_awaits_and_cancels(cpu_engine):
    async def main():
        endless = cpu_engine.solve(job())
        waiting = asyncio.wrap_future(endless)
        solution = await asyncio.wrap_future(cpu_engine.solve(job(10**5)))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(waiting, 0.01)
        await asyncio.sleep(0)
        return solution, endless.cancelled()

    solution, cancelled = asyncio.run(main())
    assert value(solution.nonce) == solution.value >= job(10**5).target
    assert cancelled


def test_a_callback_gets_each_solution_once_and_off_the_device_s_thread(cpu_engine):
    seen, threads = [], set()

    def note(solution):
        seen.append(solution.nonce)
        threads.add(threading.current_thread().name)

    assert cpu_engine.scan(job(2), nonces=range(30_011), on_solution=note).wait() == []
    assert sorted(seen) == solving(job(2), range(30_011))
    assert threads == {"powsmith check"}


def test_a_callback_that_raises_ends_only_its_search(cpu_engine):
    with pytest.raises(ZeroDivisionError):
        cpu_engine.scan(job(2), on_solution=lambda _: 1 / 0).wait()
    with pytest.raises(SystemExit):
        cpu_engine.scan(job(2), on_solution=sys.exit).wait(60)
    assert nonces_of(cpu_engine.scan(job(2), nonces=range(99)).wait()) == solving(job(2), range(99))


def test_a_search_for_the_best_streams_its_improvements_and_keeps_the_last(cpu_engine):
    heard = []
    search = cpu_engine.scan(job(2), best_only=True, on_solution=heard.append)
    wait_until(lambda: len(heard) > 3)
    [best] = search.wait(0)
    assert search.cancelled()
    values = [value(solution.nonce) for solution in heard]
    assert values == sorted(set(values))
    assert value(best.nonce) == best.value >= values[-1]


@pytest.mark.parametrize("expected", [3, 5000, 10**5])
def test_the_lowest_solution(cpu_engine, expected):
    start = 2**32 - 1000
    lowest = next(work for work in count(start) if value(work) >= job(expected).target)
    assert cpu_engine.solve(job(expected), nonces=range(start, 2**40), lowest=True).wait().nonce == lowest
    with pytest.raises(NoSolution):
        cpu_engine.find(job(expected), nonces=range(start, lowest), lowest=True)


def test_slices_grow_when_solutions_are_rarer_than_the_condition_says(cpu_engine):
    identity = Puzzle("identity", lambda a: Bytes.of([~a.nonce], "big"), data_size=0, digest_size=4)
    half, start = Job(identity, b"", 2**31 - 1), 2**31 - 30_000
    assert cpu_engine.find(half, 60, nonces=range(start, 2**32), lowest=True).nonce == 2**31
    assert cpu_engine.working_on(half)[0].launches < 1000


def test_a_failure_in_taking_a_solution_ends_the_search(cpu_engine, monkeypatch):
    monkeypatch.setattr(Best, "accept", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cpu_engine.find_all(job(2), 60, best_only=True)


def test_checks_of_a_cancelled_search_are_dropped(cpu_engine):
    checked = []

    def check(_, work):
        if work >= 1000:  # Not the self-test.
            checked.append(work)
            wait_until(lambda: searches)[0].cancel()
        return nano.digest(work.to_bytes(8, "little") + ROOT)

    cpu_engine.warm(job())
    cpu_engine.scan(job(), nonces=range(10**6)).wait()  # So that one slice has many hits.
    searches = []
    searches.append(cpu_engine.scan(Job(nano.PUZZLE, ROOT, 0, check), nonces=range(1000, 2000)))
    wait_until(lambda: checked)
    cpu_engine.scan(job(2), nonces=range(10)).wait()
    assert len(checked) == 1


def test_closing_cancels_searches_and_ends_threads():
    before = set(threading.enumerate())
    with Engine("cpu", threads=2) as engine:
        engine.solve(job(10**5)).wait()
        search = engine.solve(job())
    assert search.cancelled()
    assert engine.solve(nano.job(ROOT, NEVER)).cancelled()
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_the_shared_engine_is_one_until_it_is_closed():
    first = shared_engine("cpu", 3)
    assert shared_engine(["cpu"], 3) is first
    first.close()
    with shared_engine("cpu", 3) as second:
        assert second.solve(job(10)).wait()


@pytest.mark.parametrize("closed", [False, True], ids=["running loop", "closed loop"])
def test_hits_can_be_checked_on_an_event_loop(closed):
    root, threads = bytes(range(32)), set()

    def check(_, nonce):
        threads.add(threading.current_thread())
        return hashlib.blake2b(nonce.to_bytes(8, "little") + root, digest_size=8).digest()

    job = Job(nano.PUZZLE, root, 0xFFFF << 48, check)
    with Engine("cpu", threads=1) as engine, contextlib.closing(asyncio.new_event_loop()) as loop:
        engine.solve(job).wait()
        threads.clear()
        if closed:
            loop.close()
        search = engine.solve(job, check_on=loop.call_soon_threadsafe)
        found = search.wait() if closed else loop.run_until_complete(asyncio.wrap_future(search, loop=loop))
        assert (threading.current_thread() in threads) != closed
        assert int.from_bytes(check(0, found.nonce), "little") >= job.target


def test_a_check_that_cancels_itself_on_an_event_loop_ends_its_search(cpu_engine):
    def check(_, nonce):
        if threading.current_thread() is threading.main_thread():
            raise asyncio.CancelledError
        return value(nonce).to_bytes(8, "little")

    async def main():
        check_on = asyncio.get_running_loop().call_soon_threadsafe
        search = cpu_engine.solve(Job(nano.PUZZLE, ROOT, job(10**6).target, check), check_on=check_on)
        await asyncio.wait_for(search, 60)

    with pytest.raises(PuzzleError, match="raised CancelledError"):
        asyncio.run(main())


@pytest.mark.parametrize("expected", [2**20, 123_456_789])
def test_a_launch_for_the_lowest_holds_an_eighth_of_the_expected_work(expected):
    search = Lowest(job(expected), Area(0, 1, 0, 2**64), 0)
    search.cost = Cost(1000, 0)
    size = search.take(Capacity(100, 1, 2**31), 10**12).area.size
    assert size == pytest.approx(expected / 8, abs=1) and not search.wants_work(size)


def test_the_lowest_starts_no_slice_while_a_hit_is_being_checked():
    search = Lowest(job(10**6), Area(0, 1, 0, 2**64), 0)
    assert search.wants_work()
    search.checks.append(print)
    assert not search.wants_work()


@pytest.mark.parametrize(
    ("expected", "size"), [(500, 4000), (2000, 10_000), (40_000, 40_000), (10**7, 10**6)]
)
def test_an_easy_memory_hard_search_leaves_the_later_waves_out(expected, size):
    search = First(algorithms.header_job("scrypt", bytes(80), 2**256 // expected), Area(0, 1, 0, 2**32), 0)
    search.todo, capacity = [search.area], Capacity(100_000, 1, 2**31, cores=10_000)
    assert search.take(capacity, 10**6).area.size == pytest.approx(size, abs=1)


def test_the_lowest_waits_for_earlier_slices_and_not_for_later_ones():
    search = Lowest(job(10**6), Area(0, 1, 0, 10**6), 0)
    search.cost = Cost(1000, 0)
    earlier, own, later = (search.take(Capacity(100, 1, 10**6), 1000).area for _ in range(3))
    assert (earlier.nonce, own.nonce, later.nonce) == (0, 1000, 2000)
    found = Solution(0, 1500, b"", 0)
    search.accept([found])
    search.settle(own, again=[])
    assert search.conclusion() is None
    search.settle(earlier, again=[earlier])
    assert search.conclusion() is None
    search.settle(search.take(Capacity(100, 1, 10**6), 1000).area, again=[])
    assert search.conclusion() == found
