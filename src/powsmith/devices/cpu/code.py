"""An object file, linked into this process."""

import ctypes
import sys

import llvmlite.binding as llvm

from powsmith.compiler.assembler import host, target_machine
from powsmith.compiler.llvm_lock import LLVM_BUSY


class Code:
    """It stays until it is closed, even if it is dropped: a thread may be in it at exit."""

    def __init__(self, object_file: bytes, function: str) -> None:
        with LLVM_BUSY:
            self.address = self._link(object_file, function)

    def _link(self, object_file: bytes, function: str) -> int:
        if sys.platform == "win32":  # A function with a large frame calls this to touch it page by page.
            probe = ctypes.cast(ctypes.WinDLL("ntdll")["__chkstk"], ctypes.c_void_p)
            llvm.add_symbol("__chkstk", probe.value)
        # LLVM's own memory manager maps each section apart, perhaps with gigabytes between them.
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target_machine(host()), use_lmm=True
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        self._engine._owned = True  # So that llvmlite's destructor leaves it alone.
        return int(self._engine.get_function_address(function))

    def close(self) -> None:
        with LLVM_BUSY:
            self._engine._owned = False
            self._engine.close()
