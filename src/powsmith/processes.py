"""Child processes that run a function of ours.

`multiprocessing` would not do: it runs the program's main module again, and refuses to start a child from
one of its own pools.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import IO


def start(function: Callable[[], None], stderr: IO[bytes] | int) -> subprocess.Popen[bytes]:
    """Its input and output are pipes. It should end with its input, so also when the parent is killed."""
    name = function.__name__
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {function.__module__} import {name}; {name}()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        # Ctrl-C is the parent's to handle. Unix heeds the first of these, and Windows the second.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
