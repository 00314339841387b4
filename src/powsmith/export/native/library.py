"""The files that every native export has, around one back end's kernels."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

from powsmith import __version__
from powsmith.compiler import layout
from powsmith.compiler.cost import CostModel
from powsmith.compiler.targets import Form
from powsmith.compiler.targets.c import ScalarTarget
from powsmith.export.subject import Subject
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.recipe import Recipe

_STATIC = Path(__file__).parent / "static"
_SWITCHES = {"cpu": ["c"], "gpu": ["cuda", "opencl"], "cuda": ["cuda"], "opencl": ["opencl"]}
_COMMON = ("Makefile", "example.c", "search.c", "kernel-layout.h", "kernel-facts.h")
_LANE_OPERATIONS = 1 << 20  # In a launch of one nonce for each lane. It keeps a slow hash's launches short.


def distinct_artifacts(recipe: Recipe, forms: Iterable[Form]) -> list[Artifact]:
    """The forms, and then all that the tuner might try after any of them."""
    forms = list(forms)
    forms += [other for form in forms for other in recipe.target.variations(recipe.kernel(), form)]
    return list(dict.fromkeys(recipe.build(form) for form in dict.fromkeys(forms)))


def _filled(file: str, name: str, values: Mapping[str, object]) -> str:
    """A static file, for the library of that name.

    `@key@` is replaced by its value. A line that starts with one of a few keys is kept only if that is true.
    """
    text = (_STATIC / file).read_text(encoding="utf-8")
    text = re.sub(r"\b(puzzle|PUZZLE)(?=_|\.h)", lambda old: name if old[1].islower() else name.upper(), text)
    switches = "|".join([*_SWITCHES, "prefix", "table"])
    text = re.sub(
        rf"^@({switches})@(.*\n)", lambda line: line[2] if values[line[1]] else "", text, flags=re.M
    )
    return re.sub(r"@(\w+)@", lambda key: str(values[key[1]]), text)


def name_of(subject: Subject, target: str) -> str:
    """By default, a puzzle's libraries for several targets link into one program."""
    return subject.name if subject.named or target == "c" else f"{subject.name}_{target}"


def files(
    subject: Subject,
    target: str,
    kernels: Iterable[Artifact],
    own_files: Mapping[str, str],
    own_values: Mapping[str, object],
) -> dict[str, str]:
    """`own_files` are the back end's, each with its name in `static/`."""
    name = name_of(subject, target)
    search, digest = subject.searching(ScalarTarget()), subject.hashing(ScalarTarget())
    scalar = {"search": search.build(Form()), "digest": digest.build(Form())}
    cost = CostModel(search.kernel().nodes).of(subject.job.interpret)
    max_rows = min(kernel.max_rows for kernel in (*kernels, scalar["search"]))

    values = {
        "name": name,
        **{switch: target in targets for switch, targets in _SWITCHES.items()},
        "max_rows": max(1, min(max_rows, _LANE_OPERATIONS // cost.operations)),
        **_layout(),
        **_description(subject, target),
        **_facts(subject),
        **own_values,
    }
    sources = {f"{name}.h": "puzzle.h", **{file: file for file in _COMMON}, **own_files}
    return {file: _filled(source, name, values) for file, source in sources.items()} | {
        f"scalar-{job}.c": f"#define search {name}_scalar_{job}\n{artifact.code.decode()}"
        for job, artifact in scalar.items()
    }


def _layout() -> dict[str, int]:
    arrays = {"HEADER": layout.Header, "TASK": layout.Task, "STATUS": layout.Status}
    places = {f"{array}_{field.name}": field.value for array, fields in arrays.items() for field in fields}
    return places | {f"{array}_WORDS": getattr(layout, f"{array}_WORDS") for array in arrays}


def _numbers(numbers: Iterable[int]) -> str:
    """The inside of an array's braces. C has no empty array."""
    text = ", ".join(map(str, numbers)) or "0"
    return text if len(text) < 60 else "\n" + textwrap.indent(textwrap.fill(text, 106), "    ") + "\n"


def _sizes(sizes: range) -> str:
    if len(sizes) <= 2:
        return f"{' or '.join(map(str, sizes))} bytes"
    return f"{sizes[0]} to {sizes[-1]} bytes" + (f" in steps of {sizes.step}" if sizes.step > 1 else "")


def _description(subject: Subject, target: str) -> dict[str, object]:
    puzzle, job, prefix = subject.puzzle, subject.job, subject.algorithm.prefix
    own_table = job.table if subject.algorithm.like else b""
    values: dict[str, object] = {
        "title": f"Proof of work for {subject.name}, on {'the CPU' if target == 'c' else 'a GPU'}.",
        "version": __version__,
        "data_meaning": f"{subject.data_meaning}: {_sizes(subject.data_sizes)}",
        "data_size": puzzle.data_size,
        "data_sizes": _sizes(subject.data_sizes),
        "target_meaning": subject.setting.meaning,
        "target_size": len(subject.setting.places),
        "target_is_number": int(subject.setting.is_number),
        "digest_size": puzzle.digest_size,
        "last_nonce": puzzle.nonces - 1,
        "rows_meaning": "Every nonce may be tried in each of several rows, which is quicker than one by one."
        if subject.has_rows
        else "This puzzle makes no use of rows.",
        "rows": job.rows,
        "row_limit": subject.most_rows,
        "row_size": puzzle.row_size,
        "row_arguments": " [ROW...]" if puzzle.row_size else "",
        "table": _numbers(own_table) if own_table else "",
        "prefix": bool(prefix),
    }
    if prefix:
        unit = "digits" if prefix.encoding == "decimal" else f"{prefix.encoding}-endian bytes"
        values |= {"first": prefix.first, "number_meaning": f"{prefix.size} {unit}"}
    return values


def _words(data: bytes) -> str:
    return _numbers(int.from_bytes(data[start : start + 4], "little") for start in range(0, len(data), 4))


def _facts(subject: Subject) -> dict[str, object]:
    known, solutions = subject.known_answer()
    return {
        "extra_data": subject.data_sizes[-1] - subject.data_sizes[0],
        "data_step": subject.data_sizes.step,
        "condition": _words(subject.job.test.data),
        "places": _numbers(subject.setting.places),
        "flips": _numbers(subject.setting.flips),
        "known_solutions": hex(sum(1 << nonce for nonce in solutions)),
        "known_nonces": known.nonces,
        "known_found": len(solutions),
        "known_size": len(known.data),
        "known_condition": _words(known.condition),
        "known_data": _numbers(known.data),
        "known_row": _numbers(known.row_data),
    }
