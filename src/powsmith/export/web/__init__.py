"""A puzzle for browsers and Node: an ES module with its kernels, and a page that runs it.

`static/` is copied as it stands: `shared/`, and over it one of `puzzle/` and `nano/`. The JavaScript knows
how to launch a kernel, and nothing of any hash or condition.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from powsmith import __version__
from powsmith.export.subject import Subject
from powsmith.export.web import generated

_STATIC = Path(__file__).parent / "static"


def files(subject: Subject) -> dict[str, str]:
    name = subject.name.lower() if subject.named else f"powsmith-{subject.name.replace('_', '-')}"
    # Apart from `lib/`, so that no bundle carries it.
    page = {"demo/sample.js": generated.module(generated.sample(subject))}
    return package(subject, name, "puzzle") | page


def package(
    subject: Subject, name: str, front: str, constants: Mapping[str, object] | None = None
) -> dict[str, str]:
    """The runtime, under the calls and the page of `static/front`, which may import further `constants`."""
    texts = {
        path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
        for root in (_STATIC / "shared", _STATIC / front)
        for path in root.rglob("*.*")
        if path.suffix in (".js", ".ts", ".html", ".css")
    }
    meter = texts.pop("demo/meter.html").strip()
    texts["index.html"] = texts["index.html"].replace("<!-- demo/meter.html -->", meter)
    # One text, for where no file can be a worker.
    worker = texts["lib/powsmith-worker.js"].replace(
        'import { instantiate } from "./instance.js";', texts["lib/instance.js"]
    )
    texts["lib/generated.js"] = generated.module(
        {**generated.constants(subject), "WORKER_SOURCE": worker, **(constants or {})}
    )
    manifest = {
        "name": name,
        "version": __version__,
        "description": f"Proof of work ({subject.name}) by WebGPU and WebAssembly, with no dependencies",
        "license": "MIT",
        "type": "module",
        "main": "./index.js",
        "types": "./index.d.ts",
        "exports": {".": {"types": "./index.d.ts", "default": "./index.js"}},
        "files": ["index.js", "index.d.ts", "lib"],
        "engines": {"node": ">=20"},
    }
    texts["package.json"] = json.dumps(manifest, indent=2) + "\n"
    return dict(sorted(texts.items()))
