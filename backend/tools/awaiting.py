"""Waits for what an async tool or grader returns."""

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_runner: asyncio.Runner | None = None


def keep_one_loop() -> None:
    """From now on, all coroutines share an event loop on the calling thread, as in a script of the user's."""
    global _runner
    _runner = _runner or asyncio.Runner()


def awaited(result: Any) -> Any:
    """Returns the value of an awaitable or the items of an async generator, and anything else as it is."""
    if inspect.isasyncgen(result):
        return _items_of(result)
    if not inspect.isawaitable(result):
        return result
    if _runner:
        return _runner.run(_value_of(result))
    # In a thread of its own, since this one may already run an event loop, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _value_of(result)).result()


async def _value_of(result: Awaitable[Any]) -> Any:
    return await result


def _items_of(generator: Any) -> Any:
    end = object()
    while (item := awaited(anext(generator, end))) is not end:
        yield item
