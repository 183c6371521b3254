"""The nets that `kind = "auto"` tries, from the sizes of the problem alone."""

import json
import math
from collections.abc import Iterator

import numpy as np

from gequiv.config.tables import DEFAULT_WIDTH, SEARCHED, SWEEPABLE
from gequiv.groups.blocks import split_blocks
from gequiv.models.architectures.base import DataSymmetry
from gequiv.models.kinds import KindTable
from gequiv.models.runs import resolved
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run
from gequiv.train.solvers import solver_for

PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3)
WEIGHT_DECAYS = (0.02, 0.1, 0.5, 2.0)
DEPTHS = (2, 5)
NEURONS, MIN_CHANNELS, MAX_NEURONS = 128, 8, 1024
"""A layer has the first number of neurons, or more if its channels would be too few."""
MAX_AVERAGED_ORDER = 128
SHORT_FROM, REGULAR_UP_TO = 12, 64
"""Orders of the group. Between them, both kinds of hidden orbit are tried."""
MAX_ORBIT_KINDS = 8


def candidates(run: Run, symmetry: DataSymmetry, kinds: KindTable, is_thrifty: bool) -> list[Run]:
    """Each with the steps of the finals. What `run` sets binds them all, so some may coincide.

    Unless it `is_thrifty`, the list has dear nets too, which visit every element of a large group.
    """
    usual = {"activation": "silu", "optimizer": "adamw", "batch_size": 128, "steps": _steps(run)}
    settings = given(run)
    listed = _nets(run, symmetry, is_thrifty)
    nets = (usual | net | settings | {"kind": net["kind"]} for net in listed)
    blank = dict.fromkeys(SWEEPABLE) | {"penalty": 0.0, "weight_decay": 0.0}
    return list(dict.fromkeys(resolved(blank | net, kinds) for net in nets))


def given(run: Run) -> Json:
    """The settings of a run of the kind "auto" that bind its candidates."""
    settings = {key: getattr(run, key) for key in (*SWEEPABLE, "data_options") if key != "kind"}
    settings["orbits"] = run.orbits and json.loads(run.orbits)
    return {k: value for k, value in settings.items() if value is not None or k not in SEARCHED}


def _steps(run: Run) -> int:
    """More rows get more steps, and fewer passes over each."""
    is_full_batch = run.optimizer and not solver_for(run.optimizer).takes_minibatches
    steps = (12 if is_full_batch else 200) * math.sqrt(run.samples)
    return int(float(f"{steps:.2g}"))


def _nets(run: Run, symmetry: DataSymmetry, is_thrifty: bool) -> Iterator[Json]:
    group = symmetry.rep_in.group
    most = MAX_AVERAGED_ORDER if is_thrifty else MAX_NEURONS
    if run.depth in (None, 1) and not run.orbits and group.has_at_most(most):
        width = min(DEFAULT_WIDTH, max(MIN_CHANNELS, MAX_NEURONS // group.order))
        for penalty in PENALTIES:
            yield {"kind": "averaged", "width": width, "depth": 1, "penalty": penalty}
    for layer in [{}] if run.orbits else _layers(symmetry, run.width, is_thrifty):
        for depth in DEPTHS:
            for decay in WEIGHT_DECAYS:
                yield {"kind": "len", "depth": depth, "weight_decay": decay} | layer


def _layers(symmetry: DataSymmetry, width: int | None, is_thrifty: bool) -> Iterator[Json]:
    """The hidden layers of the LENs."""
    rep, group = symmetry.rep_in, symmetry.rep_in.group
    has_short_orbits = rep.is_signed_permutation and not group.has_at_most(SHORT_FROM - 1)
    if has_short_orbits:
        yield {"orbits": _short_orbits(symmetry, width)}
    if group.has_at_most(REGULAR_UP_TO if is_thrifty else MAX_NEURONS) or not has_short_orbits:
        order = group.order if group.is_listable else MAX_NEURONS  # which is then refused
        yield {"width": _channels(NEURONS, MIN_CHANNELS, order)}


def _channels(neurons: float, least: float, sites: int) -> int:
    return max(1, round(neurons / sites), round(min(least, MAX_NEURONS / sites)))


def _short_orbits(symmetry: DataSymmetry, width: int | None) -> list[Json]:
    """Copies of the inputs' commonest kinds of orbit, and neurons that the group leaves alone."""
    rep = symmetry.rep_in
    moved = [b for b in split_blocks(rep.generators) if b.sites > 1 or b.action.flips.any()]
    blocks = sorted(moved, key=lambda block: -block.positions.size)[:MAX_ORBIT_KINDS]
    channels = sum(block.channels for block in blocks)
    orbits: list[Json] = []
    for block in blocks:
        is_signed = bool(block.action.flips.any())
        least = 2 * MIN_CHANNELS * block.channels / channels
        count = _channels(NEURONS / len(blocks), least, block.sites * (1 + is_signed))
        feature = symmetry.features[block.positions.min()]
        orbits.append(
            {"count": count, "feature": feature} | ({"signed": True} if is_signed else {})
        )
    generators = [[number] for number in range(rep.group.num_generators)]
    orbits.append({"count": NEURONS // 4, "stabilizer": generators})
    return orbits if width is None else _apportioned(orbits, width)


def _apportioned(orbits: list[Json], width: int) -> list[Json]:
    """With counts that add up to `width`. The first kinds each keep one, as far as that goes."""
    kept = orbits[:width]
    ends = np.cumsum([0] + [orbit["count"] for orbit in kept])
    counts = 1 + np.diff(ends * (width - len(kept)) // ends[-1])
    return [orbit | {"count": int(count)} for orbit, count in zip(kept, counts, strict=True)]
