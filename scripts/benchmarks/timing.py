"""Compile, compare and time the sides of a benchmark."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

TURN = 7


class Side:
    """A compiled function with its arguments on the device."""

    def __init__(self, function: Callable, *arguments: Any) -> None:
        self._arguments = jax.device_put(arguments)
        self._compiled = jax.jit(function).lower(*self._arguments).compile()
        self.megabytes = self._compiled.memory_analysis().temp_size_in_bytes / 1e6

    def __call__(self) -> Any:
        return jax.block_until_ready(self._compiled(*self._arguments))


def that_fit(builders: dict[str, Callable[[], Side]]) -> dict[str, Side]:
    """The sides that the device has the memory to run."""
    sides = {}
    for name, build in builders.items():
        try:
            (side := build())()
            sides[name] = side
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            print(f"({name} ran out of memory)")
    return sides


def milliseconds(sides: dict[str, Side], repeats: int) -> dict[str, float]:
    """Medians. The sides take turns, so that noise meets them alike.

    Each turn warms up first: calls are slow until every thread's heap has grown to fit them.
    """
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(-(-repeats // TURN)):
        for name, side in sides.items():
            began = time.perf_counter()
            for _ in range(TURN):
                if time.perf_counter() < began + 0.3:
                    side()
            for _ in range(min(TURN, repeats)):
                began = time.perf_counter()
                side()
                times[name].append(time.perf_counter() - began)
    return {name: 1e3 * float(np.median(values)) for name, values in times.items()}


def require_close(name: str, got: Any, wanted: Any, tolerance: float = 1e-3) -> None:
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        gap = np.linalg.norm(np.ravel(a) - np.ravel(b)) / np.linalg.norm(np.ravel(b))
        if not gap < tolerance:
            raise SystemExit(f"{name} computes something else: it differs by {gap:.1e}.")


def matmul_rate() -> float:
    """Operations a second, on large square matrices."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = np.ones((size, size), np.float32)
    return 2e3 * size**3 / milliseconds({"": Side(jax.numpy.matmul, matrix, matrix)}, 6)[""]


def peak_megabytes(process: int | str = "self") -> float:
    """A Linux process's peak resident memory. `getrusage` would count its parent's too."""
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    except OSError:
        return np.nan
    return int(found[1]) / 1e3 if found else np.nan


def whole_process(command: list[str], **environment: str) -> tuple[float, float, str]:
    """A command's seconds, peak megabytes and output."""
    began, peak = time.perf_counter(), np.nan
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, env=os.environ | environment, stdout=output)
        while process.poll() is None:
            peak = np.fmax(peak, peak_megabytes(process.pid))
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed.")
        output.seek(0)
        return time.perf_counter() - began, float(peak), output.read()


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(f"{c:,.1f}" if isinstance(c, float) else str(c) for c in cells), "|")
    print("|---" * len(cells) + "|\n" if header else "", end="", flush=True)
