"""The Stratum protocol, with no sockets."""

import json
import random

import pytest

from powsmith.mining import headers
from powsmith.mining.coins import coins_of
from powsmith.mining.stratum import session as stratum
from powsmith.mining.stratum.messages import Reconnect
from powsmith.mining.stratum.quirks import Quirks
from powsmith.mining.stratum.session import Ignored, Judged, NewWork, Said, Session, Terms
from powsmith.mining.work import Refused, Share, Unavailable, Verdict
from tests.mining.fuzzing import damaged
from tests.support import vectors

NOTIFY = ["a", "11" * 32, "0100", "ffff", ["22" * 32], "20000000", "1d00ffff", "504e86b9", True]
SUBSCRIBED = [[["mining.set_difficulty", "d"], ["mining.notify", "s"]], "08000002", 4]
GRANT = {"version-rolling": True, "version-rolling.mask": "1fffe000"}


class Conversation:
    """The pool's end."""

    def __init__(self, algorithm="sha256d", user="worker", resume=None, quirks=None, **terms):
        self.session = Session(Terms(algorithm, user, "secret", 60, **terms), 0, resume, quirks)
        self.now = 0
        self._sent = []

    @property
    def sent(self):
        self._sent += map(json.loads, self.session.take_outgoing().splitlines())
        return self._sent

    def last(self, method):
        return [message for message in self.sent if message.get("method") == method][-1]

    def write(self, data):
        return list(self.session.receive(data, self.now))

    def say(self, **message):
        return self.write(json.dumps(message).encode() + b"\n")

    def call(self, method, *params):
        return self.say(id=None, method=method, params=params)

    def reply(self, method, result, /, **more):
        return self.say(id=self.last(method)["id"], result=result, **more)

    def shake_hands(self, subscribed=SUBSCRIBED):
        assert self.reply("mining.subscribe", subscribed) == []
        self.session.wake(self.now + 1)
        assert self.reply("mining.authorize", True) == []
        return self

    def notify(self, id="a", clean=True):
        (work,) = self.call("mining.notify", id, *NOTIFY[1:8], clean)
        return work

    def submit(self, work, version=0x20000000, value=0):
        header = version.to_bytes(4, "little") + work.job.header(0)[4:]
        return self.session.submit(work.job, Share(0, header, value), self.now)


@pytest.fixture
def pool():
    return Conversation(version_rolling=True).shake_hands()


def test_recorded_shares_are_rebuilt_byte_for_byte():
    recorded = vectors("stratum")["vectors"]
    assert len(recorded) >= 4
    for vector in recorded:
        user, _, extranonce2, ntime, *_ = vector["submit"]
        quirks = Quirks(wants_job_bits=True)  # The vectors follow BIP 310.
        pool = Conversation(
            vector["algorithm"], user, quirks=quirks, version_rolling=bool(vector["version_mask"])
        )
        if vector["version_mask"]:
            pool.reply("mining.configure", GRANT | {"version-rolling.mask": vector["version_mask"]})
        pool.shake_hands(
            vector["subscribe_result"] or [[], vector["extranonce1"], vector["extranonce2_size"]]
        )
        pool.call("mining.set_difficulty", vector["difficulty"])
        ((job, _, _),) = pool.call("mining.notify", *vector["notify"])
        rolled = int(ntime, 16) - int(vector["notify"][7], 16)
        number = (int(extranonce2, 16) - job.first) % 2**32 + (rolled << 32)
        header, value = bytes.fromhex(vector["header"]), int(vector["pow_hash_display"], 16)
        assert job.header(number) == int(vector["notify"][5], 16).to_bytes(4, "little") + header[
            4:76
        ] + bytes(4)
        assert pool.session.submit(job, Share(number, header, value), 0) is None
        assert pool.last("mining.submit")["params"] == vector["submit"]
        assert headers.difficulty_of(value, coins_of(vector["algorithm"])[0].share_unit) == pytest.approx(
            vector["share_difficulty"]
        )


def test_the_handshake():
    pool = Conversation(resume="old", version_rolling=True, suggested_difficulty=512.0).shake_hands()
    assert [(message["method"], message["params"]) for message in pool.sent] == [
        (
            "mining.configure",
            [["version-rolling"], {"version-rolling.mask": "0fffe000", "version-rolling.min-bit-count": 2}],
        ),
        ("mining.subscribe", [stratum.AGENT, "old"]),
        ("mining.suggest_difficulty", [512.0]),
        ("mining.authorize", ["worker", "secret"]),
        ("mining.suggest_difficulty", [512]),
        ("mining.extranonce.subscribe", []),
    ]
    assert pool.session.id == "s"
    suggestions = [m["params"][0] for m in pool.sent if m["method"] == "mining.suggest_difficulty"]
    assert list(map(type, suggestions)) == [float, int]


