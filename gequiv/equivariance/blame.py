"""Find the first layer of a model whose input or output does not move as it declares."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import jax
import numpy as np
from flax import nnx

from gequiv.equivariance.advice import USUAL_CAUSES, input_fix, module_fix, named, own_fix
from gequiv.equivariance.gaps import Comparison, in_double
from gequiv.equivariance.measuring import Experiment
from gequiv.equivariance.recording import LayerCall, declared, recorded_calls
from gequiv.groups import Field
from gequiv.groups.catalogue.grids import Shape, shape_fault
from gequiv.groups.field import feature_rep, grid_shape
from gequiv.jax_tools.rep_trees import Reps, RepTree
from gequiv.jax_tools.types import PyTree

_UNSEEN = "Calls under jit, scan, vmap or remat are not seen, so check such a part by itself."


@dataclass
class _Before:
    """What ran before some point of the model."""

    reps: RepTree
    """Of the last values that were right."""
    right: LayerCall | None = None
    """The layer that returned them, or None if they are the model's inputs."""
    grid: Shape | None = None
    """The sides of the last grid that was right."""
    others: list[LayerCall] = field(default_factory=list)
    """The calls since, which declare nothing for this group."""

    def history(self) -> str:
        names = ", ".join(dict.fromkeys(map(named, self.others))) or "no other submodule"
        text = f"It is the first of gequiv's layers, and {names} ran before it."
        if self.right:
            text = f"The last layer that was right is {named(self.right)}. After it, {names} ran."
        has_parts = any(len(list(nnx.iter_modules(call.module))) > 1 for call in self.others)
        return f"{text} {_UNSEEN}" if has_parts else text

    def fixes(self) -> list[str]:
        features_move = not all(rep.is_trivial for rep in self.reps.feature_reps)
        return [
            *filter(None, dict.fromkeys(module_fix(call, features_move) for call in self.others))
        ]


def diagnosis(model: nnx.Module, experiment: Experiment, generator: int, limit: float) -> list[str]:
    """Lines for the message of a model that has failed the check under this generator."""
    try:
        runs = [recorded_calls(model, experiment.x(g)) for g in (None, generator)]
    except Exception as error:  # the failure of the check matters more
        return [f"No layer is named, since the model's calls could not be recorded: {error!r}"]
    if [call.path for call in runs[0]] != [call.path for call in runs[1]]:
        return ["No layer is named, since the model calls other layers on the moved input."]
    before = _Before(experiment.ins)
    for call, twin in zip(*runs, strict=True):
        if (reps := _for_this_group(call, experiment)) is None:
            before.others.append(call)
            continue
        sides = {"input": (reps[0], call.x, twin.x), "output": (reps[1], call.y, twin.y)}
        for name, values in sides.items():
            for readings in _readings(call, *values, experiment, generator):
                side = min(readings, key=lambda reading: reading.gap)
                if side.gap > limit:
                    head = f"The {name} of {named(call)} does not move as declared: {side.gap:.2e}."
                    if name == "output":
                        return [head, f"Its input was right. {own_fix(call, side)}"]
                    fixes = *before.fixes(), input_fix(side, before.grid, limit)
                    return [head, before.history(), *fixes]
                before.grid = side.grid or before.grid
        before = _Before(RepTree(reps[1], "rep_out"), call, before.grid)
    if before.right is None:
        return [
            f"No layer is named, since none of gequiv's was seen to run. {_UNSEEN}",
            *before.fixes(),
        ]
    head = f"Every layer seen moves as declared, so the break follows {named(before.right)}."
    return [head, before.history(), *before.fixes(), f"Check rep_out. {USUAL_CAUSES}"]


def _for_this_group(call: LayerCall, experiment: Experiment) -> tuple[Reps, Reps] | None:
    reps = declared(call.module)
    return reps if reps and RepTree(reps[0], "rep_in").group == experiment.group else None


def _readings(
    call: LayerCall,
    reps: Reps,
    on_x: PyTree,
    on_image: PyTree,
    experiment: Experiment,
    generator: int,
) -> Iterator[list[Comparison]]:
    """For each array that `reps` describes, the readings of which one must be right."""
    tree = RepTree(reps, "rep")
    if not (tree.fits(on_x) and tree.fits(on_image)):
        return
    leaves = jax.tree.leaves(on_x), jax.tree.leaves(on_image)
    for rep, *arrays in zip(tree.of(on_x, "got"), *leaves, strict=True):
        if rep is None or not np.size(arrays[0]):
            continue
        readings = [rep]
        if (space := getattr(call.module, "space", None)) is not None:
            # The check's own Fields say which point of the grid the group acts about.
            about = {given.periodic for given in experiment.ins.fields} or {False, True}
            fields = [Field(space, feature_rep(rep), periodic=periodic) for periodic in about]
            readings = [each for each in fields if _acts_on(each, np.shape(arrays[0]))] or readings
        first, second = map(in_double, arrays)
        yield [Comparison(reading, generator, first, second) for reading in readings]


def _acts_on(rep: Field, shape: Shape) -> bool:
    grid = grid_shape(rep, shape)
    return rep.space.is_signed_permutation or not shape_fault(rep.space, grid, rep.periodic)
