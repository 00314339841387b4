"""The library's searches: patterns, streams, seeds, and stopping."""

import asyncio
import itertools
import math
import re
import time

import pytest

from powsmith import salts
from powsmith.engine import Engine
from powsmith.engine.search import Every
from tests.salts import oracle
from tests.salts.oracle import CODE, ME, assert_found

NEVER = {"leading_zeros": 12}


def create2(**pattern):
    return salts.create2(init_code=CODE, **pattern)


@pytest.mark.parametrize(
    ("pattern", "regex", "expected"),
    [
        ({"starts_with": "0xAbC"}, "(?i)abc.*", 16**3),
        ({"ends_with": "0x1f0"}, "(?i).*1f0", 16**3),
        ({"starts_with": "aX1", "ends_with": "f"}, "(?i)a.1.*f", 16**3),
        ({"matching": "0X" + "X" * 17 + "b" + "x" * 19 + "7"}, "(?i)0.{18}b.{19}7", 16**3),
        ({"matching": "0x" + "X" * 39 + "7"}, ".*7", 16),
        ({"starts_with": "aB", "ends_with": "1C", "case_sensitive": True}, "aB.*1C", 16**4 * 8),
        ({"hook_flags": "beforeSwap, afterSwap"}, "(?i).*[048c]0c0", 2**14),
        ({"hook_flags": 0, "ends_with": "8000"}, ".*8000", 2**16),
        ({"leading_zeros": 2, "starts_with": "00000"}, "00000.*", 16**5),
        ({"zero_bytes": 1}, "(..)*00(..)*", 1 / (1 - (255 / 256) ** 20)),
        ({"zero_bytes": 2, "leading_zeros": 1}, "00(..)*00(..)*", 256 / (1 - (255 / 256) ** 19)),
        ({"zero_bytes": 1, "starts_with": "0"}, "(?=0)(..)*00(..)*", 16 / (1 - 15 / 16 * (255 / 256) ** 19)),
    ],
    ids=str,
)
def test_patterns(pattern, regex, expected):
    goal = create2(**pattern)
    assert math.isclose(goal.expected, expected)
    finds = list(goal.stream(3))
    assert len(set(finds)) == 3
    for found in finds:
        assert_found(found, regex)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ({"starts_with": "coffee"}, "prefix cannot occur.*not 'o'"),
        ({"starts_with": ""}, "1 to 40 digits, not 0"),
        ({"ends_with": "0" * 41}, "1 to 40 digits, not 41"),
        ({"matching": "0xdead" + "X" * 34}, "all 40, with X for any, not 38"),
        ({"matching": "dead"}, "all 40, with X for any"),
        ({"starts_with": "0001", "leading_zeros": 2}, "prefix and the leading zeros contradict.*digit 4 "),
        ({"ends_with": "1", "hook_flags": "beforeSwap"}, "suffix and the hook flags contradict"),
        ({"starts_with": "1" * 30, "ends_with": "2" * 11}, "digit 30 "),
        ({"starts_with": "a", "matching": "A" + "X" * 39, "case_sensitive": True}, "both upper and lower"),
        ({"matching": ME[2:].lower(), "case_sensitive": True}, f"written {ME}"),
        ({"starts_with": "1X" * 15, "zero_bytes": 6}, "room for 5 zero bytes"),
        ({"leading_zeros": 21}, "from 0 to 20"),
        ({"hook_flags": "beforSwap"}, "nearest is BEFORE_SWAP$"),
        ({"hook_flags": "0x4000"}, "too large"),
        ({"hook_flags": ""}, "give 0"),
    ],
    ids=str,
)
def test_patterns_that_no_address_meets(pattern, words):
    with pytest.raises(ValueError, match=words):
        create2(**pattern)


def test_a_misspelt_pattern_is_not_ignored():
    with pytest.raises(TypeError, match="start_with"):
        create2(start_with="00")


def test_a_hook_that_no_pool_would_take_gets_a_warning(caplog):
    create2(hook_flags=["afterSwap", "afterSwapReturnDelta"])
    assert not caplog.text
    create2(hook_flags="afterSwapReturnDelta")
    assert "AFTER_SWAP_RETURNS_DELTA without AFTER_SWAP" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "regex", "merit"),
    [
        ({"zero_bytes": 0}, ".*", lambda text: oracle.raw(text).count(0)),
        (
            {"zero_bytes": 0, "starts_with": "A", "case_sensitive": True},
            "A.*",
            lambda t: oracle.raw(t).count(0),
        ),
        ({"leading_zeros": 0}, ".*", lambda text: len(re.match("0x(0*)", text)[1]) // 2),
        ({"starts_with": "7"}, "7.*", lambda text: len(re.match("0x7(0*)", text)[1])),
    ],
)
def test_each_of_the_best_is_better(pattern, regex, merit):
    finds = list(create2(**pattern).stream(3, best=True, seed=1))
    for found in finds:
        assert_found(found, regex)
    first, second, third = (merit(found.address) for found in finds)
    assert first < second < third


