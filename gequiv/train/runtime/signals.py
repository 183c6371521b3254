"""Turn SIGTERM and Ctrl-C into a request to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gequiv import hosts
from gequiv.errors import Interrupted


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that either signal sets. One that came too late to stop the work is raised after."""
    stop, is_main = threading.Event(), threading.current_thread() is threading.main_thread()
    caught = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in caught}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if hosts.on_any(stop.is_set()):
        raise Interrupted("Stopped on a signal, with everything saved.")
