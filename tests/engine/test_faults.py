"""Devices that lie, find nothing or die: nothing wrong leaves the process, and nothing is lost."""

import pytest

from powsmith.api import Bytes, Job, Puzzle, blake2b, repeat
from powsmith.engine import Engine
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.puzzles import nano
from powsmith.puzzles.conditions import Score
from tests.engine.fakes import (
    ROOT,
    Fake,
    dying,
    honest,
    install,
    job,
    lying,
    nonces_of,
    silent,
    solving,
    value,
)
from tests.support import wait_until


def doubling(piece):
    return honest(piece) * 2


def straying(piece):
    """True solutions, but of another slice, which would then be reported twice."""
    return honest(piece._replace(nonce=piece.nonce + piece.size))


FAULTS = [
    (lying, "nano hash is wrong"),
    (doubling, "one nonce twice"),
    (straying, "outside its slice"),
    (dying, "the card fell off the bus"),
]


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
@pytest.mark.parametrize("pad_lines", [0, 3])
def test_a_faulty_device_is_retired_and_its_work_goes_to_another(fault, reason, pad_lines, caplog):
    bad, good, wanted = Fake("fake:0", fault), Fake("fake:1"), job(10, pad_lines=pad_lines)
    with Engine([bad, good]) as engine:
        engine.throttle(0, "fake:1")
        search = engine.scan(wanted, nonces=range(5000))
        wait_until(lambda: bad.closed)
        engine.throttle(1)
        assert nonces_of(search.wait()) == solving(wanted, range(5000))
        first, second = engine.stats()
    assert reason in first.retired
    assert first.errors
    assert (second.errors, second.retired) == (0, None)
    assert caplog.messages == [f"fake:0 is retired: {first.retired}"]


@pytest.mark.parametrize(("fault", "reason"), FAULTS)
def test_with_no_device_left_searches_fail_with_the_reason(fault, reason):
    with Engine([Fake(answer=fault)]) as engine:
        for _ in range(2):
            with pytest.raises(DeviceError, match=f"fake:0 is retired: .*{reason}"):
                engine.solve(job(10)).wait()
        with pytest.raises(DeviceError, match=reason):
            engine.warm(job())


@pytest.mark.parametrize("proof", [silent, lying, doubling])
def test_a_device_proves_itself_before_it_gets_work(proof):
    device = Fake(proof=proof)
    with Engine([device]) as engine, pytest.raises(DeviceError, match="failed the nano self-test"):
        engine.solve(job(10)).wait()
    assert not device.turns
    assert wait_until(lambda: device.modules[0].closed)


def test_a_device_that_fails_to_start_a_launch_loses_nothing():
    bad, good = Fake("fake:0"), Fake("fake:1")
    with Engine([bad, good]) as engine:
        engine.warm(job())
        bad.modules[0].start = lambda *_: dying(None)
        engine.throttle(0, "fake:1")
        search = engine.scan(job(10), nonces=range(2000))
        wait_until(lambda: bad.closed)
        engine.throttle(1)
        assert nonces_of(search.wait()) == solving(job(10), range(2000))


def test_a_dead_device_s_next_launch_is_not_waited_for():
    def die_then_hang(piece):
        bad.going.clear()
        dying(piece)

    bad, good = Fake("fake:0", die_then_hang), Fake("fake:1")
    with Engine([bad, good]) as engine:
        engine.throttle(0, "fake:1")
        search = engine.scan(job(10), nonces=range(2000))
        wait_until(lambda: len(bad.turns) == 2)
        engine.throttle(1)
        assert nonces_of(search.wait(60)) == solving(job(10), range(2000))
        bad.going.set()


def test_an_overflowed_slice_is_split_and_counted_once():
    """The condition claims to be rare, and every hash meets it."""
    common = Score(lambda digest: digest.words(32, "little")[0] & 0, 0, probability=lambda _: 1e-9)
    with Engine("cpu", threads=1) as engine:
        search = engine.scan(Job(nano.PUZZLE, ROOT, common, job().check), nonces=range(30_001))
        assert nonces_of(search.wait()) == list(range(30_001))
        assert search.hashes == engine.stats()[0].hashes == 30_001