def test_a_pool_that_names_a_difficulty_before_the_login_gets_the_suggestion_after_it():
    pool = Conversation(suggested_difficulty=512)
    pool.reply("mining.subscribe", SUBSCRIBED)
    pool.call("mining.set_difficulty", 42)
    pool.reply("mining.authorize", True)
    assert [message["method"] for message in pool.sent][1:3] == [
        "mining.authorize",
        "mining.suggest_difficulty",
    ]


def test_a_suggestion_that_was_heard_is_not_repeated():
    pool = Conversation(suggested_difficulty=512)
    pool.reply("mining.subscribe", SUBSCRIBED)
    pool.session.wake(1)
    pool.reply("mining.suggest_difficulty", True)
    pool.reply("mining.authorize", True)
    assert [message["method"] for message in pool.sent].count("mining.suggest_difficulty") == 1


@pytest.mark.parametrize(
    ("subscriptions", "session_id"), [(["mining.notify", "s"], "s"), (None, None), ([], None), ([[1]], None)]
)
def test_subscriptions_in_any_shape(subscriptions, session_id):
    pool = Conversation().shake_hands([subscriptions, "", "8"])
    assert pool.session.id == session_id
    assert pool.notify().job.extranonce == (b"", 8)


def test_a_refused_subscription_is_tried_once_more_with_no_parameters():
    pool = Conversation()
    pool.reply("mining.subscribe", None, error=[20, "Too many", None])
    assert pool.last("mining.subscribe")["params"] == []
    with pytest.raises(Unavailable, match="subscription: Go away"):
        pool.reply("mining.subscribe", None, error="Go away")


def test_a_refused_login():
    pool = Conversation()
    pool.reply("mining.subscribe", SUBSCRIBED)
    with pytest.raises(Refused, match="Unknown worker"):
        pool.reply("mining.authorize", False, error=[24, "Unknown worker", None])


@pytest.mark.parametrize("size", [-1, 65000, 2.5, None])
def test_an_impossible_extranonce_size_ends_the_session(size, pool):
    with pytest.raises(Unavailable, match=r"bad reply to mining\.subscribe"):
        Conversation().reply("mining.subscribe", [[], "00", size])
    with pytest.raises(Unavailable, match=r"bad mining\.set_extranonce"):
        pool.call("mining.set_extranonce", "00", size)


def test_a_job_may_come_before_every_reply():
    pool = Conversation(version_rolling=True)
    assert pool.say(method="mining.set_difficulty", params=[4]) == []
    assert pool.say(method="mining.notify", params=NOTIFY) == []
    pool.call("mining.set_difficulty", 2)
    assert pool.reply("mining.subscribe", SUBSCRIBED, method="mining.subscribe", params=None) == []
    (work,) = pool.reply("mining.authorize", True, method="")
    assert (work.job.target, work.version_mask) == (0xFFFF << 206, 0)
    assert pool.reply("mining.configure", GRANT) == [NewWork(work.job, 0x0FFFE000, clean=False)]


@pytest.mark.parametrize("piece", [1, 7, 10_000])
def test_framing_does_not_matter(pool, piece):
    calls = [("mining.set_difficulty", [2]), ("mining.notify", NOTIFY), ("client.show_message", ["é"])]
    data = "\r\n\n".join(json.dumps({"method": m, "params": p}, ensure_ascii=False) for m, p in calls) + "\n"
    data = data.encode()
    work, said = [event for i in range(0, len(data), piece) for event in pool.write(data[i : i + piece])]
    assert (work.job.target, said) == (0xFFFF << 207, Said("é"))


def test_an_endless_line_hits_the_cap(pool):
    for _ in range(16):
        assert pool.write(b"x" * 65536) == []
    with pytest.raises(Unavailable, match=r"a line is over the limit of 1\.00 MiB"):
        pool.write(b"x")


