"""Turn SIGTERM and Ctrl-C into a request to save and stop, which long work does not hold up."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import jax

from gequiv import hosts
from gequiv.errors import Interrupted
from gequiv.train.runtime import background

Result = TypeVar("Result")

GRACE_SECONDS = 1.0
"""How long after a signal a computation or a compilation may still finish."""

_deadline: float | None = None
"""None where nothing is ever abandoned, and infinite until a signal comes."""

_request: threading.Event | None = None
"""While the main thread holds signals, the event that they set."""


class Abandoned(Interrupted):
    """XLA was left at work in the `background`, since it cannot be interrupted."""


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


def held_among_hosts() -> AbstractContextManager:
    """Hold signals until the hosts next vote, since one that stopped alone would fail the rest."""
    return stop_requests() if jax.process_count() > 1 else nullcontext()


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


def await_array(array: jax.Array) -> None:
    """Return once it is ready, or raise `Abandoned` soon after a signal."""
    if _deadline is not None:
        _await_future(background.start(array.block_until_ready))


def await_call(function: Callable[[], Result]) -> Result:
    """Its result, or `Abandoned` soon after a signal. It may run in a thread of its own."""
    if _deadline is None:
        return function()
    is_wide = jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def call() -> Result:
        with jax.enable_x64(is_wide):
            return function()

    _abandon_if_overdue()
    return _await_future(background.start(call))


def _await_future(future: Future[Result]) -> Result:
    while not wait([future], timeout=0.1).done:
        _abandon_if_overdue()
    return future.result()


def _abandon_if_overdue() -> None:
    if time.monotonic() > (_deadline or math.inf):
        raise Abandoned("Stopped on a signal, after saving a checkpoint.")
