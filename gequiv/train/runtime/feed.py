"""Minibatches of rows that stay on the host, read a window of steps ahead of the devices."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

from gequiv.train.problem.batch import Batch, FedMinibatches
from gequiv.train.problem.streams import deal, draw
from gequiv.train.sources.rows import UserRows

WINDOW_BYTES = 2**25
WINDOW_ROWS = 2**14
"""A slow source must not keep a signal waiting for long."""


class Feed:
    """Step s takes the rows that `Minibatches` would draw if they were all on the device."""

    def __init__(
        self,
        rows: UserRows,
        batches: FedMinibatches,
        steps: int,
        seed: int,
        check: Callable[[Batch], None],
    ) -> None:
        self._rows, self._check = rows, check
        self._batch_size, self._in_epochs = batches.size, bool(batches.epoch_rows)
        self._steps = steps
        self._seed = np.uint32(seed % 2**32)
        most = min(WINDOW_ROWS, WINDOW_BYTES // rows.row_bytes)
        self._length = max(1, min(most // batches.size, steps))
        self._reader = ThreadPoolExecutor(1)
        self._ahead: tuple[int, Future[Batch]] | None = None
        self.targets: Batch | None = None
        """The rows that were read first, without their inputs."""

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def blank(self) -> Batch:
        """Zeros in a window's shapes, which take no memory."""
        return self._rows.blank(self._length, self._batch_size)

    def window(self, step: int) -> tuple[Batch, int]:
        """The window that holds this step, and the step at which the next one begins."""
        start = step // self._length * self._length
        ahead, end = self._ahead, start + self._length
        wanted = ahead[1] if ahead and ahead[0] == start else self._request(start)
        self._ahead = (end, self._request(end)) if end < self._steps else None
        return wanted.result(), end

    def _request(self, start: int) -> Future[Batch]:
        steps = np.arange(start, start + self._length, dtype=np.int32)
        numbers = _numbers(self._seed, steps, self._batch_size, len(self._rows), self._in_epochs)
        return self._reader.submit(self._read, np.asarray(numbers)[: self._steps - start])

    def _read(self, numbers: np.ndarray) -> Batch:
        """Rows past the last step are not read, and the window is filled up with copies."""
        batch = self._rows.take(numbers.ravel())
        self._check(batch)
        self.targets = self.targets or Batch(None, batch.y, batch.weight)
        shape = self._length, self._batch_size
        return batch.map_rows(lambda leaf: np.resize(leaf, (*shape, *leaf.shape[1:])))


@partial(jax.jit, static_argnums=(2, 3, 4))
def _numbers(seed: jax.Array, steps: jax.Array, size: int, rows: int, in_epochs: bool) -> jax.Array:
    if in_epochs:
        return jax.vmap(lambda step: deal(seed, step, size, rows))(steps)
    return jax.vmap(lambda step: draw(seed, step, size, rows)[0])(steps)
