"""`devices` and `doctor`: what can run, why something cannot, and the fix."""

import json
import platform
import tempfile
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import typer

from powsmith import __version__
from powsmith.cli.options import Json, option, print_json
from powsmith.errors import PowsmithError
from powsmith.text import printable

app = typer.Typer()
_FIXES = {
    "cpu": "reinstall llvmlite: pip install --force-reinstall llvmlite",
    "cuda": "needs an NVIDIA card and its driver (no toolkit): 580 or later, "
    "or 525 or later after pip install 'cuda-bindings<13'",
    "opencl": "needs the card's OpenCL driver, such as intel-opencl-icd, mesa-opencl-icd or ROCm's",
    "webgpu": "needs Metal, DirectX 12 or a Vulkan driver, such as mesa-vulkan-drivers with libvulkan1",
}


@app.command(epilog="powsmith devices --json")
def devices(as_json: Annotated[bool, option(None, "Print a JSON list.", "--json")] = False) -> None:
    """List the devices. A star marks those that long searches use by default."""
    from powsmith.devices import registry

    found, _ = registry.survey()
    default = {device.name for device in registry.best_gpus()} or {"cpu"}
    if as_json:
        rows = [
            {
                "device": d.name,
                "description": d.description,
                "software": d.software,
                "default": d.name in default,
            }
            for d in found
        ]
        print(json.dumps(rows, indent=2))
        return
    for device in found:
        note = " (software: used only when named)" if device.software else ""
        print(
            f"{'*' if device.name in default else ' '} {device.name:10}{printable(device.description)}{note}"
        )


class _Finding(NamedTuple):
    name: str
    state: str  # ok, slow, failed or absent.
    detail: str
    fix: str | None = None


def _findings() -> Iterator[_Finding]:
    from powsmith.devices import registry
    from powsmith.engine import Engine
    from powsmith.kernels import cache
    from powsmith.puzzles.algorithms import sample

    try:
        cache.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache.directory()).close()
    except OSError as error:
        yield _Finding("cache", "slow", str(error), "set POWSMITH_CACHE to a folder that you can write")
    else:
        yield _Finding("cache", "ok", str(cache.directory()))
    found, missing = registry.survey()
    for device in found:
        try:
            with Engine([device]) as engine:
                engine.scan(sample("nano"), nonces=range(1000)).wait()
        except PowsmithError as error:
            yield _Finding(device.name, "failed", str(error), "update its driver")
        else:
            yield _Finding(device.name, "ok", device.description)
    for name, reason in missing.items():
        yield _Finding(name, "absent", str(reason), _FIXES[name])


@app.command(epilog="powsmith doctor --json")
def doctor(as_json: Json = False) -> None:
    """Test every device, and say why a back end cannot run and what fixes it. Exit 1 if a device fails."""
    system = f"{__version__}, Python {platform.python_version()}, {platform.platform()}"
    if as_json:
        print_json(_Finding("powsmith", "ok", system)._asdict())
    else:
        print(f"powsmith {system}", flush=True)
    failed = False
    for finding in _findings():  # Each is flushed: a broken driver may abort the process.
        name, state, detail, fix = finding
        failed |= state == "failed" or (name, state) == ("cpu", "absent")
        if as_json:
            print_json(finding._asdict())
        else:
            label = "FAILED" if state == "failed" else state
            advice = f"\n        fix: {fix}" if fix else ""
            print(f"{label:8}{name:10}{printable(detail, 2000)}{advice}", flush=True)
    raise typer.Exit(failed)
