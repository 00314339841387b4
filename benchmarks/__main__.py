"""Run benchmark suites and print their figures as Markdown tables."""

import argparse
import importlib
import pkgutil
import platform
import subprocess
import sys

import benchmarks

SUITES = sorted(module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_")


def _run(suite: str, device: str) -> None:
    print(f"\n### {suite} on {device}\n\n| | Figure | |\n|---|---|---|", flush=True)
    for figure in importlib.import_module(f"benchmarks.{suite}").run(device):
        value = f"{figure.value:,.0f}" if figure.value >= 1000 else f"{figure.value:.3g}"
        print(f"| {figure.name} | {value} {figure.unit} | {figure.note} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"Default: all of {', '.join(SUITES)}.")
    parser.add_argument("--device", action="append", help="Repeatable. Default: every real device.")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)}")
    if len(arguments.suites) == len(arguments.device or ()) == 1:
        _run(arguments.suites[0], arguments.device[0])
        return 0
    from powsmith.devices import registry

    devices = arguments.device or [device.name for device in registry.survey()[0] if not device.software]
    print(f"{platform.platform()}, Python {platform.python_version()}", flush=True)
    # Each in a process of its own, so that none inherits another's kernels, threads or memory.
    commands = [
        [sys.executable, "-m", "benchmarks", suite, "--device", device]
        for device in devices
        for suite in arguments.suites or SUITES
    ]
    return max(subprocess.call(command) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
