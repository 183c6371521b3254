"""A callback that logs losses for TensorBoard."""

import struct
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from gequiv.errors import import_extra
from gequiv.store.files import Location, PathLike, location, replace_file, writing
from gequiv.store.uploads import Uploads
from gequiv.train.records.events import Event


class TensorBoard:
    """A callback that logs each event's losses, for `tensorboard --logdir directory`.

    Put it in the `callbacks` of `fit` or `run_sweep` to watch a long run. Each run of a sweep gets
    a folder, and so does each value that `penalty="auto"` tries. It needs the extra `tensorboard`.

    Args:
        directory: Where the logs go, as a path or a URL. It is made when the first event comes, and
            a resumed run adds to the logs that are there.

    Raises:
        InputError: If the extra is not installed.

    Example:
        >>> import os
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> result = gq.fit(net, x, x.max(axis=1), steps=100, callbacks=[gq.TensorBoard("logs")])
        >>> os.listdir("logs")
        ['events.out.tfevents...gequiv']
    """

    def __init__(self, directory: PathLike) -> None:
        import_extra("tensorboardX", "tensorboard", "Logging for TensorBoard")
        self._directory = location(directory)
        self._remote: dict[Location, tuple[bytearray, Uploads]] = defaultdict(
            lambda: (bytearray(), Uploads(directory))
        )
        self._name = f"events.out.tfevents.{time.time():.6f}.gequiv"

    def __call__(self, event: Event) -> None:
        """Append the losses and the named terms of `event`, an `Event`, to its run's log."""
        from tensorboardX.proto import event_pb2
        from tensorboardX.record_writer import masked_crc32c

        record = event_pb2.Event(wall_time=time.time(), step=event.step)
        losses = {"train_loss": event.train_loss, "val_loss": event.val_loss, **event.terms}
        for tag, value in losses.items():
            if value is not None:
                record.summary.value.add(tag=tag, simple_value=value)
        body = record.SerializeToString()
        penalty = "" if event.penalty is None else f"penalty={event.penalty:g}"
        file = self._directory / "/".join(filter(None, [event.run, penalty, self._name]))
        parts = struct.pack("<Q", len(body)), body
        framed = b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
        # A SummaryWriter holds a thread and a file, and a sweep may have thousands of runs going.
        if isinstance(file, Path):
            with writing(file):
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab") as log:
                    log.write(framed)
            return
        content, uploads = self._remote[file]  # nothing can be appended in a bucket
        content += framed
        uploads.start(partial(replace_file, file, bytes(content)))
        if event.is_last:
            uploads.wait()
