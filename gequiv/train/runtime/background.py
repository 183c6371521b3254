"""Threads for work that cannot be interrupted, so that a caller may stop waiting for it.

Python waits for them at exit, as it must: OpenBLAS hangs if it is shut down while in use.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_unfinished: set[Future] = set()


def start(function: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    return future


def is_busy() -> bool:
    """Whether an exit would have to wait."""
    return bool(_unfinished)
