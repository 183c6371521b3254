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
        return f"Replace {named(call)} by gq.nn.{name}, which treats an orbit's features alike."
    return None


def input_fix(wrong: Comparison, grid: Shape | None, limit: float, is_perturbed: bool) -> str:
    """For a layer's input. `grid` has the sides of the last grid that was right."""
    if is_perturbed:
        return (
            "A parameter that meets the features, such as a position embedding or a class token, "
            "must be equivariant itself. Use gq.nn.PositionEmbedding, or pass invariant parameters "
            "through a gq.nn.LENLinear."
        )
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
            "the order that the layer declares, as a + b declares a first, and check rep_in."
        )
    if grid and wrong.grid and grid != wrong.grid:
        return (
            f"The grid went from {grid} to {wrong.grid}, by a pool, resize or crop that may not "
            "lie evenly about the centre at this size. Use gq.nn.Pool or gq.nn.Upsample, which "
            "refuse such sizes."
        )
    return (
        "Look for an activation, a gate, a split or a constant that does not commute with the "
        "group. Elementwise functions need features that are only permuted, such as G.regular(), "
        "and a split must keep orbits whole. A pool or resize must lie evenly about the centre."
    )


def own_fix(call: LayerCall, wrong: Comparison) -> str:
    """For the output of a layer whose input was right."""
    is_periodic = isinstance(wrong.rep, Field) and wrong.rep.periodic
    if is_periodic and getattr(call.module, "padding", None) != "CIRCULAR":
        return 'The check acts about cell 0, which needs padding="CIRCULAR" and no stride.'
    return (
        "Check that the call's other arguments, such as a mask, move with the input. If the layer "
        "computes in half precision or TF32, raise the tolerance."
    )
