"""Rough models of time and memory. They steer the packing, and never a result's meaning."""

import os
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np

from gequiv.device.platform import all_devices, free_device_bytes, home_device
from gequiv.device.profile import Profile, profile_of
from gequiv.memory import available_bytes
from gequiv.models.architectures.base import Architecture
from gequiv.ops.tiles import tile_rows
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.solver_choice import row_seconds
from gequiv.train.solvers import solver_for
from gequiv.train.solvers.base import Cost

MAX_WORKERS = 16
MAX_UNFUSED_BYTES = 2**23
PEAK_WEIGHT_COPIES, PEAK_STATE_COPIES = 14, 2  # measured
DERIVATIVE_PASSES = 2
"""What the gradients' term adds to a pass over the rows, in time and in hidden values."""


@dataclass(frozen=True)
class Hardware:
    platform: str
    kind: str
    count: int
    hosts: int
    memory: int
    """Bytes that a pack may take on each device."""
    workers: int
    """Packs to train at once. One small run cannot keep several CPU cores busy."""
    host_memory: int = 2**34
    """What this process can still take, rounded down so that it seldom changes the packing."""

    @classmethod
    def here(cls) -> Self:
        device = home_device()
        count = len(all_devices())
        free = free_device_bytes()
        traits = profile_of(device.platform)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(
            platform=device.platform,
            kind=device.device_kind,
            count=count,
            hosts=jax.process_count(),
            memory=traits.max_pack_bytes or int(0.6 * (2**33 if free is None else free)),
            workers=min(cores or 1, MAX_WORKERS)
            if traits.trains_runs_in_turn and count == 1
            else 1,
            host_memory=1 << max(available_bytes(), 1).bit_length() - 1,
        )

    @property
    def profile(self) -> Profile:
        return profile_of(self.platform)


class RunCosts:
    """Of one run, in a model as wide as `wide`."""

    def __init__(self, sweep: Sweep, run: Run, wide: Architecture) -> None:
        self._sweep, self._run, self._wide = sweep, run, wide
        self._solver = solver_for(run.optimizer)
        self._inputs = sweep.symmetry(run).rep_in.dim
        self._row = sweep.row_values(run)
        self._passes = 1 + DERIVATIVE_PASSES if sweep.directions(run) else 1
        self._itemsize = np.dtype(wide.dtype).itemsize  # a CPU widens what it takes in bfloat16

    def step_seconds(self, rows: int, padded_rows: int, hardware: Hardware) -> float:
        """One step on `rows` of `padded_rows`."""
        neurons = self._wide.hidden_units
        tile = tile_rows(neurons)
        visited = (
            min(padded_rows, -(-rows // tile) * tile)
            if hardware.profile.skips_tiles
            else padded_rows
        )
        per_row = row_seconds(self._wide.multiplications, neurons, self._run.activation)
        one_pass = visited * per_row + padded_rows * self._inputs * 5e-10
        seconds = self.of_solver(visited).seconds(self._passes * one_pass, self._itemsize)
        return (hardware.profile.step_seconds + seconds / hardware.profile.speed) / hardware.count

    def held_bytes(self, rows: int) -> int:
        """A run's rows and state, which the host holds too."""
        state = (8 + self._state_copies(rows)) * self._wide.parameter_count
        return (2 * rows * self._row + state) * self._itemsize

    def scratch_bytes(self, step_rows: int, held_out: int, tile: int | None) -> int:
        """The temporaries of a step, or of a pass over `held_out` rows if those are more.

        A CPU's pack needs them once; an accelerator's, for each run.
        """
        wide = self._wide
        validating = wide.hidden_entries(held_out, tile, first_order=False) // 2 if held_out else 0
        stepping = wide.hidden_entries(step_rows, tile, first_order=self._passes == 1)
        entries = max(self._passes * max(stepping, validating), self.of_solver(step_rows).scratch)
        entries += 3 * wide.expanded_weights(step_rows)
        entries += max(step_rows, held_out) * self._row
        return entries * self._itemsize

    def unfused_bytes(self, rows: int) -> int:
        """Any implementation stores all hidden values, if they cannot fill an accelerator."""
        size = rows * self._wide.hidden_units * self._itemsize
        return size if size <= MAX_UNFUSED_BYTES else 0

    def peak_bytes(self, hardware: Hardware) -> int:
        """Of main memory, for a lone run: its weights, its rows, and any step that runs there."""
        rows = self._sweep.rows(self._run)
        # Training and saving copy the state, and each weight has its place in the padding.
        copies = PEAK_WEIGHT_COPIES + PEAK_STATE_COPIES * self._state_copies(0)
        total = self._wide.parameter_count * (copies * self._itemsize + 8)
        # The run's own rows are in float64, and those for the device are made of them.
        total += (8 * self._run.samples + 3 * self._itemsize * rows) * self._row
        if hardware.profile.uses_host_memory:
            total += self._least_step_bytes(self._sweep.batch_size(self._run) or rows)
        return total

    def _least_step_bytes(self, step_rows: int) -> int:
        """The temporaries that a step cannot do without. It traces nothing, so any size is safe."""
        neurons = self._wide.hidden_units
        held = min(step_rows, tile_rows(neurons)) if self._wide.model.network else step_rows
        expanded = self._wide.expanded_weights(step_rows) - self._wide.parameter_count
        entries = 2 * held * neurons + 3 * max(0, expanded)
        entries += 2 * step_rows * self._row
        return (entries + self.of_solver(step_rows).scratch) * self._itemsize

    def _state_copies(self, rows: int) -> int:
        return self.of_solver(rows).state_copies + bool(self._run.ema)

    def of_solver(self, rows: int) -> Cost:
        return self._solver.cost(self._sweep.demand(self._run, self._wide, rows))
