"""Exported libraries, called from C, beside the engine on the same device. A CPU runs one thread."""

import math
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import Figure
from benchmarks._timing import rate
from powsmith import api

_TARGETS = {"cpu": "c", "cuda": "cuda", "opencl": "opencl"}
_SUBJECTS = {name: name for name in ("nano", "sha256d", "sha256d+roll", "create2")}
_SUBJECTS["Prefix blake3, 23 bytes"] = api.Prefix(bytes(range(23)), hash="blake3")
_SECONDS, _TURNS = 0.25, 3
# For each line of input, it scans so many hashes, so many in each call, and prints their rate.
_PROGRAM = r"""
#include "timed.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int ignore(void *context, const timed_hit *hit) { return 0; }

int main(int argc, char **argv) {
    static const uint8_t data[] = {DATA}, target[] = {TARGET};
    timed_options options = {.rows = TIMED_ROWS < 1024 ? TIMED_ROWS : 1024};
#if ON_GPU
    char why[2048];
    if (!(options.gpu = timed_open(atoi(argv[1]), why, sizeof why))) return fputs(why, stderr), 1;
#endif
    for (uint64_t wanted, each, done; scanf("%" SCNu64 "%" SCNu64, &wanted, &each) == 2; fflush(stdout)) {
        const uint64_t nonces = each / options.rows + 1;
        const uint64_t count = nonces > TIMED_LAST_NONCE ? TIMED_LAST_NONCE + 1 : nonces;
        struct timespec began, ended;
        clock_gettime(CLOCK_MONOTONIC, &began);
        for (done = 0; done < wanted; done += count * options.rows)
            if (timed_scan(data, sizeof data, target, 0, count, &options, ignore, NULL)) return 1;
        clock_gettime(CLOCK_MONOTONIC, &ended);
        printf("%f\n", done / (ended.tv_sec - began.tv_sec + (ended.tv_nsec - began.tv_nsec) / 1e9));
    }
}
"""


def _build(what: str | api.Prefix, job: api.Job, target: str, folder: Path) -> Path:
    """The library gets the job's own condition, so that both run the same kind of kernel."""
    if isinstance(job.target, api.Mask):
        condition, setting = job.target, job.target.mask + job.target.value
    else:
        condition, setting = None, job.target.to_bytes(job.puzzle.digest_size)
    api.export(what, folder, target, name="timed", condition=condition)
    subprocess.run(["make", "-s", "-C", folder, "libtimed.a"], check=True)
    macros = {"DATA": str([*job.data])[1:-1], "TARGET": str([*setting])[1:-1], "ON_GPU": int(target != "c")}
    (folder / "timer.c").write_text("".join(f"#define {k} {v}\n" for k, v in macros.items()) + _PROGRAM)
    subprocess.run(["cc", "-O2", "timer.c", "libtimed.a", "-ldl", "-o", "timer"], cwd=folder, check=True)
    return folder / "timer"


@contextmanager
def _exported(what: str | api.Prefix, job: api.Job, device: str) -> Iterator[Callable[[float, float], float]]:
    """Gives a function of the hashes in all and in each call, which measures the library's rate."""
    kind, _, index = device.partition(":")
    with tempfile.TemporaryDirectory() as folder:
        command = [_build(what, job, _TARGETS[kind], Path(folder)), index or "0"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as library:

            def measure(hashes: float, each: float) -> float:
                print(int(hashes), int(each), file=library.stdin, flush=True)
                return float(library.stdout.readline())

            yield measure


def _can_build(device: str) -> bool:
    return device.partition(":")[0] in _TARGETS and all(map(shutil.which, ("make", "cc")))


def rates(device: str) -> Iterator[Figure]:
    """The best turn of the engine and of the library. Both have tuned after the first two."""
    for name, what in _SUBJECTS.items() if _can_build(device) else ():
        job, turns = api.algorithm(what).sample(), []
        with _exported(what, job, device) as measure:
            for _ in range(2 + _TURNS):
                ours = rate(device, job, _SECONDS)
                turns.append((ours, measure(ours * _SECONDS, ours * _SECONDS)))
        ours, exported = map(max, zip(*turns[2:], strict=True))
        yield Figure(
            f"{name}, exported", exported, "H/s", f"{exported / ours:.0%} of the engine", ours / exported
        )


def calls(device: str) -> Iterator[Figure]:
    """Short scans of Nano. The shortest gives the fixed cost of a call."""
    if not _can_build(device):
        return
    job = api.algorithm("nano").sample()
    plain, fixed = rate(device, job), None
    with _exported("nano", job, device) as measure:
        measure(plain, plain)  # It tunes.
        for bits in range(4, int(math.log2(plain)), 3):
            count = 1000 if fixed is None else math.ceil(_SECONDS / (fixed + 2**bits / plain))
            each = 2**bits / measure(count * 2**bits, 2**bits - 1)
            fixed = fixed or each
            yield Figure(f"A scan of 2^{bits}", each * 1e3, "ms", slower=each / (fixed + 2**bits / plain))


def run(device: str) -> Iterator[Figure]:
    yield from rates(device)
    yield from calls(device)
