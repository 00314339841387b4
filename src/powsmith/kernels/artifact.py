"""A compiled kernel, with all that is needed to launch it."""

import json
from typing import NamedTuple


class Artifact(NamedTuple):
    """The entry point is `search`. `compiler.layout` has its two arrays, and each renderer its arguments."""

    code: bytes  # An object file, or text for a GPU's driver.
    tables: bytes  # Constants that must be bound beside the code. Only WGSL has any.
    threads: int  # In a GPU's workgroup, or the lanes of a CPU's vector.
    each: int  # Nonces that one of those takes at a time.
    max_rows: int  # Of one slice.
    state_words: int  # That each lane keeps between launches.

    def packed(self) -> bytes:
        return json.dumps([self.tables.hex(), *self[2:]]).encode() + b"\n" + self.code

    @classmethod
    def unpacked(cls, packed: bytes) -> "Artifact":
        figures, code = packed.split(b"\n", 1)
        tables, *numbers = json.loads(figures)
        return cls(code, bytes.fromhex(tables), *numbers)
