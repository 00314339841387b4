"""Variables as phis, for control flow that is only branches and loops.

LLVM's own pass would do this to variables in memory, but llvmlite leaks 1.5 KB each time that it runs a pass.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NAME = re.compile(r"%[\w.]+")


class Edge(NamedTuple):
    """A jump from a block, with what each variable holds there."""

    block: str
    values: dict[str, str]


class _Phi(NamedTuple):
    block: str
    kind: str
    incoming: list[tuple[str, str]]  # Values and their blocks.


class Variables:
    """Every join gets a phi for every variable. `resolved` then drops those that are not needed."""

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}  # Each variable's type.
        self.values: dict[str, str] = {}  # What it holds now.
        self.same: dict[str, str] = {}  # Names that only stand for another value.
        self._phis: dict[str, _Phi] = {}

    def edge(self, block: str) -> Edge:
        return Edge(block, dict(self.values))

    def join(self, block: str, variables: Iterable[str], edges: Iterable[Edge]) -> None:
        """Enter a block that several jumps lead to. Other variables than these are out of scope there."""
        self.values = {variable: f"{variable}.{block}" for variable in variables}
        self._phis |= {name: _Phi(block, self.kinds[variable], []) for variable, name in self.values.items()}
        for edge in edges:
            self.add_edge(block, edge)

    def add_edge(self, block: str, edge: Edge) -> None:
        for variable, value in edge.values.items():
            if phi := self._phis.get(f"{variable}.{block}"):
                phi.incoming.append((value, edge.block))

    def _meant(self, name: str) -> str:
        while name in self.same:
            name = self.same[name]
        return name

    def _drop_trivial_phis(self) -> None:
        """Those with one value besides their own. Dropping one may make others so."""
        count = None
        while count != len(self._phis):
            count = len(self._phis)
            for name, phi in list(self._phis.items()):
                values = {self._meant(value) for value, _ in phi.incoming} - {name}
                if len(values) == 1:
                    self.same[name] = values.pop()
                    del self._phis[name]

    def _used_phis(self, text: str) -> set[str]:
        used: set[str] = set()
        names = _NAME.findall(text)
        while names:
            if (name := names.pop()) in self._phis and name not in used:
                used.add(name)
                names += (self._meant(value) for value, _ in self._phis[name].incoming)
        return used

    def resolved(self, text: str) -> str:
        """A function's body, with the phis after their labels, and no name that stands for another."""
        self._drop_trivial_phis()
        text = _NAME.sub(lambda name: self._meant(name[0]), text)
        used, phis = self._used_phis(text), dict[str, str]()
        for name, (block, kind, incoming) in self._phis.items():
            if name in used:
                pairs = ", ".join(f"[{self._meant(value)}, %{source}]" for value, source in incoming)
                phis[block] = phis.get(block, "") + f"\n  {name} = phi {kind} {pairs}"
        return re.sub(r"^(\w+):$", lambda label: label[0] + phis.get(label[1], ""), text, flags=re.MULTILINE)