def test_the_best_ends_when_nothing_can_be_better():
    assert len(list(create2(leading_zeros=0, starts_with="1").stream(best=True))) == 1


@pytest.fixture
def scans(monkeypatch):
    """Streams fetch ahead however slow this machine is. It lists the searches that do."""
    made, start = [], Every.__init__
    monkeypatch.setattr("powsmith.salts.goal._AHEAD_SECONDS", 1e6)
    monkeypatch.setattr("powsmith.salts.goal._LEAST_AHEAD", 2)
    monkeypatch.setattr(Every, "__init__", lambda *arguments: made.append(start(*arguments)))
    return made


async def read(stream):
    return [found async for found in stream]


def test_no_random_gives_the_lowest_salts_with_none_left_out(scans):
    salts_in_order = (oracle.raw(ME) + bytes(3) + n.to_bytes(8, "little") + b"\0" for n in itertools.count())
    wanted = (salt for salt in salts_in_order if oracle.eip55(oracle.create2(salt)).startswith("0xAb"))
    stream = create2(caller=ME, starts_with="Ab", case_sensitive=True).stream(60, seed=0)
    finds = [*itertools.islice(stream, 7), *itertools.islice(stream, 7)]
    blocking_scans = len(scans)
    finds += asyncio.run(read(stream))
    assert [oracle.raw(found.salt) for found in finds] == list(itertools.islice(wanted, 60))
    assert 0 < blocking_scans < len(scans) < 30


def test_an_interrupt_loses_no_find_that_was_fetched_ahead(scans, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    goal = create2(starts_with="a")
    stream, finds = goal.stream(200, seed=1), []
    while not stream._ahead:
        finds.append(next(iter(stream)))
    with monkeypatch.context() as patch:
        patch.setattr(goal, "_result", interrupted)
        with pytest.raises(KeyboardInterrupt):
            list(stream)
    assert [*finds, *stream] == list(goal.stream(200, seed=1))


def test_only_a_seed_s_consecutive_finds_are_fetched_ahead(scans):
    list(salts.createx(starts_with="a").stream(20))  # One of these salts would give its neighbours away.
    list(create2(starts_with="a", leading_zeros=0, zero_bytes=1).stream(3, best=True, seed=1))
    list(salts.solana(base=oracle.BASE, owner=oracle.OWNER, starts_with="A").stream(5, seed=1))
    assert not scans


def test_finds_that_were_fetched_ahead_do_not_outlast_the_timeout(scans):
    stream = create2(starts_with="a").stream(seed=1, timeout=1000)
    while not stream._ahead:
        next(iter(stream))
    stream._deadline -= 1000
    assert list(stream) == asyncio.run(read(stream)) == []


@pytest.mark.parametrize(
    "goal",
    [create2(starts_with="abcd"), salts.solana(base=oracle.BASE, owner=oracle.OWNER, starts_with="Abc")],
    ids=["create2", "solana"],
)
def test_a_seed_repeats_and_no_seed_does_not(goal):
    assert list(goal.stream(3, seed=7)) == list(goal.stream(3, seed=7, device="cpu", threads=1))
    assert len({goal.find(seed=7), goal.find(seed=8), goal.find(), goal.find()}) == 4


@pytest.mark.parametrize("seed", [None, 1])
def test_many_finds_differ_where_the_salt_has_least_room(seed):
    assert len(set(salts.createx(caller=ME, starts_with="0").stream(500, seed=seed))) == 500


def test_a_timeout_stops_the_search():
    with Engine("cpu") as engine:
        create2(leading_zeros=1).find(device=engine)
        with pytest.raises(TimeoutError):
            create2(**NEVER).find(timeout=0.05, device=engine)
        assert list(create2(**NEVER).stream(timeout=0.05, device=engine)) == []
        assert_idle(engine)


def assert_idle(engine):
    def hashes_after(seconds):
        time.sleep(seconds)
        return sum(device.hashes for device in engine.stats())

    assert any(hashes_after(0) == hashes_after(0.1) for _ in range(20))


def test_async_calls_leave_the_loop_free_and_stop_when_cancelled():
    async def main(engine):
        endless = asyncio.create_task(create2(**NEVER).find_async(device=engine))
        goal = create2(starts_with="abc")
        assert await goal.find_async(seed=3, device=engine) == goal.find(seed=3)
        assert [found async for found in goal.stream(3, seed=3)] == list(goal.stream(3, seed=3))
        with pytest.raises(TimeoutError):
            await create2(**NEVER).find_async(timeout=0.05, device=engine)
        endless.cancel()
        with pytest.raises(asyncio.CancelledError):
            await endless

    with Engine("cpu") as engine:
        asyncio.run(main(engine))
        assert_idle(engine)


@pytest.mark.parametrize("options", [{"timeout": -1}, {"timeout": math.nan}, {"seed": -1}, {"seed": "1"}])
def test_bad_options(options):
    with pytest.raises(ValueError, match="must be"):
        create2().find(**options)
