"""Failures that are not the caller's bad input. Bad input raises `ValueError`."""


class PowsmithError(RuntimeError):
    """A run-time failure whose message names the cause."""


class DeviceError(PowsmithError):
    """A device is missing, failed, or gave a wrong result."""


class NotEnoughMemory(DeviceError):
    """Not even one hash of a memory-hard puzzle fits, or a job's data do not."""


class NoSolution(PowsmithError):
    """The whole range was searched and no nonce solves."""


class PuzzleError(ValueError):
    """A puzzle's definition is wrong. The message says what to change."""
