"""Options that every searching command takes."""

from typing import TYPE_CHECKING, Annotated

import typer

from powsmith.text import byte_count

if TYPE_CHECKING:
    from powsmith.engine import Engine

Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu, cuda, opencl or webgpu, optionally with :INDEX, or ray. Repeatable. Default: the best.",
    ),
]
Threads = Annotated[
    int | None, typer.Option("--threads", "-t", min=1, help="CPU threads. Default: all permitted cores.")
]
Memory = Annotated[
    str | None,
    typer.Option("--memory", metavar="SIZE", help="Most memory a device may use for scrypt, such as 8G."),
]


def open_engine(devices: list[str] | None, threads: int | None, memory: str | None = None) -> "Engine":
    from powsmith.engine import Engine

    return Engine(devices or None, threads=threads, memory=byte_count(memory) if memory else None)
