"""What the tests' workers and child processes inherit: a kernel cache of their own, and a working Ctrl-C."""

import os
import signal
import tempfile


def pytest_configure(config):
    # A shell's background job has SIGINT ignored, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "POWSMITH_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="powsmith-tests-", ignore_cleanup_errors=True)
        os.environ["POWSMITH_CACHE"] = cache.name
        config.add_cleanup(cache.cleanup)
