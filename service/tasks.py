"""Tasks that outlive the requests that wait for them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def create_shared_task(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Return a task of `coroutine` whose error is raised to its waiters, and never logged.

    asyncio logs the error of a task without waiters, such as one that fails at shutdown.
    """
    task = asyncio.create_task(coroutine)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