@pytest.mark.parametrize(
    ("position", "value"),
    [(0, None), (1, 5), (1, "11" * 31), (2, "abc"), (3, "zz"), (4, "22"), (4, ["22"]), (5, "1" * 9), (7, "")],
)
def test_a_bad_job_is_reported_and_changes_nothing(pool, position, value):
    work = pool.notify("good")
    (event,) = pool.call("mining.notify", *NOTIFY[:position], value, *NOTIFY[position + 1 :])
    assert isinstance(event, Ignored)
    assert event.reason.startswith("mining.notify: ")
    assert pool.submit(work) is None


@pytest.mark.parametrize("difficulty", [0, -1, "nan", "inf", None, [1]])
def test_a_bad_difficulty_changes_nothing(pool, difficulty):
    assert isinstance(pool.call("mining.set_difficulty", difficulty)[0], Ignored)
    assert pool.notify().job.target == 0xFFFF << 208


def test_difficulty_and_extranonce_apply_from_the_next_job(pool):
    old = pool.notify("old")
    pool.submit(old)
    pool.reply("mining.submit", True)
    assert pool.call("mining.set_difficulty", 256) == pool.call("mining.set_extranonce", "ab", 2) == []
    new = pool.notify("new", clean=False)
    assert (new.job.target, new.job.extranonce, new.clean) == (0xFFFF << 200, (b"\xab", 2), False)
    assert pool.submit(old, value=old.job.target) is None
    assert len(pool.last("mining.submit")["params"][2]) == 8


