"""`--target cuda` and `--target opencl`: every form that the engine might choose, a file for each."""

from collections.abc import Sequence

from powsmith.compiler.targets import Target
from powsmith.compiler.targets.portable import OpenClTarget
from powsmith.compiler.targets.ptx import PtxTarget
from powsmith.export.native import library
from powsmith.export.subject import Subject
from powsmith.kernels.artifact import Artifact


def cuda_files(subject: Subject) -> dict[str, str]:
    """The PTX names the oldest architecture that has its instructions, so it serves other cards too."""
    return _files(subject, "cuda", "ptx", [PtxTarget()])


def opencl_files(subject: Subject) -> dict[str, str]:
    return _files(subject, "opencl", "cl", [OpenClTarget(), OpenClTarget(nvidia=True)])


def _files(subject: Subject, api: str, suffix: str, targets: Sequence[Target]) -> dict[str, str]:
    artifacts: dict[Artifact, None] = {}
    for recipe in map(subject.searching, targets):
        artifacts |= dict.fromkeys(library.distinct_artifacts(recipe, recipe.forms()))
    kernels = dict(enumerate(artifacts, 1))
    values = {
        "suffix": suffix,
        "entries": "".join(
            f'    {{"{api}.{k}", {kernel.threads}, {kernel.each},\n#include "kernel-{k}.inc"\n    }},\n'
            for k, kernel in kernels.items()
        ),
        "texts": " ".join(f"kernel-{k}.inc" for k in kernels),
    }
    own_files = {"back-end.h": f"{api}.h", "gpu-driver.h": "gpu-driver.h"}
    return library.files(subject, api, artifacts, own_files, values) | {
        f"kernel-{k}.{suffix}": kernel.code.decode() for k, kernel in kernels.items()
    }
