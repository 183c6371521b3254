"""Where the arrays of a pack go: each run on its own device, or one run across them all."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gequiv.jax_tools.types import Device, PyTree
from gequiv.store.checkpoints.state import TrainState, Weights
from gequiv.train.problem.batch import Batches, FedMinibatches, FullBatch
from gequiv.train.problem.job import Job
from gequiv.train.problem.sharing import Sharing


class OverRuns:
    """The runs of a pack are dealt out to the devices, which never talk to each other."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self.mesh = Mesh(np.array(devices), ("runs",))
        self.multiple = len(devices)

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def of_state(self, state: TrainState) -> PyTree:
        return NamedSharding(self.mesh, PartitionSpec("runs"))

    def of_job(self, job: Job) -> PyTree:
        return NamedSharding(self.mesh, PartitionSpec("runs"))


class WithinRun:
    """One run at a time, whose rows and weights are split as `sharing` says."""

    multiple = 1

    def __init__(self, sharing: Sharing, batches: Batches) -> None:
        self.mesh, self.active = sharing.mesh, sharing.active
        self._sharing, self._batches = sharing, batches

    def of_weights(self, weights: Weights) -> Weights:
        specs = self._sharing.specs or jax.tree.map(lambda _: PartitionSpec(), weights)
        return jax.tree.map(lambda spec: self._sharding(*spec), specs)

    def of_state(self, state: TrainState) -> TrainState:
        """Whatever a solver keeps for a parameter, such as Adam's moments, is split as that is."""
        weights = self.of_weights(state.weights)
        pairs = zip(
            jax.tree.leaves_with_path(state.weights.params),
            jax.tree.leaves(weights.params),
            strict=True,
        )
        known = {(path, leaf.shape): sharding for (path, leaf), sharding in pairs}

        def of_solver(path: tuple, leaf: jax.ShapeDtypeStruct) -> NamedSharding:
            endings = ((path[start:], leaf.shape) for start in range(len(path)))
            return next((known[key] for key in endings if key in known), self._sharding())

        whole = jax.tree.map(lambda _: self._sharding(), state)
        return whole._replace(
            weights=weights,
            solver_state=jax.tree.map_with_path(of_solver, state.solver_state),
            best=whole.best and whole.best._replace(weights=weights),
            average=whole.average and weights,
        )

    def of_job(self, job: Job) -> Job:
        """Rows that a step takes whole are split where that is even. Others are on every device."""
        whole = jax.tree.map(lambda _: self._sharding(), job)
        if not isinstance(self._batches, FullBatch | FedMinibatches):
            return whole
        leading = (None,) if isinstance(self._batches, FedMinibatches) else ()
        rows = jax.tree.leaves(job.rows)[0].shape[1 + len(leading)]
        split = self._sharding(*leading, *self._sharing.even_rows(rows))
        return whole._replace(
            rows=job.rows.map_rows(lambda _: split)._replace(used=whole.rows.used)
        )

    def _sharding(self, *spec: str | tuple[str, ...] | None) -> NamedSharding:
        """For an array with a leading axis of one run."""
        return NamedSharding(self.mesh, PartitionSpec(None, *spec))


def place(tree: PyTree, shardings: PyTree) -> PyTree:
    """Put host arrays, which every process holds whole, on the devices."""

    def put(leaf: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

    return jax.tree.map(put, tree, jax.tree.broadcast(shardings, tree))
