"""The tests compile into a kernel cache of their own, which workers and child processes share."""

import os
import tempfile


def pytest_configure(config):
    if "POWSMITH_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="powsmith-tests-", ignore_cleanup_errors=True)
        os.environ["POWSMITH_CACHE"] = cache.name
        config.add_cleanup(cache.cleanup)
