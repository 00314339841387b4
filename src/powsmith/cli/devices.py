"""`devices` and `doctor`: what can run, why something cannot, and the fix."""

import json
import platform
import sys
import tempfile
from typing import Annotated

import typer

from powsmith import __version__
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


@app.command()
def devices(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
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
        note = " (software: used only when named)" * device.software
        print(
            f"{'*' if device.name in default else ' '} {device.name:10}{printable(device.description)}{note}"
        )


@app.command()
def doctor() -> None:
    """Test every device, and say why a back end cannot run and what fixes it. Exit 1 if a device fails."""
    from powsmith.devices import registry
    from powsmith.engine import Engine
    from powsmith.kernels import cache
    from powsmith.puzzles.algorithms import sample

    print(f"powsmith {__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        cache.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache.directory()).close()
        print(f"ok      cache     {cache.directory()}")
    except OSError as error:
        print(f"slow    cache     {error}\n        fix: set POWSMITH_CACHE to a folder that you can write")
    found, missing = registry.survey()
    failed = "cpu" in missing
    for device in found:
        sys.stdout.flush()  # A broken driver may abort the process, and what was learnt so far should show.
        try:
            with Engine([device]) as engine:
                engine.scan(sample("nano"), nonces=range(1000)).wait()
            print(f"ok      {device.name:10}{printable(device.description)}")
        except PowsmithError as error:
            failed = True
            print(f"FAILED  {device.name:10}{printable(str(error), 2000)}\n        fix: update its driver")
    for name, reason in missing.items():
        print(f"absent  {name:10}{printable(str(reason))}\n        fix: {_FIXES[name]}")
    raise typer.Exit(failed)
