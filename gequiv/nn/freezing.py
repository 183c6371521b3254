"""Inference with weights that are expanded once."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import jax
from flax import linen
from flax.errors import TraceContextError
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from gequiv.errors import InputError
from gequiv.jax_tools.jaxprs import bound, propagate
from gequiv.jax_tools.trees import is_traced
from gequiv.jax_tools.types import PyTree


def freeze(model: Callable[..., PyTree], *example: PyTree) -> Callable[..., PyTree]:
    """Compile a model for inference, with all that depends on its weights alone computed once.

    A layer expands its shared weights at every call, which shows in the time of a small batch. Here
    they become constants of the compiled program, which suits small and middling models.

    Args:
        model: An NNX module, a `Predictor`, or any JAX function of inputs alone, such as
            `functools.partial(layer.apply, params)`. It may not change its own state, so put an NNX
            module in `eval` mode first.
        example: The model's inputs. Only their shapes and dtypes matter.

    Returns:
        A function of inputs of those shapes and dtypes. It keeps the weights that the model has
        now, and works under `jax.jit`, `jax.vmap` and `jax.grad` of its inputs.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> net = gq.nn.LEN(pair, [16 * pair, 16 * pair], pair, "silu", rngs=nnx.Rngs(0))
        >>> x = np.array([1.0, 2.0])
        >>> policy = gq.freeze(net, x)
        >>> np.allclose(policy(x), net(x), atol=1e-6)
        True
    """
    if not callable(model) or isinstance(model, linen.Module):
        raise InputError(
            "freeze takes an NNX module or a function of the inputs. For a Linen or pure model, "
            "give lambda x: model.apply(variables, x)."
        )
    if not example:
        raise InputError("freeze needs an example of the model's inputs, as in freeze(model, x).")
    try:
        # JAX would trace the same `model` only once, and so keep the weights of an earlier time.
        program, shapes = jax.make_jaxpr(partial(model), return_shape=True)(*example)
    except TraceContextError as error:
        raise InputError(
            "A frozen model cannot change its state, and this one does when it is called, as "
            "BatchNorm and Dropout do in training. Call model.eval() first."
        ) from error
    with jax.ensure_compile_time_eval():
        program = _snapshot(program)

    @jax.custom_jvp
    def folded(*leaves: object) -> list[object]:
        return propagate(program, leaves, lambda constant: constant, _step)

    # Folding drops the model's own rules for derivatives.
    folded.defjvp(partial(jax.jvp, jaxpr_as_fun(program)))
    wanted = _described(example)

    @jax.jit
    def frozen(*inputs: PyTree) -> PyTree:
        if (given := _described(inputs)) != wanted:
            raise InputError(
                f"This model was frozen for the inputs {wanted}, and was given {given}. Convert "
                "them, map it over more rows with jax.vmap, or freeze the model for these too."
            )
        return jax.tree.unflatten(jax.tree.structure(shapes), folded(*jax.tree.leaves(inputs)))

    return frozen


def _snapshot(program: object) -> Any:
    """A program with its own copy of each constant, which its owner may overwrite or donate."""
    if not isinstance(program, ClosedJaxpr):
        return program
    if any(isinstance(constant, jax.core.Tracer | jax.Ref) for constant in program.consts):
        raise InputError(
            "freeze needs weights that are plain arrays, and this model's are traced or are "
            "references. Freeze it outside jit, grad and vmap, or call it without freezing."
        )
    steps = [
        step.replace(params=jax.tree.map(_snapshot, step.params))
        if any(isinstance(value, ClosedJaxpr) for value in jax.tree.leaves(step.params))
        else step
        for step in program.jaxpr.eqns
    ]
    return ClosedJaxpr(program.jaxpr.replace(eqns=steps), deepcopy(program.consts))


def _step(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    if equation.effects or is_traced(operands):
        return bound(equation, operands)
    with jax.ensure_compile_time_eval():
        return bound(equation, operands)


def _described(inputs: PyTree) -> PyTree:
    shapes = jax.eval_shape(lambda: list(inputs))
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", shapes)
