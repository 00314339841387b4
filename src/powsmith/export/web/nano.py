"""`powsmith nano web`: the export of Nano's puzzle, under the calls and the page that wallets know."""

from pathlib import Path

from powsmith.compiler.targets.wasm import WasmTarget
from powsmith.export import folder
from powsmith.export.subject import Subject
from powsmith.export.web import generated, package
from powsmith.hashes.blake2b import blake2b
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Puzzle, algorithms

# The end of an address is this hash of its key.
_CHECKSUM = Puzzle("checksum", lambda attempt: blake2b(attempt.data, size=5), data_size=32, digest_size=5)


def write(directory: Path) -> list[Path]:
    """Write the module and its demo page. Raises ValueError rather than replace a file that is not ours."""
    checksum = generated.built(Recipe(_CHECKSUM, None, WasmTarget(simd=False)))
    constants = {"WASM_CHECKSUM": generated.base64(checksum.code)}
    subject = Subject(algorithms.parse("nano"))
    return folder.update(Path(directory), package(subject, "powsmith-nano", "nano", constants))
