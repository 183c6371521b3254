"""Writes that go on while training does."""

import threading
import warnings
from collections.abc import Callable

PATIENCE_SECONDS = 30


class Uploads:
    """One at a time, in a thread. Each outdates the earlier ones, so the newest alone waits."""

    def __init__(self, destination: object) -> None:
        self._destination = destination
        self._lock = threading.Lock()
        self._waiting: Callable[[], None] | None = None
        self._idle = threading.Event()
        self._idle.set()
        self._failure: BaseException | None = None

    def start(self, upload: Callable[[], None]) -> None:
        """Raises what an earlier one did."""
        with self._lock:
            self._raise_failure()
            self._waiting = upload
            if self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work).start()

    def wait(self) -> None:
        if not self._idle.wait(PATIENCE_SECONDS):
            warnings.warn(
                f"Still saving to {self._destination}. What was saved before is intact, even if "
                "this process is killed.",
                stacklevel=2,
            )
            self._idle.wait()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _work(self) -> None:
        while upload := self._next():
            try:
                upload()
            except BaseException as error:
                self._failure = error

    def _next(self) -> Callable[[], None] | None:
        with self._lock:
            upload, self._waiting = None if self._failure else self._waiting, None
            if upload is None:
                self._idle.set()
            return upload