def test_shares_that_cannot_count_are_not_sent(pool):
    ended, repeated = pool.notify("ended"), pool.notify("again")
    pool.call("mining.set_difficulty", 2)
    pool.notify("again", clean=False)
    assert pool.submit(ended).verdict is Verdict.STALE
    assert pool.submit(repeated, value=repeated.job.target).verdict is Verdict.STALE
    assert pool.submit(repeated, value=repeated.job.target // 2) is None
    pool.call("mining.notify", "again", "33" * 32, *NOTIFY[2:8], False)  # The id has a new meaning.
    assert pool.submit(repeated).verdict is Verdict.STALE
    assert [message["method"] for message in pool.sent].count("mining.submit") == 1


def test_a_new_version_mask_applies_at_once(pool):
    pool.reply("mining.configure", GRANT | {"version-rolling.mask": "ffffffff"})
    work = pool.notify()
    assert work.version_mask == 0x0FFFE000
    assert pool.call("mining.set_version_mask", "00006000") == [NewWork(work.job, 0x6000, clean=False)]
    assert pool.submit(work, version=0x20008000).verdict is Verdict.STALE
    assert pool.submit(work, version=0x20002000) is None
    assert pool.last("mining.submit")["params"][5] == "00002000"


def test_a_grant_of_no_bits_still_needs_the_sixth_parameter(pool):
    pool.reply("mining.configure", GRANT | {"version-rolling.mask": "00000000"})
    pool.submit(pool.notify())
    assert pool.last("mining.submit")["params"][5] == "00000000"


def test_a_mask_is_no_grant(pool):
    work = pool.notify()
    assert pool.call("mining.set_version_mask", "1fffe000") == []
    pool.submit(work)
    assert len(pool.last("mining.submit")["params"]) == 5


@pytest.mark.parametrize(
    ("reply", "verdict", "reason"),
    [
        ({"result": True}, Verdict.ACCEPTED, ""),
        ({"result": True, "method": "mining.submit", "params": None}, Verdict.ACCEPTED, ""),
        ({"result": None, "error": [23, "Low difficulty", None]}, Verdict.REJECTED, "Low difficulty"),
        ({"error": {"code": 22, "message": "Duplicate"}}, Verdict.REJECTED, "Duplicate"),
        ({"result": False, "error": [21, "Old", ""]}, Verdict.STALE, "Old"),
        ({"result": False, "error": "Stale"}, Verdict.STALE, "Stale"),
        ({"result": False, "error": None, "reject-reason": "Above target"}, Verdict.REJECTED, "Above target"),
        ({"result": False, "error": [25, "Invalid share", None]}, Verdict.REJECTED, "Invalid share"),
        (
            {"result": False, "error": [24, "Invalid extranonce2 size"]},
            Verdict.REJECTED,
            "Invalid extranonce2 size",
        ),
        ({"result": None, "error": [21, "Low difficulty"]}, Verdict.REJECTED, "Low difficulty"),
        ({"result": None, "error": [20, "unknown-work", None]}, Verdict.STALE, "unknown-work"),
        ({"result": False, "error": [1, "Invalid job id"]}, Verdict.STALE, "Invalid job id"),
        ({"result": False}, Verdict.REJECTED, "no reason given"),
    ],
)
def test_verdicts_in_every_dialect(pool, reply, verdict, reason):
    pool.submit(pool.notify())
    (judged,) = pool.say(id=pool.last("mining.submit")["id"], **reply)
    assert (judged.verdict, judged.reason) == (verdict, reason)


def test_replies_find_their_shares_in_any_order(pool):
    work, ids = pool.notify(), []
    for value in range(3):
        pool.submit(work, value=value)
        ids.append(pool.last("mining.submit")["id"])
    assert pool.say(id=str(ids[2]), result=True)[0].share.value == 2
    assert pool.say(id=ids[0], result=False)[0].share.value == 0
    assert pool.say(id=ids[0], result=True) == []
    assert [(lost.share.value, lost.verdict) for lost in pool.session.close()] == [(1, Verdict.STALE)]
    assert pool.submit(work).verdict is Verdict.STALE


@pytest.mark.parametrize(
    ("error", "shares"),
    [([24, "Unauthorized"], 1), ([25], 1), ([-1, "not subscribed"], 1), ([23, "Low"], 50)],
)
def test_a_pool_that_takes_no_share_is_left(pool, error, shares):
    work = pool.notify()
    with pytest.raises(Unavailable):
        for _ in range(100):
            pool.submit(work)
            pool.reply("mining.submit", False, error=error)
    assert [message["method"] for message in pool.sent].count("mining.submit") == shares


def test_unanswered_shares_are_bounded(pool):
    work = pool.notify()
    refusals = [pool.submit(work) for _ in range(stratum.MAX_UNANSWERED + 5)]
    assert sum(refusal is not None for refusal in refusals) == 5


def test_the_pools_questions_are_answered(pool):
    pool.say(id=2, method="mining.ping")
    pool.say(id="v", method="client.get_version", params=[])
    assert pool.say(id=9, method="mining.dance", params=[]) == [Ignored("mining.dance: unknown method")]
    assert [(message["id"], message["result"]) for message in pool.sent[-3:]] == [
        (2, "pong"),
        ("v", stratum.AGENT),
        (9, None),
    ]


def test_reconnect_with_any_parameters_absent(pool):
    assert pool.say(method="client.reconnect") == pool.call("client.reconnect") == [Reconnect()]
    assert pool.call("client.reconnect", "b.example", "3334", 5) == [Reconnect("b.example", 3334, 5)]
    assert isinstance(pool.call("client.reconnect", "b.example", 70000)[0], Ignored)


def test_only_progress_moves_the_deadline(pool):
    pool.now = 10
    pool.say(id=1, method="mining.ping")
    assert pool.session.deadline() == (15, "no job within 15 s")
    work = pool.notify()
    pool.now = 20
    pool.write(b"noise\n")
    pool.submit(work)
    assert pool.session.deadline() == (70, "silent for 60 s")
    pool.now = 50
    pool.notify("b", clean=False)
    assert pool.session.deadline() == (80, "no answer to a share for 60 s")
    pool.reply("mining.submit", True)
    assert pool.session.deadline() == (110, "silent for 60 s")


def test_no_message_breaks_the_session():
    rng = random.Random(7)
    transcript = [
        {"id": 1, "result": GRANT},
        {"id": 2, "result": SUBSCRIBED, "error": None},
        {"id": 3, "result": True},
        {"method": "mining.set_difficulty", "params": [0.5]},
        {"method": "mining.set_extranonce", "params": ["ab", 1]},
        {"id": None, "method": "mining.notify", "params": NOTIFY},
        {"id": 5, "result": False, "error": [23, "Low", None], "reject-reason": "Low"},
        {"method": "mining.set_version_mask", "params": ["00006000"]},
        {"id": 6, "error": {"code": 21, "message": "Stale"}},
        {"method": "client.reconnect", "params": ["host", "1", 2]},
        {"id": 1, "method": "client.show_message", "params": ["hello"]},
    ]
    seen = set()
    for _ in range(1500):
        pool = Conversation(version_rolling=True)
        try:
            for message in transcript:
                for event in pool.write(damaged(message, rng) + b"\n"):
                    seen.add(type(event))
                    if isinstance(event, NewWork):
                        assert len(event.job.header(event.job.count - 1)) == 80
                        assert 0 <= event.job.target < 2**256
                        pool.submit(event)
        except Unavailable:
            seen.add(Unavailable)
    assert seen == {NewWork, Judged, Said, Ignored, Reconnect, Unavailable}
