"""From a puzzle to its artifacts."""

from powsmith.compiler.choices import Choices
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.render import render
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.targets import Form, Target
from powsmith.compiler.writer import Writer
from powsmith.kernels import cache
from powsmith.kernels.artifact import Artifact
from powsmith.puzzles import Puzzle
from powsmith.puzzles.criteria import Kind


class Recipe:
    """A puzzle and a kind of condition, for one target. With no kind, the kernel gives the whole digest."""

    def __init__(self, puzzle: Puzzle, kind: Kind | None, target: Target) -> None:
        self.puzzle, self.kind, self.target = puzzle, kind, target
        self.pad = Scratchpad()  # As the latest trace left it.
        self._traced: dict[object, Kernel] = {}

    def kernel(self, form: Form = Form(), special: bool = False) -> Kernel:  # noqa: B008
        """The traced hash. A `special` one may use the target's special instructions."""
        key = (form.gap, form.team, form.halves, form.roll, form.sliced, special)
        if key not in self._traced:
            choices = Choices(self.target.features if special else frozenset(), form.roll)
            self.pad = Scratchpad(form.gap, form.team, form.halves)
            self._traced[key] = self.puzzle.trace(self.kind, self.pad, choices, form.sliced)
        return self._traced[key]

    def forms(self) -> list[Form]:
        return self.target.forms(self.kernel())

    def _lanes(self, form: Form) -> tuple[Kernel, Kernel | None]:
        """The kernels of the vector, and of the scalar lanes beside it."""
        main = self.kernel(form, special=not form.vectors)
        return main, self.kernel(form, special=True) if form.scalars else None

    def _written(self, form: Form) -> Writer:
        main, scalar = self._lanes(form)
        writer = self.target.writer(main, form)
        render(main, form.machine, writer, scalar, form.scalars)
        return writer

    def source(self, form: Form) -> str:
        return self._written(form).source()

    def build(self, form: Form) -> Artifact:
        main, scalar = self._lanes(form)
        key = (main.fingerprint, scalar and scalar.fingerprint, self.target, form)
        return Artifact.unpacked(cache.remembered(key, lambda: self._compiled(form).packed()))

    def _compiled(self, form: Form) -> Artifact:
        writer = self._written(form)
        code = self.target.assemble(writer.source(), form)
        threads, each = writer.width or writer.threads, self._lanes(form)[0].each
        return Artifact(code, writer.bound_tables, threads, each, writer.max_rows, writer.state_words)
