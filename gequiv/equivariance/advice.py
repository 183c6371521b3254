"""The likely fix for each way in which a model breaks its symmetry."""

from dataclasses import replace

import numpy as np

from gequiv import nn
from gequiv.equivariance.gaps import Comparison, gap_as_sets
from gequiv.equivariance.recording import LayerCall, declared
from gequiv.groups import Field
from gequiv.groups.catalogue.grids import Shape
from gequiv.groups.field import feature_rep

_REPLACEMENTS = {"GroupNorm": "LayerNorm", "InstanceNorm": "LayerNorm", "Linear": "LENLinear"}
"""For those of Flax's layers whose name gequiv does not have."""
USUAL_CAUSES = (
    "The usual causes are an activation on features that are not merely permuted; a split that "
    "cuts an orbit; a pool or resize of your own, for which there are gq.nn.Pool and "
    "gq.nn.Upsample; and a position embedding or a class token that is no gq.nn.PositionEmbedding."
)


def named(call: LayerCall) -> str:
    kind = type(call.module)
    package = {"flax": "nnx.", "gequiv": "gq.nn."}.get(kind.__module__.partition(".")[0], "")
    return f"{call.path or 'the model'} ({package}{kind.__name__})"


def module_fix(call: LayerCall, features_move: bool) -> str | None:
    """For a submodule that is known not to keep the symmetry."""
    kind = type(call.module)
    if declared(call.module):
        return f"Build {named(call)} from the group that is checked. It has another."
    name = _REPLACEMENTS.get(kind.__name__, kind.__name__)
    is_harmless = name == "Dropout" or not (features_move or name.startswith("Conv"))
    if kind.__module__.startswith("flax.") and name in nn.__all__ and not is_harmless:
        return f"Replace {named(call)} by gq.nn.{name}, unless it treats each orbit alike."
    return None


def input_fix(wrong: Comparison, grid: Shape | None, limit: float) -> str:
    """For a layer's input. `grid` has the sides of the last grid that was right."""
    rep = feature_rep(wrong.rep)
    if wrong.grid and replace(wrong, rep=rep).gap <= limit:
        return (
            "The right features are in the wrong cells. Look for a shift, a padding or a reshape, "
            "which may come before any layer that has no grid, and check the order of the axes."
        )
    lengths = [np.linalg.norm(x, axis=-1, keepdims=True) for x in (wrong.on_x, wrong.on_image)]
    if rep.is_orthogonal and gap_as_sets(lengths[0], lengths[1]) <= limit:
        return (
            "The features have the right lengths, but move in another way. Concatenate them in "
            "the order that the layer declares, as a + b declares a first, and check rep_in. Learn "
            "a position embedding or a class token only as a gq.nn.PositionEmbedding."
        )
    if grid and wrong.grid and grid != wrong.grid:
        return (
            f"The grid went from {grid} to {wrong.grid}, by a step that may not lie evenly about "
            f"the centre at this size. {USUAL_CAUSES}"
        )
    return USUAL_CAUSES


def own_fix(call: LayerCall, wrong: Comparison) -> str:
    """For the output of a layer whose input was right."""
    is_periodic = isinstance(wrong.rep, Field) and wrong.rep.periodic
    if is_periodic and getattr(call.module, "padding", None) != "CIRCULAR":
        return 'The check acts about cell 0, which needs padding="CIRCULAR" and no stride.'
    return (
        "Look at the call's other arguments. A mask or a bias must be the same after the group has "
        "permuted the tokens, as a function of their distance is. Without any, look at the "
        "code of a subclass. A small error may be rounding."
    )
