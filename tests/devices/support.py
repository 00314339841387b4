"""Every way of running a kernel, as test parameters, and engines on them."""

import platform
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from powsmith.engine import Engine, loader
from powsmith.engine.search import Key
from powsmith.errors import DeviceError
from powsmith.kernels.recipe import Recipe
from tests.support import absent

_X86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="the CPU is not x86")

CPU = pytest.param(("cpu", {}), id="cpu")
NARROW_CPUS = [
    pytest.param(("cpu", {"POWSMITH_CPU": level}), id=f"cpu-{level}", marks=_X86)
    for level in ("avx2+sha", "avx2", "sse2")
]
OPENCL = pytest.param(("opencl", {}), id="opencl")
WEBGPU = pytest.param(("webgpu", {}), id="webgpu")
WEBGPU_32 = pytest.param(("webgpu", {"POWSMITH_WEBGPU_INT64": "0"}), id="webgpu-32bit")
CUDA = pytest.param(("cuda", {}), id="cuda", marks=pytest.mark.gpu)
TARGETS = [CPU, *NARROW_CPUS, OPENCL, WEBGPU, WEBGPU_32, CUDA]

_PACKAGES = {"opencl": "pocl-opencl-icd", "webgpu": "mesa-vulkan-drivers"}


def open_engine(device, **options):
    """On the real card if the back end has one, otherwise on its software device."""
    try:
        return Engine([device], threads=2, **options)
    except DeviceError as error:
        if isinstance(error.__cause__, ImportError) and "powsmith" in str(error):
            raise
        if device == "cuda":
            pytest.skip(str(error))
        return absent(f"{error} (Debian package {_PACKAGES.get(device)})")


@contextmanager
def engines_on(target):
    """Gives a function from an engine's options to an engine, which is shared until the context ends."""
    device, environment = target
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield cache(lambda **options: stack.enter_context(open_engine(device, **options)))


def assert_healthy(engine):
    """The engine hides a device's wrong answers from its callers, but not from its statistics."""
    assert [(device.errors, device.retired) for device in engine.stats()] == [(0, None)] * len(engine.stats())


def program_of(engine, job):
    [worker] = engine.working_on(job)
    return worker.loader.loaded[Key.of(job)].program


def forms_of(device, job):
    """All that tuning may give the device for this job."""
    recipe = Recipe(job.puzzle, job.test.kind, device.target)
    forms = recipe.forms()
    varied = [other for form in forms for other in device.target.variations(recipe.kernel(), form)]
    return list(dict.fromkeys([*forms, *varied]))


def force(monkeypatch, form):
    monkeypatch.setattr(loader, "remembered", lambda *_: loader.Choice(form, None))
