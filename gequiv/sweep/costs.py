"""Rough models of time and memory. They steer the packing, and never a result's meaning."""

import os
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import jax
import numpy as np

from gequiv.ops.platform import all_devices, home_device
from gequiv.ops.tiles import tile_rows
from gequiv.pure import LEN
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.sweep.nets import Net, parameter_count
from gequiv.sweep.runs import Run
from gequiv.train.solvers import LBFGS_MEMORY

CPU_PACK_BYTES = 2**29
MAX_WORKERS = 16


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

    @classmethod
    def here(cls) -> Self:
        device, count = home_device(), len(all_devices())
        limit = (device.memory_stats() or {}).get("bytes_limit", 2**33)
        is_cpu = device.platform == "cpu"
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(
            *(device.platform, device.device_kind, count, jax.process_count()),
            memory=CPU_PACK_BYTES if is_cpu else int(0.6 * limit),
            workers=min(cores or 1, MAX_WORKERS) if is_cpu and count == 1 else 1,
            host_memory=_host_memory(),
        )

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def compile_seconds(self) -> float:
        return 3.0 if self.is_cpu else 8.0


def _host_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # not every system says
        return 2**34


def _multiplications(net: Net) -> int:
    """For one row's forward pass."""
    if isinstance(net, DeepAveraged):
        return net.order * _multiplications(net.plain)
    hidden = [rep.dim for rep in net.hidden] if isinstance(net, LEN) else [net.neurons]
    return sum(a * b for a, b in pairwise([net.rep_in.dim, *hidden, net.rep_out.dim]))


def step_seconds(run: Run, net: Net, rows: int, padded_rows: int, hardware: Hardware) -> float:
    """One step on `rows` of `padded_rows`, in a net as wide as `net`."""
    tile = tile_rows(net.neurons)
    visited = min(padded_rows, -(-rows // tile) * tile) if hardware.is_cpu else padded_rows
    per_neuron = 5e-10 if run.activation == "relu" else 3e-9
    per_row = 1e-10 * _multiplications(net) + net.neurons * per_neuron
    seconds = visited * (per_row + 1e-7) + padded_rows * net.rep_in.dim * 5e-10
    if run.optimizer == "lm":
        size = parameter_count(net)
        seconds = 4 * seconds + (visited * net.rep_out.dim + size / 3) * size**2 * 8e-11
    seconds *= 2 if run.dtype == "float64" else 1
    return (1e-5 + seconds if hardware.is_cpu else seconds / 500) / hardware.count


def held_bytes(run: Run, net: Net, rows: int) -> int:
    """A run's rows and state, which the host holds too."""
    copies = 8 + (4 * LBFGS_MEMORY if run.optimizer == "lbfgs" else 0)
    entries = 2 * rows * (net.rep_in.dim + net.rep_out.dim) + copies * parameter_count(net)
    return entries * np.dtype(run.dtype).itemsize


def scratch_bytes(run: Run, net: Net, step_rows: int) -> int:
    """A step's temporaries. On a CPU a pack needs them once; on an accelerator, for each run."""
    entries = 4 * min(step_rows, tile_rows(net.neurons)) * net.neurons + 3 * _multiplications(net)
    if run.optimizer == "lm":
        entries += (4 * parameter_count(net) + 2 * min(step_rows, 8192)) * parameter_count(net)
    return entries * np.dtype(run.dtype).itemsize
