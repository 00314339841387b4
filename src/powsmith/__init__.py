"""powsmith: proof of work, written once in Python and compiled for every device."""

from collections.abc import Sequence

__version__ = "0.2.0"
__all__ = ["grind"]


def grind(
    header: bytes,
    algorithm: str = "sha256d",
    *,
    timeout: float | None = None,
    device: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> bytes:
    """The header with a nonce that meets its own bits. Nothing else in it changes.

    Raises ValueError for a wrong length or invalid bits, `errors.NoSolution` if no nonce solves, and
    TimeoutError.
    """
    from powsmith.engine import shared_engine
    from powsmith.puzzles import algorithms
    from powsmith.puzzles.header import solved, target

    if not isinstance(header, bytes | bytearray):
        raise ValueError(f"the header must be bytes, not {type(header).__name__}: use bytes.fromhex")
    header = bytes(header)
    algorithms.header_job(algorithm, header, 0)  # The length is checked before the bits are read.
    job = algorithms.header_job(algorithm, header, target(header))
    return solved(header, shared_engine(device, threads).find(job, timeout))
