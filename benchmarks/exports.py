"""Exported libraries, called from C, beside the engine on the same device. A CPU runs one thread."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Figure
from benchmarks._timing import rate
from powsmith import api

_TARGETS = {"cpu": "c", "cuda": "cuda", "opencl": "opencl"}
_SECONDS, _TURNS = 0.25, 3
# For each line of input, it scans that many hashes and prints their rate.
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
    for (uint64_t wanted, done; scanf("%" SCNu64, &wanted) == 1; fflush(stdout)) {
        const uint64_t nonces = wanted / options.rows + 1;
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


def _in_turns(device: str, job: api.Job, timer: Path) -> tuple[float, float]:
    """The best turn of the engine and of the library. Both have tuned by then."""
    command, pipes = [timer, device.partition(":")[2] or "0"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True) as library:
        turns = []
        for _ in range(2 + _TURNS):
            ours = rate(device, job, _SECONDS)
            print(int(ours * _SECONDS), file=library.stdin, flush=True)
            turns.append((ours, float(library.stdout.readline())))
    ours, exported = zip(*turns[2:], strict=True)
    return max(ours), max(exported)


def run(device: str) -> Iterator[Figure]:
    target = _TARGETS.get(device.partition(":")[0])
    if not target or not shutil.which("make") or not shutil.which("cc"):
        return
    subjects = {name: name for name in ("nano", "sha256d", "sha256d+roll", "create2")}
    subjects["Prefix blake3, 23 bytes"] = api.Prefix(bytes(range(23)), hash="blake3")
    for name, what in subjects.items():
        job = api.algorithm(what).sample()
        with tempfile.TemporaryDirectory() as folder:
            ours, exported = _in_turns(device, job, _build(what, job, target, Path(folder)))
        note = f"{exported / ours:.0%} of the engine"
        yield Figure(f"{name}, exported for {target}", exported, "H/s", note, ours / exported)
