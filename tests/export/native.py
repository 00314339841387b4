"""Build a native export, call it from C, and hold its answers to an oracle's."""

import random
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from powsmith import api
from powsmith.devices import registry
from powsmith.errors import DeviceError
from tests.export import lantern
from tests.support import absent, program

HERE = Path(__file__).parent
STRICT = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror"]
STOPPED, BAD_INPUT, BAD_INDEX, NO_KERNEL, WRONG_RESULT, DRIVER_FAILED = -1, -2, -3, -5, -6, -7
DATA, TABLE = random.Random(5).randbytes(11), random.Random(6).randbytes(8 * 300)
# First row, rows, first nonce and count. No length fits a vector or a workgroup. They carry into the nonce's
# high word, end at the last nonce and row, take more rows than a task, and overflow the room for hits.
AREAS = [(0, 1, 2**32 - 503, 1001), (2**32 - 3, 3, 2**64 - 201, 201), (5, 300, 2**31 - 15, 31), (9, 1, 7, 1)]


class Call(NamedTuple):
    verb: str
    data: bytes
    target: bytes
    row: int = 0
    rows: int = 1
    start: int = 0
    count: int = 1
    table: bytes = b""
    kernel: str = "-"

    def __str__(self):
        texts = [part.hex() or "-" for part in (self.data, self.target, self.table)]
        return " ".join(map(str, [self.verb, self.kernel, *texts, *self[3:7]])) + "\n"


def checked(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr[-3000:]
    return done.stdout


class Built:
    """An export named `tested`, with caller.c beside its example."""

    def __init__(self, folder, what, target, condition=None, cross=""):
        api.export(what, folder, target, name="tested", condition=condition)
        self.folder, self.runner, self.env = folder, [], None
        compiler = program(f"{cross}gcc", f"gcc-{cross[:-1]}" if cross else "gcc")
        static = ["-static"] if cross else []
        tools = [f"CC={compiler}", f"AR={cross}ar", f"CFLAGS={' '.join(STRICT + static)}"]
        checked(program("make"), "-s", "-C", folder, *tools)
        on_gpu = [] if target == "c" else ["-DON_GPU", "-ldl"]
        sources = [HERE / "caller.c", "libtested.a"]
        checked(compiler, *STRICT, *static, "-I.", *sources, *on_gpu, "-o", "caller", cwd=folder)

    def kernels(self):
        return checked(*self.runner, self.folder / "caller", "list").split()

    def call(self, calls):
        """The outcome and the hits of each."""
        text = checked(*self.runner, self.folder / "caller", input="".join(map(str, calls)), env=self.env)
        answers, hits = [], []
        for words in map(str.split, text.splitlines()):
            if words[0] == "=":
                answers.append((int(words[1]), hits))
                hits = []
            else:
                hits.append((int(words[0]), int(words[1]), bytes.fromhex(words[2])))
        return answers

    def usable(self, call):
        names = self.kernels()
        answers = self.call([call._replace(kernel=name) for name in names])
        return [name for name, (outcome, _) in zip(names, answers, strict=True) if outcome != NO_KERNEL]

    def example(self, *arguments):
        command = [*self.runner, self.folder / "example", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=self.env)


def discover(target):
    """PoCL serves OpenCL on any machine."""
    try:
        devices = registry.discover(target)
    except DeviceError:
        devices = []
    return devices or (pytest.skip if target == "cuda" else absent)(f"there is no {target} device")


def fake_cuda(built):
    """Put libcuda.c in the driver's place."""
    headers = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/include/cuda.h")]
    include = headers[0].parent if headers else absent("cuda.h is absent (PyPI nvidia-cuda-nvcc)")
    sources = [HERE / "libcuda.c", "scalar-search.o"]
    checked(
        "gcc", "-shared", "-fPIC", "-I.", f"-I{include}", *sources, "-o", "libcuda.so.1", cwd=built.folder
    )
    built.env = {"LD_LIBRARY_PATH": str(built.folder)}
    return built


def lantern_call(verb, target, area):
    return Call(verb, DATA, target, *area, table=TABLE[: 8 * area[1]])


@cache
def lantern_attempts(area):
    first, rows, start, count = area
    return [
        (first + k, nonce, lantern.digest(DATA, TABLE[8 * k : 8 * k + 8], first + k, nonce))
        for k in range(rows)
        for nonce in range(start, start + count)
    ]


def value(attempt):
    return int.from_bytes(attempt[2], "little")


def number_cases(area):
    """Targets that one, a few, half and all meet, and that the best and the fifth miss by the last bit."""
    attempts = lantern_attempts(area)
    values = sorted(map(value, attempts))
    few = values[min(4, len(values) - 1)]
    for bound in dict.fromkeys(
        [values[0] - 1, values[0], few - 1, few, values[len(values) // 2], values[-1]]
    ):
        yield (
            lantern_call("scan", bound.to_bytes(lantern.SIZE), area),
            [a for a in attempts if value(a) <= bound],
        )


def check_battery(built, kernels, cases):
    """Each case is a scan and its solutions. `solve` must give one of those, if there are any."""
    calls = [
        (call._replace(verb=verb, kernel=kernel), expected)
        for call, expected in cases
        for kernel in kernels
        for verb in ("scan", "solve")
    ]
    assert kernels and any(expected for _, expected in calls)
    for (call, expected), (outcome, hits) in zip(calls, built.call([call for call, _ in calls]), strict=True):
        where = call._replace(table=b"")
        if call.verb == "scan":
            # A stable sort by row keeps the order within each, which must be ascending already.
            assert (outcome, sorted(hits, key=lambda hit: hit[0])) == (0, expected), where
        else:
            assert (outcome, len(hits)) == (int(bool(expected)),) * 2 and set(hits) <= set(expected), where
