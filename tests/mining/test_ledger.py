"""No attempt is handed out twice."""

import dataclasses
import itertools
import random

from powsmith.mining import ledger
from powsmith.mining.ledger import Ledger
from powsmith.mining.stratum.messages import Extranonce, Job, Notify
from powsmith.mining.work import Work

NOTIFY = Notify("a", bytes(32), b"\x01", b"\x02", (), 0x20000000, 0x1D00FFFF, 1000)


def work(notify=NOTIFY, prefix=b"", size=1, nonces=4):
    job = Job(notify, Extranonce(prefix, size), 1)
    return Work("sha256d", job, 1, print, clean=True, nonces=range(nonces))


def attempts(claims, count):
    return [(claim.header[4:76], n) for claim in itertools.islice(claims, count) for n in claim.nonces]


def test_a_one_byte_extranonce_runs_out_into_the_time():
    tried = attempts(Ledger().claims(work(), 4), 600)
    assert len(set(tried)) == 2400
    times = [int.from_bytes(stem[64:68], "little") for stem, nonce in tried if nonce == 0]
    assert times == [1000] * 256 + [1001] * 256 + [1002] * 88


def test_a_job_ends_where_the_time_would_overflow():
    last = work(NOTIFY._replace(time=2**32 - 2), size=0)
    book = Ledger()
    assert len(attempts(book.claims(last, 3), 100)) == 8
    assert attempts(book.claims(last, 3), 100) == []


def test_a_repeated_job_goes_on_where_it_stopped():
    book, job = Ledger(), work(size=0, nonces=100)
    assert next(book.claims(job, 10)).nonces == range(10)
    assert next(book.claims(dataclasses.replace(job, target=2), 5)).nonces == range(10, 15)


def test_jobs_that_spell_the_same_headers_never_overlap():
    rng, book, tried = random.Random(11), Ledger(), []
    for _ in range(400):
        notify = NOTIFY._replace(id=rng.random(), version=rng.getrandbits(32), time=1000 + rng.randrange(3))
        spellings = [
            work(notify, b"", 1),
            work(notify, b"\x07", 0),
            work(notify._replace(before_extranonce=b"\x01\x07"), b"", 0),
            work(notify._replace(before_extranonce=b""), b"\x01", 1),
        ]
        tried += attempts(book.claims(rng.choice(spellings), rng.randint(1, 5)), rng.randint(1, 5))
    assert len(set(tried)) == len(tried) > 2000


def test_the_oldest_headers_are_forgotten_first(monkeypatch):
    monkeypatch.setattr(ledger, "REMEMBERED", 50)
    book, kept, dropped = Ledger(), work(size=0, nonces=1000), work(prefix=b"x", size=0, nonces=1000)
    next(book.claims(dropped, 1))
    for round_ in range(10):
        assert next(book.claims(kept, 1)).nonces.start == round_
        attempts(book.claims(work(size=8), 4), 20)
    assert next(book.claims(dropped, 1)).nonces.start == 0
