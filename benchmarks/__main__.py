"""Run benchmark suites and print their figures as Markdown tables.

GAP marks a figure that is over 20% slower than the same work through the best interface, or than its hashing
and its fixed cost together.
"""

import argparse
import contextlib
import importlib
import inspect
import math
import pkgutil
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Generator

import benchmarks
from benchmarks import GAP, Figure

SUITES = sorted(module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_")


def _parts(suite: str) -> dict[str, Callable[[str], Generator[Figure, None, None]]]:
    """By the names that select them."""
    module = importlib.import_module(f"benchmarks.{suite}")
    return {
        suite if name == "run" else f"{suite}.{name}": function
        for name, function in inspect.getmembers(module, inspect.isgeneratorfunction)
        if name[0] != "_" and function.__module__ == module.__name__
    }


def _row(figure: Figure) -> str:
    value = f"{figure.value:,.0f}" if figure.value >= 1000 else f"{figure.value:.3g}"
    gap = f"GAP {figure.slower:.2f}x " if figure.slower > GAP else ""
    return f"| {figure.name} | {value} {figure.unit} | {gap}{figure.note} |"


def _run(name: str, device: str, seconds: float) -> None:
    started = time.monotonic()
    print(f"\n### {name} on {device}\n\n| | Figure | |\n|---|---|---|", flush=True)
    with contextlib.closing(_parts(name.partition(".")[0])[name](device)) as figures:
        for figure in figures:
            print(_row(figure), flush=True)
            if time.monotonic() > started + seconds:
                print("\nStopped at the time limit.")
                break
    print(f"\nIt took {time.monotonic() - started:.0f} s.", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE[.PART]", help=f"Default: {', '.join(SUITES)}.")
    parser.add_argument("--device", action="append", help="Repeatable. Default: every real device.")
    parser.add_argument("--seconds", type=float, default=math.inf, help="Each starts no figure after this.")
    arguments = parser.parse_args()
    for name in arguments.names:
        suite = name.partition(".")[0]
        if name not in (known := _parts(suite) if suite in SUITES else SUITES):
            parser.error(f"unknown name {name}: use {', '.join(known)}")
    if len(arguments.names) == len(arguments.device or ()) == 1:
        _run(arguments.names[0], arguments.device[0], arguments.seconds)
        return 0
    from powsmith.devices import registry

    devices = arguments.device or [device.name for device in registry.survey()[0] if not device.software]
    print(f"{platform.platform()}, Python {platform.python_version()}", flush=True)
    # Each in a process of its own, so that none inherits another's kernels, threads or memory.
    commands = [
        [sys.executable, "-m", "benchmarks", name, "--device", device, "--seconds", str(arguments.seconds)]
        for device in devices
        for name in arguments.names or SUITES
    ]
    failed = [command for command in commands if subprocess.call(command)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
