"""Turn SIGTERM and Ctrl-C into a request to save and stop, which long work does not hold up."""

import atexit
import ctypes
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import jax

from gequiv import hosts
from gequiv.errors import Interrupted

Result = TypeVar("Result")

GRACE_SECONDS = 1.0
"""How long after a signal a computation or a compilation may still finish."""

_deadline: float | None = None
"""None where nothing is ever abandoned, and infinite until a signal comes."""

_request: threading.Event | None = None
"""While the main thread holds signals, the event that they set."""


class Abandoned(Interrupted):
    """XLA was left at work, since it cannot be interrupted."""


@contextmanager
def held_signals() -> Iterator[threading.Event]:
    """An event that either signal sets, in place of stopping. Nested calls share it."""
    global _request
    if not _is_main():
        yield threading.Event()
        return
    outer = _request
    _request = stop = outer or threading.Event()

    def on_signal(*_: object) -> None:
        global _deadline
        if _deadline is not None:
            _deadline = min(_deadline, time.monotonic() + GRACE_SECONDS)
        stop.set()

    before = {n: signal.signal(n, on_signal) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        _request = outer
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that either signal sets. One that came too late to stop the work is raised after."""
    global _deadline
    # Several hosts vote and save through their devices, so they must wait for those.
    if _is_main() and jax.process_count() == 1:
        _deadline = math.inf
    try:
        with held_signals() as stop:
            yield stop
    finally:
        if _is_main():
            _deadline = None
    if hosts.on_any(stop.is_set()):
        raise Interrupted("Stopped on a signal, with everything saved.")


@contextmanager
def held_among_hosts() -> Iterator[None]:
    """Hold signals until the hosts next vote, since one that stopped alone would fail the rest."""
    with stop_requests() if jax.process_count() > 1 else nullcontext():
        yield


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


def await_array(array: jax.Array) -> None:
    """Return once it is ready, or raise `Abandoned` soon after a signal."""
    began, is_ready = time.monotonic(), array.is_ready  # type: ignore[attr-defined]
    while _deadline is not None and not is_ready():
        if _is_overdue():
            raise _abandon(is_ready)
        time.sleep(min(max((time.monotonic() - began) / 50, 1e-4), 5e-3))


def await_call(function: Callable[[], Result]) -> Result:
    """Its result, or `Abandoned` soon after a signal. It may run in a thread of its own."""
    if _deadline is None:
        return function()
    future, is_wide = Future[Result](), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def call() -> None:
        try:
            with jax.enable_x64(is_wide):
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    if _is_overdue():
        raise _abandon(lambda: True)
    threading.Thread(target=call, daemon=True).start()
    while not wait([future], timeout=0.1).done:
        if _is_overdue():
            raise _abandon(future.done)
    return future.result()


def _is_overdue() -> bool:
    return time.monotonic() > (_deadline or math.inf)


def _abandon(is_done: Callable[[], bool]) -> Abandoned:
    """Leave work to end by itself, in such a way that the process can exit before it does."""

    def hold() -> None:
        """Python frees nothing of a daemon thread's at exit. Freeing the device would wait."""
        while not is_done():
            time.sleep(0.1)

    (holder := threading.Thread(target=hold, daemon=True)).start()
    atexit.register(_skip_native_teardown, holder)
    return Abandoned("Stopped on a signal, after saving a checkpoint.")


def _skip_native_teardown(work: threading.Thread) -> None:
    """OpenBLAS hangs if it is shut down while in use. Python's own clean-up and status stay."""
    if (
        sys.platform == "linux"
        and work.is_alive()
        and hasattr(libc := ctypes.CDLL(None), "on_exit")
    ):
        libc.on_exit(libc._exit, None)