@pytest.mark.parametrize("device", [Fake, lambda: "cpu"], ids=["fake", "cpu"])
def test_a_near_miss_hides_no_solution(device):
    """The second best nonce comes first and passes the filter."""
    nonces = next(
        range(start, start + 400)
        for start in range(0, 10**5, 400)
        if sorted(range(start, start + 400), key=value)[-2] < max(range(start, start + 400), key=value)
    )
    second, best = sorted(nonces, key=value)[-2:]
    with Engine([device()], threads=1) as engine:
        for _ in range(20):  # From several random starts.
            assert engine.solve(nano.job(ROOT, value(second) + 1), nonces=nonces).wait().nonce == best
        assert engine.stats()[0].errors == 0


def test_a_wrong_host_check_is_the_puzzle_s_fault(cpu_engine):
    with pytest.raises(PuzzleError, match="disagrees with its hash function"):
        cpu_engine.solve(Job(nano.PUZZLE, ROOT, 2**63, lambda _, work: nano.digest(b"%d" % work))).wait()
    assert cpu_engine.solve(job(10)).wait()


class Small(Fake):
    def allocate(self, size):
        raise NotEnoughMemory("no room")


def test_a_device_without_room_passes_the_search_on_and_stays():
    with Engine([Small("fake:0"), Fake("fake:1")]) as engine:
        engine.warm(job(pad_lines=2))
        assert engine.solve(job(10, pad_lines=2)).wait()
        assert [device.retired for device in engine.stats()] == [None, None]
    with Engine([Small()]) as engine:
        with pytest.raises(NotEnoughMemory, match="no room"):
            engine.solve(job(10, pad_lines=2)).wait()
        assert engine.solve(job(10)).wait()


def test_the_cpu_takes_up_a_search_that_a_gpu_refuses(monkeypatch):
    """The GPU has the kernel, so the CPU rests. But this job's loop is longer than its driver allows."""

    def counted(attempt):
        [rounds] = attempt.data[:4].words(32, "big")
        [work] = repeat(rounds, lambda _, state: [state[0].rotr(32)], [attempt.nonce])
        return blake2b(Bytes.of([work], "little") + attempt.data, size=8)

    puzzle = Puzzle(
        "counted", counted, data_size=32, digest_size=8, nonces=2**64, order="little", higher_wins=True
    )
    short, long = (job(10, rounds.to_bytes(4) + bytes(28)) for rounds in (2, 20_000))
    card = Fake("cuda:0")
    card.iterations = 10_000
    install(monkeypatch, cuda=[card])
    with Engine(threads=1) as engine:
        engine.warm(Job(puzzle, short.data, short.target, short.check))
        found = engine.scan(Job(puzzle, long.data, long.target, long.check), nonces=range(99)).wait(60)
        assert nonces_of(found) == solving(long, range(99))


def test_a_paused_device_gives_up_the_batch_that_the_others_wait_for():
    first, second, slow = Fake("fake:0"), Fake("fake:1"), job(10, pad_lines=50)
    with Engine([first, second]) as engine:
        engine.warm(slow)
        engine.throttle(0, "fake:1")
        first.going.clear()
        search = engine.scan(slow, nonces=range(99))
        wait_until(lambda: first.turns)
        engine.throttle(0, "fake:0")
        first.going.set()
        wait_until(lambda: not engine.working_on(slow)[0].waiting_for)
        engine.throttle(1, "fake:1")
        assert nonces_of(search.wait(60)) == solving(slow, range(99))


def test_warming_does_not_wait_for_a_paused_device():
    with Engine([Fake("fake:0"), Fake("fake:1")]) as engine:
        engine.throttle(0, "fake:1")
        engine.warming(job()).result(60)
        assert [worker.device.name for worker in engine.working_on(job())] == ["fake:0"]
