"""A trainer compiled for a pack of runs and a set of devices."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gequiv.ops.platform import platform
from gequiv.train.learners import NetLearner
from gequiv.train.loop import State, Trainer
from gequiv.train.objective import Job

MIN_SHARED_WORK = 2**24
"""Rows times neurons in a step, above which a lone run's batch is worth sharing out."""


@cache
def _cpu_options() -> dict[str, Any]:
    options: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: 0).lower().compile(options)
    except jax.errors.JaxRuntimeError:  # this XLA no longer has the option
        return {}
    return options


def quick_jit(function: Callable, **options: Any) -> Any:
    """`jit` with XLA's older CPU code generator, which compiles a third faster and runs as fast."""
    extra = _cpu_options() if platform() == "cpu" else {}
    return jax.jit(function, compiler_options=extra or None, **options)


class Program:
    """`start` and `advance` for arguments with a leading axis of runs.

    Runs are shared out over the devices. Each device takes its runs in turn if it is a CPU, and
    side by side otherwise. With `lone`, there is one run, and the devices share its rows instead.
    """

    def __init__(self, trainer: Trainer, devices: Sequence[Any], *, lone: bool) -> None:
        self._mesh = Mesh(np.array(devices), ("devices",))
        if lone and len(devices) > 1:
            assert isinstance(trainer.learner, NetLearner)
            trainer = replace(trainer, learner=replace(trainer.learner, mesh=self._mesh))
        self.multiple = 1 if lone else len(devices)
        self._spec = PartitionSpec() if lone else PartitionSpec("devices")
        self._sharding = NamedSharding(self._mesh, self._spec)
        self._compiled: dict[int, Any] = {}
        self._lock = threading.Lock()

        def start(params: Any, rest: Any, jobs: Job) -> State:
            return jax.vmap(trainer.start)(params, rest, jobs)

        self._start = quick_jit(start)
        whole = NamedSharding(self._mesh, PartitionSpec())
        self.advance = quick_jit(
            self._each(trainer.advance),
            in_shardings=(self._sharding, self._sharding, whole),
            out_shardings=self._sharding,
            donate_argnums=0,
        )

    def start(self, params: Any, rest: Any, jobs: Job) -> State:
        """The first state, on the host. One device makes it, so a large pack goes in slices."""
        size = -(-len(jobs.steps) // (1 if platform() == "cpu" else 4 * self.multiple))
        parts = [
            jax.device_get(self._start(*jax.tree.map(itemgetter(span), (params, rest, jobs))))
            for span in (slice(first, first + size) for first in range(0, len(jobs.steps), size))
        ]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def _each(self, function: Callable) -> Callable:
        def on_device(states: State, jobs: Job, until: jax.Array) -> State:
            if len(jobs.steps) == 1:
                state = function(*jax.tree.map(lambda leaf: leaf[0], (states, jobs)), until)
                return jax.tree.map(lambda leaf: leaf[None], state)
            if platform() == "cpu":
                return jax.lax.map(lambda run: function(*run, until), (states, jobs))
            return jax.vmap(function, (0, 0, None))(states, jobs, until)

        if self.multiple == 1:
            return on_device
        specs = (self._spec, self._spec, PartitionSpec())
        return jax.shard_map(
            on_device, mesh=self._mesh, in_specs=specs, out_specs=self._spec, check_vma=False
        )

    def compiled(self, states: State, jobs: Job, lanes: int) -> Callable:
        """`advance` for `lanes` runs shaped like these. Threads that ask together compile once."""
        with self._lock:
            if lanes not in self._compiled:
                shapes = jax.tree.map(
                    lambda leaf: jax.ShapeDtypeStruct((lanes, *leaf.shape[1:]), leaf.dtype),
                    (states, jobs),
                )
                self._compiled[lanes] = self.advance.lower(*shapes, np.int32(0)).compile()
            return self._compiled[lanes]

    def place(self, tree: Any) -> Any:
        """Put host arrays, which every process holds whole, on the devices."""
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, self._sharding, leaf.__getitem__),
            tree,
        )
