"""What a `fit` is: all that shapes its result, in a form that is the same in every process."""

import hashlib
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.flatten_util import ravel_pytree

from gequiv.ops.types import Params, PyTree
from gequiv.store.files import Json
from gequiv.store.models import fingerprints
from gequiv.store.outlines import outlined
from gequiv.store.state import Weights
from gequiv.store.traces import digest, fingerprint, with_gradient
from gequiv.train.arguments import Arguments
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.models import ModuleModel
from gequiv.train.problem.problem import Problem, shape_of
from gequiv.train.sources.rows import Rows

Sketch = list[str | list[float]]
"""For each array: a hash if it holds integers, and otherwise a tolerance and a few projections."""

_BLOCK, _PROJECTIONS = 4096, 3


@dataclass(frozen=True)
class Identity:
    plain: Json
    """The arguments, and hashes of the data and the symmetry. They never depend on the machine."""
    functions: dict[str, str]
    """The fingerprints of the model, and of a user's own loss and optimiser."""
    start: Sketch
    """Of the model's first weights and other state."""
    layers: list[str]
    """All that release 0.1 recorded of the model."""


def identity(
    arguments: Arguments,
    module: nnx.Module,
    problem: Problem,
    data: list[Rows],
    variables: Weights,
    calls: list[tuple[Batch, bool]],
) -> Identity:
    """`calls` has each kind of batch that the model gets, with whether it is then in training."""
    values, first = hashlib.sha256(), ModuleModel(module).first_weights()
    for rows in data:
        rows.add_to(values, problem.targets if problem.is_tiled else lambda y: y)
    plain = arguments.to_json() | {
        "data": values.hexdigest(),
        "symmetry": fingerprints(module),
        "loss terms": list(problem.terms),
    }
    with problem.sharing.active() if problem.sharing else nullcontext():
        functions = _functions(
            arguments, module, problem, *jax.tree.map(_abstract, (variables, calls))
        )
    return Identity(plain, functions, sketch(first), _layers(module, first))


def _abstract(leaf: object) -> object:
    return leaf if isinstance(leaf, bool) else shape_of(leaf)  # type: ignore[arg-type]


def _functions(
    arguments: Arguments,
    module: nnx.Module,
    problem: Problem,
    weights: Weights,
    calls: list[tuple[Batch, bool]],
) -> dict[str, str]:
    problem = replace(problem, model=ModuleModel(outlined(module)))
    found = {
        "model": digest(
            [model_fingerprint(problem.outputs, weights, b.x, mode) for b, mode in calls]
        )
    }
    if callable(arguments.loss):
        batch, training = calls[0]
        outputs, _ = jax.eval_shape(partial(problem.outputs, training=training), weights, batch.x)
        loss = with_gradient(partial(problem.loss_terms, weights))
        found["loss"] = fingerprint(loss, jax.tree.map(shape_of, outputs), batch.y)
    if not isinstance(arguments.optimizer, str):
        found["optimizer"] = optimizer_fingerprint(arguments.optimizer, weights.params)
    return found


def model_fingerprint(
    outputs: Callable[..., PyTree], weights: Weights, x: PyTree, training: bool
) -> str:
    """Of the `outputs` of an `outlined` model: its results, its new state and their gradients."""

    def call(params: Params, state: PyTree, x: PyTree) -> PyTree:
        return outputs(Weights(params, state), x, training)

    return fingerprint(with_gradient(call), *weights, x)


def optimizer_fingerprint(optimizer: optax.GradientTransformation, params: Params) -> str:
    """The state is an argument, so a schedule is traced for every step and not just the first."""
    optimizer = optax.with_extra_args_support(optimizer)

    def objective(params: Params) -> jax.Array:
        return jnp.square(ravel_pytree(params)[0].real).sum()

    def step(params: Params, grads: Params, state: PyTree) -> PyTree:
        extras = {"value": objective(params), "grad": grads, "value_fn": objective}
        return optimizer.init(params), optimizer.update(grads, state, params, **extras)

    with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
        return fingerprint(step, params, params, jax.eval_shape(optimizer.init, params))


def sketch(weights: Weights) -> Sketch:
    """A hash would not do for floats, since the last bits of a draw differ between devices."""
    rng, found = np.random.RandomState(0), Sketch()
    within = rng.normal(size=(_BLOCK, _PROJECTIONS))
    for leaf in map(np.ravel, jax.tree.leaves(weights)):
        if not jnp.issubdtype(leaf.dtype, jnp.inexact):
            found.append(digest(leaf.astype(np.int64)))
            continue
        leaf, squares, total = leaf.view(leaf.real.dtype), 0.0, np.zeros(_PROJECTIONS)
        for start in range(0, len(leaf), _BLOCK):
            block = np.nan_to_num(leaf[start : start + _BLOCK].astype(float), posinf=1, neginf=-1)
            total += block @ within[: len(block)] * rng.normal(size=_PROJECTIONS)
            squares += block @ block
        rounding = float(jnp.finfo(leaf.dtype).eps) * (1 if leaf.itemsize == 2 else 32)
        found.append([rounding * squares**0.5, *total.tolist()])
    return found


def is_same_start(then: Sketch, now: Sketch) -> bool:
    def agree(old: str | list[float], new: str | list[float]) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return old == new
        return np.allclose(old[1:], new[1:], rtol=0, atol=old[0])

    return len(then) == len(now) and all(map(agree, then, now))


def _layers(module: nnx.Module, first: Weights) -> list[str]:
    """The layers' names and activations, and a hash of the first weights' signs."""
    layers = [
        f"{type(own).__name__} {getattr(activation, '__name__', activation)}"
        for _, own in nnx.iter_modules(module)
        for activation in [getattr(own, "activation", "")]
    ]
    signs = hashlib.sha256()
    for leaf in jax.tree.leaves(first.params):
        signs.update(str(leaf.shape).encode() + (leaf > 0).tobytes())
    return [*(re.sub(r"0x\w+", "", layer) for layer in layers), signs.hexdigest()]
