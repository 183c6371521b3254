"""Orbax's save and load, which here leave no work under way when they fail.

Left alone, Orbax closes its event loop at the first array that fails. Each of the others then
prints a traceback when it ends, and a late write makes a deleted directory again.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from gequiv.chunks import chunks
from gequiv.store.checkpoints.arrays import Arrays

MAX_WRITES = 64
"""At a time, since Orbax starts a thread for each."""


class _PatientHandler(ocp.type_handlers.NumpyHandler):
    """Hands Orbax's own handler one array at a time, and waits for all that it has begun."""

    async def serialize(self, values: Sequence, infos: Sequence, args: Any = None) -> list:
        for chunk in chunks(len(values), MAX_WRITES):
            writes = []
            for value, info in zip(values[chunk], infos[chunk], strict=True):
                writes += await super().serialize([value], [info])
            await _all_of(asyncio.to_thread(write.result) for write in writes)
        return []

    async def deserialize(self, infos: Sequence, args: Any = None) -> list[np.ndarray]:
        read = super().deserialize
        return [array for (array,) in await _all_of(read([info]) for info in infos)]


async def _all_of(calls: Iterable[Coroutine]) -> list:
    """Their results, or the first error once all have ended."""
    tasks = list(map(asyncio.create_task, calls))
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


def _tree_handler() -> ocp.PyTreeCheckpointHandler:
    registry = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _PatientHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler()),  # Orbax warns without one
    )
    return ocp.PyTreeCheckpointHandler(use_zarr3=True, type_handler_registry=registry)


def save(path: Path, arrays: Arrays) -> None:
    """By all processes together."""
    with ocp.Checkpointer(ocp.CompositeCheckpointHandler(state=_tree_handler())) as checkpointer:
        checkpointer.save(path, ocp.args.Composite(state=ocp.args.PyTreeSave(arrays)))


def load(path: Path) -> Arrays:
    """By this process alone."""
    return _tree_handler().restore(path / "state")
