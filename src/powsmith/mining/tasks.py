"""Two things that asyncio leaves to its callers."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def stop(tasks: Iterable["asyncio.Task[Any]"]) -> None:
    """Cancel the tasks and let them clean up."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run until the first ends, and stop the others. Its exception, if any, is raised bare."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(tasks)
    for task in done:
        task.result()
