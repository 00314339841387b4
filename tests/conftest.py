"""The random graphs' seeds, and what child processes inherit: a kernel cache and a working Ctrl-C."""

import os
import signal
import sys
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the seed of the first random graph")
    parser.addoption("--graphs", type=int, help="how many random graphs each test tries, in place of its few")


def pytest_report_header(config):
    return f"random graphs from --seed {config.option.seed}"


@pytest.fixture
def seeds(pytestconfig):
    """`seeds(count)` yields a seed for each graph. A failure's report says how to run the last one again."""
    first, last = pytestconfig.option.seed, None

    def take(count):
        nonlocal last
        for seed in range(first, first + (pytestconfig.option.graphs or count)):
            last = seed
            yield seed

    yield take
    print(f"The last graph alone: --seed {last} --graphs 1")


@pytest.fixture(autouse=True, scope="module")
def _close_shared_engines():
    """Library calls leave them open, and their tuning would take the cores from later tests."""
    yield
    if module := sys.modules.get("powsmith.engine.engine"):
        for engine in list(module._shared.values()):
            engine.close()


def pytest_configure(config):
    # A shell's background job has SIGINT ignored, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "POWSMITH_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="powsmith-tests-", ignore_cleanup_errors=True)
        os.environ["POWSMITH_CACHE"] = cache.name
        config.add_cleanup(cache.cleanup)
