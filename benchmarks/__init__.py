"""`python -m benchmarks`: every feature through every interface, beside its peers.

Each module here is one suite, with a function `run(device: str) -> Iterator[Figure]`.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    note: str = ""


def hashcat(name: str, mode: int, device: str) -> Iterator[Figure]:
    """hashcat's own benchmark on the same kind of device, if it is installed and has a driver for that."""
    if not (program := shutil.which("hashcat")):
        return
    kind = "1" if device == "cpu" else "2"
    command = [program, "-b", "-m", str(mode), "-D", kind, "--machine-readable", "--quiet", "--force"]
    environment = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1"}
    output = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    if rows := [line.split(":") for line in output.splitlines() if line.count(":") == 5]:
        yield Figure(f"hashcat -m {mode}: {name}", max(float(row[-1]) for row in rows), "H/s")
