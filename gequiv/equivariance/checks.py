"""The public checks of a function's symmetry."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from flax import nnx

from gequiv.equivariance.blame import diagnosis
from gequiv.equivariance.copies import as_module, doubled, in_float64, perturbed, repeatable
from gequiv.equivariance.measuring import Experiment
from gequiv.jax_tools.rep_trees import Reps
from gequiv.jax_tools.types import PyTree


def equivariance_error(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
) -> float:
    """Measure how far a function is from equivariant, as a relative error.

    Use it to see how well any model keeps a symmetry. In a test, `assert_equivariant` is more
    convenient. The error is the largest, over the group's generators `g`, of::

        ||f(g.x) - g.f(x)|| / ||g.f(x)||

    The norms run over all rows and outputs together. The generators are enough, since a function
    that commutes with them commutes with the whole group. The comparison runs in NumPy, so it
    cannot be jitted, though the function may be.

    Inputs and outputs may be complex. Infinite outputs, such as masked logits, count as exact where
    both sides have the same one, and otherwise make the error infinite. A finite mask, such as
    -1e9, is left out of the norm in the same way. Any NaN makes the error NaN.

    An NNX module, or one of its methods, is measured with its weights as they are, on a copy whose
    dropout is switched off, so nothing in it changes.

    Args:
        function: A model, or any function of an array of shape `(rows, inputs)`, or of grids.
        rep_in: The group's action on the inputs, as a `Rep`, a `Field` or a tree of them, with None
            for a part that stays as it is. The function gets the whole tree as one argument.
        rep_out: The same for the outputs. By default they are invariant.
        x: The inputs to test on, of shape `(..., inputs)`, or a tree of them. By default they are
            64 fixed rows of standard normal values, or fewer if the rows are very long. It must be
            given if a part of `rep_in` is None or a `Field`.

    Returns:
        The error as a Python float. For an equivariant function it is at the level of rounding,
        typically below 1e-6 in float32.

    Raises:
        InputError: If the group moves neither `x` nor the outputs, so that any function would pass.

    Example:
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> gq.equivariance_error(lambda x: x.sum(axis=-1), pair)
        0.0
        >>> gq.equivariance_error(lambda x: x[..., 0], pair, x=[[2.0, 3.0]])  # 3 in place of 2
        0.5
    """
    return float(np.max(Experiment(rep_in, rep_out, x).errors(repeatable(as_module(function)))))


def assert_equivariant(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
    *,
    tolerance: float = 1e-5,
) -> None:
    """Check that a function is equivariant, and raise an `AssertionError` if it is not.

    Use it in the tests of your own models. It compares the result of `equivariance_error` with a
    tolerance, so call that function instead if you want the number.

    An NNX module, or one of its methods, must also pass in evaluation with perturbed weights and
    running statistics, so that a parameter that starts at zero or one hides nothing. An error that
    vanishes in float64 is rounding, and passes. All of this happens on copies, whose dropout is
    switched off. Any other function, such as `lambda x: model(x)`, is checked as it is.

    Args:
        function: A model, or any function of an array of shape `(rows, inputs)`, or of grids.
        rep_in: The group's action on the inputs, as a `Rep`, a `Field` or a tree of them, with None
            for a part that stays as it is. The function gets the whole tree as one argument.
        rep_out: The same for the outputs. By default they are invariant.
        x: The inputs to test on, of shape `(..., inputs)`, or a tree of them. By default they are
            the fixed random rows of `equivariance_error`. A `Field` needs them, since a model may
            be exact on one size of grid and broken on another.
        tolerance: The largest relative error that passes. The default, 1e-5, suits float32. For
            half precision or TF32, raise it only if `function` is no NNX module, or casts to that
            type itself. The outputs decide, so a break inside that moves them by less passes.

    Raises:
        AssertionError: If the error is above the tolerance, or is NaN. The message names the worst
            generator by its index. For an NNX module it names the first of gequiv's layers whose
            input or output does not move as declared, what ran before it, and the likely fix.
        InputError: If the group moves neither `x` nor the outputs, so that any function would pass.

    Example:
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> gq.assert_equivariant(lambda x: x**3, pair, pair)
        >>> gq.assert_equivariant(lambda x: x[..., 0], pair)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
            ...
        AssertionError: Not equivariant under generator 0: the relative error is ...
    """
    model, experiment = as_module(function), Experiment(rep_in, rep_out, x)

    def require(model: Any, *, is_perturbed: bool) -> None:
        errors = experiment.errors(repeatable(model))
        if (error := np.max(errors)) <= tolerance:
            return
        lines = [
            f"Not equivariant under generator {np.argmax(errors)}: the relative error is "
            f"{error:.2e}, and the tolerance {tolerance:.0e}."
        ]
        if is_perturbed:
            lines.append(
                "It fails only under perturbed weights, so training would break the symmetry. To "
                "check the present weights alone, call model.eval() and give lambda x: model(x)."
            )
        if isinstance(model, nnx.Module) and not np.isnan(error):
            if (causes := _beyond_rounding(model, experiment, errors, tolerance)) is None:
                return
            lines += causes
        raise AssertionError("\n".join(lines))

    require(model, is_perturbed=False)
    if isinstance(model, nnx.Module):
        # In a deep net, random biases may drown the input, and with it an early layer's error.
        for with_shifts in (False, True):
            require(perturbed(model, with_shifts=with_shifts), is_perturbed=True)


def _beyond_rounding(
    model: nnx.Module, experiment: Experiment, errors: list[float], tolerance: float
) -> list[str] | None:
    """Where a module that had these errors breaks, or None if they vanish in float64."""
    # A model may insist on float32, as the carry of a loop does, and a device may have no other.
    unable = suppress(TypeError, ValueError, jax.errors.JaxRuntimeError)
    with unable, jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        wide, precise = in_float64(model), experiment.mapped(doubled)
        if np.max(exact := precise.errors(repeatable(wide))) <= tolerance:  # type: ignore[arg-type]
            return None
        return diagnosis(wide, precise, int(np.argmax(exact)), tolerance)
    return diagnosis(model, experiment, int(np.argmax(errors)), tolerance)
