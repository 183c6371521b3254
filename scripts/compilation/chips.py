"""Absent devices, and what their compiler says of a program."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax
from jax.experimental.topologies import get_topology_desc
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from gequiv.device.compiling import compile_thriftily, repeatable_jit
from gequiv.sweep.planning.costs import Hardware


class Compiled(NamedTuple):
    text: str
    """The optimised HLO."""
    seconds: float
    temporaries: int
    memory: int
    """On each device: the temporaries, the arguments and the results."""
    spilled: int
    """Bytes of registers that a thread stores to memory, over gequiv's Pallas kernels."""


@dataclass(frozen=True)
class Chip:
    devices: list[jax.Device]
    """Four of them."""

    @property
    def is_gpu(self) -> bool:
        return self.devices[0].platform == "gpu"

    def active(self) -> AbstractContextManager:
        """Trace under this, and gequiv makes the choices that it would make on the chip."""
        device = Mesh(self.devices, ("all",)).abstract_mesh.abstract_device
        return jax.sharding.use_abstract_mesh(AbstractMesh((), (), abstract_device=device))

    def hardware(self, count: int) -> Hardware:
        first = self.devices[0]
        return Hardware(first.platform, first.device_kind, count, 1, memory=2**33, workers=1)

    def compile(self, function: Callable, *arguments: Any, as_trained: bool = False) -> Compiled:
        """For one device. Only the arguments' shapes and dtypes matter."""
        on_first = NamedSharding(Mesh(self.devices[:1], ("one",)), PartitionSpec())
        with self.active():
            jit = repeatable_jit if as_trained else jax.jit
            return compile_lowered(jit(function, in_shardings=on_first).lower(*arguments))


def h100() -> Chip:
    card = Path(__file__).with_name("h100.txtpb").read_text()
    return Chip(get_topology_desc("", "cuda", target_config=card, topology="1x1x4").devices)


def tpu() -> Chip:
    return Chip(get_topology_desc("v5e:2x2", "tpu").devices)


def compile_lowered(lowered: jax.stages.Lowered, overlaps_kernels: bool = False) -> Compiled:
    began = time.perf_counter()
    with _compiler_log() as log:
        compiled = compile_thriftily(lowered, overlaps_kernels)
        log.seek(0)
        spills = re.findall(r"'two_layer\w*', (\d+) bytes spill stores", log.read())
    seconds, usage = time.perf_counter() - began, compiled.memory_analysis()
    held = usage.argument_size_in_bytes + usage.output_size_in_bytes - usage.alias_size_in_bytes
    temporaries = usage.temp_size_in_bytes
    return Compiled(
        compiled.as_text(), seconds, temporaries, temporaries + held, sum(map(int, spills))
    )


@contextmanager
def _compiler_log() -> Iterator[IO[str]]:
    """XLA passes on the assembler's warnings, to the process's own standard error."""
    kept = os.dup(2)
    with tempfile.TemporaryFile("a+") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(kept, 2)
            os.close(kept)
