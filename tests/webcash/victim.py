"""The real command, in a process that is quick to start and has a disk that can fail or kill it."""

import errno
import itertools
import multiprocessing
import os
import random
import signal
import sys

# Each run is forked from a process that has done nothing but import these.
_IMPORTS = [
    *("pytest", "prometheus_client", "llvmlite.binding", "platformdirs"),
    *(
        "powsmith.cli.webcash",
        "powsmith.webcash.service",
        "powsmith.webcash.upkeep",
        "powsmith.devices.cpu.driver",
    ),
]


def start(arguments, log, **faults):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    process = context.Process(target=_main, args=(arguments, log), kwargs=faults, daemon=True)
    process.start()
    return process


def _main(arguments, log, die_at_sync=None, disk_failures=0.0, seed=0):
    from powsmith import cli, disk
    from powsmith.webcash import client, miner

    syncs, chance, sync = itertools.count(1), random.Random(seed), disk.sync_file
    disk_works = True

    def failing_sync(descriptor):
        # A write syncs twice: once just before its rename, and once just after.
        if next(syncs) == die_at_sync:
            os.kill(os.getpid(), signal.SIGKILL)
        if not disk_works and chance.random() < disk_failures:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    def watch(event, _):
        nonlocal disk_works
        disk_works &= event != "socket.connect"  # Until then a failure would only prevent the start.

    if die_at_sync:
        miner.SPAN = 1  # With one solution at a time, the writes come in a fixed order.
    sys.addaudithook(watch)
    disk.sync_file = failing_sync
    client.back_off = lambda failures, first, longest: 0.002
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.dup2(2, 1)
    sys.argv = ["powsmith", *arguments]
    cli.main()
