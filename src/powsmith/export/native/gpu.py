"""`--target cuda` and `--target opencl`: every form that the engine might choose, a file for each."""

from collections.abc import Mapping

from powsmith.compiler.targets import Target
from powsmith.compiler.targets.portable import OpenClTarget
from powsmith.compiler.targets.ptx import PtxTarget
from powsmith.export.native import library
from powsmith.export.subject import Subject
from powsmith.kernels.artifact import Artifact

_NVIDIA = "cl_nv_device_attribute_query"


def _artifacts(subject: Subject, target: Target) -> list[Artifact]:
    recipe = subject.searching(target)
    return library.distinct_artifacts(recipe, recipe.forms())


def cuda_files(subject: Subject) -> dict[str, str]:
    """The PTX names the oldest architecture that has its instructions, so it serves other cards too."""
    return _files(subject, "cuda", "ptx", dict.fromkeys(_artifacts(subject, PtxTarget()), ""))


def opencl_files(subject: Subject) -> dict[str, str]:
    """The first kernel runs anywhere. Some later ones are for NVIDIA's compiler alone."""
    needs = dict.fromkeys(_artifacts(subject, OpenClTarget()), "")
    for artifact in _artifacts(subject, OpenClTarget(nvidia=True, exchange=_NVIDIA)):
        needs.setdefault(artifact, _NVIDIA)
    return _files(subject, "opencl", "cl", needs)


def _files(subject: Subject, api: str, suffix: str, needs: Mapping[Artifact, str]) -> dict[str, str]:
    """`needs` has each kernel, and any extension that a device must have for it."""
    kernels = dict(enumerate(needs, 1))
    entries = [
        f'    {{"{api}.{k}", "{needs[kernel]}", {kernel.threads}, {kernel.each},\n'
        f'#include "kernel-{k}.inc"\n    }},\n'
        for k, kernel in kernels.items()
    ]
    values = {
        "suffix": suffix,
        "entries": "".join(entries),
        "texts": " ".join(f"kernel-{k}.inc" for k in kernels),
    }
    own_files = {"back-end.h": f"{api}.h", "gpu-driver.h": "gpu-driver.h"}
    return library.files(subject, api, needs, own_files, values) | {
        f"kernel-{k}.{suffix}": kernel.code.decode() for k, kernel in kernels.items()
    }
