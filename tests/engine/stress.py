"""Threads that solve, scan, cancel, reprioritise and throttle at once, checked against `hashlib`.

    python -m tests.engine.stress SEED ROUNDS [DEVICE...]

Without devices, the CPU shares the work with fakes, of which one dies and one begins to lie.
"""

import hashlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import patch

from powsmith.api import Bytes, Job, Puzzle, PuzzleError, sha256
from powsmith.engine import Engine, loader
from powsmith.errors import NoSolution
from powsmith.puzzles import nano
from tests.engine import fakes

THREADS, PATIENCE = 5, 120
# One kernel under several keys, so that programs are loaded and dropped all the time.
TWINS = [
    Puzzle(
        "twin", nano.PUZZLE.hash, data_size=32, digest_size=8, nonces=2**64, order="little", higher_wins=True
    )
    for _ in range(3)
]
WITH_ROWS = Puzzle("rows", lambda a: sha256(a.data + Bytes.of([a.row, a.nonce], "big")), data_size=4)
WRONG = Puzzle("wrong", lambda _: None, data_size=0)


def turning(after, answer):
    slices = count()
    return lambda piece: (fakes.honest if next(slices) < after else answer)(piece)


def slandering(piece):
    """It reports every solution, and also a nonce that it was not given."""
    return [piece.nonce + piece.size, *fakes.honest(piece)]


def fake_devices(chance):
    answers = (
        fakes.honest,
        turning(chance.randrange(60), fakes.dying),
        turning(chance.randrange(60), slandering),
    )
    return [fakes.Fake(f"fake:{k}", answer, lanes=100) for k, answer in enumerate(answers)]


class User:
    def __init__(self, engine, seed, real):
        self.engine, self.chance, self.real = engine, random.Random(seed), real

    def task(self):
        """A job, where to search, and each solution's row, nonce and rank there."""
        chance = self.chance
        expected, size = chance.choice([1, 2, 40, 700, 10**5]), chance.choice([0, 1, 67, 1000, 5000])
        if self.real and chance.random() < 0.3:
            data, rows, nonces = (
                chance.randbytes(4),
                range(1, chance.choice([2, 90])),
                range(5, 5 + size // 40),
            )

            def digest(row, nonce):
                return hashlib.sha256(data + row.to_bytes(4) + nonce.to_bytes(4)).digest()

            job = Job(WITH_ROWS, data, 2**256 // expected - 1, chance.choice([digest, None]), rows=90)
            ranked = [(row, n, int.from_bytes(digest(row, n))) for row in rows for n in nonces]
            return job, {"rows": rows, "nonces": nonces}, [s for s in ranked if s[2] <= job.target]
        job = fakes.job(expected, chance.randbytes(32), pad_lines=chance.choice([0, 0, 0, 0, 0, 2, 3]))
        if chance.random() < 0.15 and not job.pad_lines:
            job = Job(chance.choice(TWINS), job.data, job.target, job.check)
        start = chance.choice([0, 2**32 - size // 2, 2**64 - size])
        nonces = range(start, start + size)
        return (
            job,
            {"nonces": nonces},
            [(0, n, -fakes.value(n, job.data)) for n in fakes.solving(job, nonces)],
        )

    def disturbed(self, search):
        for _ in range(self.chance.randrange(3)):
            time.sleep(self.chance.random() / 500)
            search.priority = self.chance.randrange(3)
        return search.wait(PATIENCE)

    def scan(self):
        job, where, solutions = self.task()
        assert [s[:2] for s in self.disturbed(self.engine.scan(job, **where))] == [s[:2] for s in solutions]

    def stream(self):
        (job, where, solutions), heard = self.task(), []
        self.disturbed(self.engine.scan(job, **where, on_solution=heard.append))
        assert sorted(s[:2] for s in heard) == [s[:2] for s in solutions]

    def best(self):
        job, where, solutions = self.task()
        found = self.disturbed(self.engine.scan(job, **where, best_only=True))
        assert [s[:2] for s in found] == [s[:2] for s in sorted(solutions, key=lambda s: s[2])[:1]]

    def solve(self):
        (job, where, solutions), lowest = self.task(), self.chance.random() < 0.5
        try:
            if self.chance.random() < 0.5:
                found = self.engine.find(job, PATIENCE, **where, lowest=lowest)
            else:
                found = self.disturbed(self.engine.solve(job, **where, lowest=lowest))
        except NoSolution:
            assert not solutions
        else:
            assert found[:2] in [s[:2] for s in (solutions[:1] if lowest else solutions)]

    def wind_down(self):
        queue, tasks = self.engine.queue(), [self.task() for _ in range(3)]
        searches = [queue.scan(job, **where) for job, where, _ in tasks]
        time.sleep(self.chance.random() / 100)
        queue.wind_down()
        for search, (_, _, solutions) in zip(searches, tasks, strict=True):
            found = [s[:2] for s in search.wait(PATIENCE)]
            assert len(set(found)) == len(found)
            assert set(found) <= {s[:2] for s in solutions}

    def cancel(self):
        search = self.engine.solve(fakes.job(pad_lines=self.chance.choice([0, 3])), priority=5)
        time.sleep(self.chance.random() / 100)
        assert search.cancel()

    def throttle(self):
        device = self.chance.choice([None, *(device.name for device in self.engine.stats())])
        self.engine.throttle(self.chance.choice([0, 0.5]), device)
        time.sleep(self.chance.random() / 100)
        self.engine.throttle(1, device)

    def blunder(self):
        assert type(self.engine.solve(Job(WRONG, b"", 0)).exception(PATIENCE)) is PuzzleError

    def run(self, rounds):
        deeds = [self.scan, self.stream, self.best, self.solve, self.solve, self.wind_down]
        for deed in self.chance.choices([*deeds, self.cancel, self.throttle, self.blunder], k=rounds):
            deed()


def stress(seed, rounds, devices=()):
    chosen = devices or ["cpu", *fake_devices(random.Random(seed))]
    with patch.object(loader, "MAX_PROGRAMS", 3), Engine(chosen, threads=2, memory=1 << 24) as engine:
        users = [User(engine, f"{seed} {k}", real=bool(devices)) for k in range(THREADS)]
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda user: user.run(rounds), users))
        assert not [d for d in engine.stats() if d.retired and d.name not in ("fake:1", "fake:2")]
        assert all(search.pinned for search in engine.scheduler.snapshot() if not search.done())
        return engine.stats()


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)
    print(*stress(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]), sep="\n")
