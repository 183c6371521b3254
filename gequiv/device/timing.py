"""Time compiled functions against each other, and compare their results."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from gequiv.jax_tools.types import PyTree

CALLS_A_TURN = 7
WARMING_SECONDS = 0.3

Name = TypeVar("Name")


class TimedCall:
    """A compiled function with its arguments on the device."""

    def __init__(self, function: Callable, *arguments: Any, jit: Callable = jax.jit) -> None:
        self._arguments = jax.device_put(arguments)
        self._compiled = jit(function).lower(*self._arguments).compile()
        usage = self._compiled.memory_analysis()
        self.megabytes = usage.temp_size_in_bytes / 1e6 if usage else np.nan

    def __call__(self) -> Any:
        return jax.block_until_ready(self._compiled(*self._arguments))


def milliseconds(sides: Mapping[Name, Callable[[], object]], repeats: int) -> dict[Name, float]:
    """Medians. The sides take turns, so that noise meets them alike.

    Each turn warms up first: calls are slow until every thread's heap has grown to fit them.
    """
    times: dict[Name, list[float]] = {name: [] for name in sides}
    for _ in range(-(-repeats // CALLS_A_TURN)):
        for name, side in sides.items():
            began = time.perf_counter()
            for _ in range(CALLS_A_TURN):
                if time.perf_counter() < began + WARMING_SECONDS:
                    side()
            for _ in range(min(CALLS_A_TURN, repeats)):
                began = time.perf_counter()
                side()
                times[name].append(time.perf_counter() - began)
    return {name: 1e3 * float(np.median(values)) for name, values in times.items()}


def relative_gap(got: PyTree, wanted: PyTree) -> float:
    """The largest distance between two arrays, over the norm of the wanted one. It may be NaN."""
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True)
    wide = ([np.asarray(side, float).ravel() for side in pair] for pair in pairs)
    return float(np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in wide]))
