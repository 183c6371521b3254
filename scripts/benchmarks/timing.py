"""Compile, compare and time the sides of a benchmark."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gequiv.device.compiling import repeatable_jit
from gequiv.device.timing import TimedCall, milliseconds, relative_gap


def as_trained(function: Callable, *arguments: Any) -> TimedCall:
    """On a GPU it gets the options of `fit` and sweeps, and so no autotuning."""
    jit = repeatable_jit if jax.default_backend() == "gpu" else jax.jit
    return TimedCall(function, *arguments, jit=jit)


def that_fit(builders: dict[str, Callable[[], TimedCall]]) -> dict[str, TimedCall]:
    """The sides that the device has the memory to run. They are compiled together."""
    with ThreadPoolExecutor() as pool:
        built, sides = {name: pool.submit(build) for name, build in builders.items()}, {}
    for name, future in built.items():
        try:
            (side := future.result())()
            sides[name] = side
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            print(f"({name} ran out of memory)")
    return sides


def require_close(name: str, got: Any, wanted: Any, tolerance: float = 1e-3) -> None:
    if not (gap := relative_gap(got, wanted)) < tolerance:
        raise SystemExit(f"{name} computes something else: it differs by {gap:.1e}.")


def matmul_rate() -> float:
    """Operations a second, on large square matrices."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    return 2e3 * size**3 / milliseconds({"": as_trained(jax.numpy.matmul, matrix, matrix)}, 6)[""]


def memory_rate() -> float:
    """Bytes a second, read and written, in one pass over an array that no cache holds."""
    array = jax.numpy.arange(2**26 if jax.default_backend() == "cpu" else 2**29, dtype=np.int32)
    return 2e3 * array.nbytes / milliseconds({"": as_trained(jax.numpy.invert, array)}, 6)[""]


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


Cell = tuple[tuple, str, dict[str, TimedCall]]
"""Its labels, the implementation that "auto" takes, and a side for each implementation."""


def print_choices(
    columns: tuple[str, ...], cell: Callable[..., Cell], grid: Iterable[tuple], repeats: int
) -> None:
    """A row for each cell of a grid. Several are compiled at once, and then timed one by one."""

    def cells() -> Iterator[Cell]:
        waiting, cores = iter(grid), os.cpu_count() or 1
        with ThreadPoolExecutor(cores) as pool:
            while some := list(islice(waiting, cores)):
                yield from list(pool.map(lambda point: cell(*point), some))

    print_row(*columns, "auto", "ms", "best", "ms", "ratio", header=True)
    ratios = []
    for labels, chosen, sides in cells():
        times = milliseconds(sides, repeats)
        best = min(times, key=times.__getitem__)
        ratios.append(times[chosen] / times[best])
        taken, least = f"{times[chosen]:.2f}", f"{times[best]:.2f}"
        print_row(*labels, chosen, taken, best, least, f"{ratios[-1]:.2f}")
    print(f"\nWorst ratio: {max(ratios):.2f}; geometric mean: {geometric_mean(ratios):.2f}")
    print(f"Above 1.3: {sum(ratio > 1.3 for ratio in ratios)} of {len(ratios)} cells")
