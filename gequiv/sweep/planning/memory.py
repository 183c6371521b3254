"""Refuse a run that cannot fit in memory, before anything is allocated or written."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

import jax

from gequiv.memory import require_bytes
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.costs import Hardware, RunCosts
from gequiv.sweep.planning.sweep import Sweep

_SHAPE = attrgetter(
    "kind",
    "depth",
    "orbits",
    "optimizer",
    "dtype",
    "implementation",
    "batch_size",
    "ema",
    "options",
    "group",
    "data_options",
)
_ADVICE = "Lower its width, depth or batch_size, or data.samples, or give it shorter orbits."


def require_room(sweep: Sweep, runs: Iterable[Run], hardware: Hardware) -> None:
    """Raise a `LimitError` with the size needed, if one of `runs` would not fit even alone."""
    for run in _largest(runs):
        architecture = sweep.in_training(run)
        with jax.enable_x64(run.dtype == "float64"):
            needed = RunCosts(sweep, run, architecture).peak_bytes(hardware)
        what = (
            f'A run of kind "{run.kind}", width {run.width:,} and depth {run.depth}, with '
            f"{architecture.parameter_count:,} weights and {sweep.rows(run):,} rows,"
        )
        require_bytes(needed, what, _ADVICE)


def _largest(runs: Iterable[Run]) -> list[Run]:
    """Of runs that differ only in size and in numbers, the widest with the most rows."""
    alike = defaultdict(list)
    for run in runs:
        alike[_SHAPE(run)].append(run)
    return [max(similar, key=attrgetter("width", "samples")) for similar in alike.values()]
