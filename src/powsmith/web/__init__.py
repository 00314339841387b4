"""Nano work in browsers and Node: an ES module whose kernels are generated from the Python BLAKE2b.

`static/` is copied as it stands. It knows how to launch a kernel, and nothing of the hash.
"""

import json
from pathlib import Path

from powsmith import __version__
from powsmith.export import folder
from powsmith.web import generated

__all__ = ["write"]

_STATIC = Path(__file__).parent / "static"
_PACKAGE = {
    "name": "powsmith-nano",
    "version": __version__,
    "description": "Nano proof of work by WebGPU and WebAssembly, with no dependencies",
    "license": "MIT",
    "type": "module",
    "main": "./index.js",
    "types": "./index.d.ts",
    "exports": {".": {"types": "./index.d.ts", "default": "./index.js"}},
    "files": ["index.js", "index.d.ts", "lib"],
    "engines": {"node": ">=20"},
}


def write(directory: Path) -> list[Path]:
    """Write the module and its demo page. Raises ValueError rather than replace a file that is not ours."""
    files = {
        path.relative_to(_STATIC).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(_STATIC.rglob("*.*"))
        if path.suffix in (".js", ".ts", ".html", ".css")
    }
    files["lib/generated.js"] = generated.module(files["lib/instance.js"], files["lib/powsmith-worker.js"])
    files["package.json"] = json.dumps(_PACKAGE, indent=2) + "\n"
    return folder.update(Path(directory), files)
