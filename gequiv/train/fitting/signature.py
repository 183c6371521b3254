"""The signature of a `fit`: its model, and a user's own loss, optimiser and augmentation."""

from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import NamedSharding, PartitionSpec

from gequiv.jax_tools.types import Params, PyTree
from gequiv.signature.probes import ROWS, fixed_weights, probe
from gequiv.signature.signature import Signature
from gequiv.signature.traces import environment, fingerprint, with_gradient
from gequiv.store.checkpoints.state import Weights
from gequiv.train.fitting.arguments import Optimizer
from gequiv.train.fitting.pack import FitPack
from gequiv.train.problem.augmentation import augmented
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.problem import shape_of
from gequiv.train.runtime.devices import place


def fit_signature(pack: FitPack, optimizer: Optimizer) -> Signature:
    """`optimizer` is the one that takes the steps, which may wrap the one that was given."""
    problem, sharing = pack.problem, pack.problem.sharing
    weights = pack.model.variable_shapes()
    rows, augment = pack.data.training, pack.arguments.augment
    # A user's module or function may take no other number of rows than a step has.
    count = ROWS if problem.is_tiled and augment is None else pack.batches.size or len(rows)
    batch = rows.take(slice(ROWS)).map_rows(lambda leaf: np.resize(leaf, (count, *leaf.shape[1:])))

    def changed(x: PyTree, y: PyTree) -> PyTree:
        assert augment is not None
        return augmented(augment, Batch(x, y), jnp.uint32(0), jnp.int32(0))[:2]

    def results(weights: Weights, x: PyTree, y: PyTree) -> dict[str, PyTree]:
        outputs, _ = problem.outputs(weights, x, training=False)
        computed = {"model": outputs}
        if callable(problem.loss):
            computed["loss"] = problem.loss_terms(weights, outputs, y)
        if not isinstance(optimizer, str):
            computed["optimizer"] = _step_sizes(optimizer, weights.params)
        if augment is not None:
            computed["augment"] = changed(x, y)
        return computed

    traces, fixed = {}, fixed_weights(weights)
    if sharing and sharing.specs:
        fixed = place(fixed, jax.tree.map(partial(NamedSharding, sharing.mesh), sharing.specs))
    given = batch.x, batch.y
    if sharing:  # whole on each device, since their number need not divide the rows
        given = place(
            given, jax.tree.map(lambda _: NamedSharding(sharing.mesh, PartitionSpec()), given)
        )
    with sharing.active() if sharing else nullcontext():
        probes = probe(results, fixed, *given)
        if callable(problem.loss):
            x, y = jax.tree.map(shape_of, (batch.x, batch.y))
            outputs, _ = jax.eval_shape(partial(problem.outputs, training=True), weights, x)
            loss = with_gradient(partial(problem.loss_terms, weights))
            traces["loss"] = fingerprint(loss, jax.tree.map(shape_of, outputs), y)
        if not isinstance(optimizer, str):
            traces["optimizer"] = _optimizer_trace(optimizer, weights.params)
        if augment is not None:
            traces["augment"] = fingerprint(changed, *jax.tree.map(shape_of, (batch.x, batch.y)))
    return Signature.of(pack.model.module, probes=probes, traces=traces, environment=environment())


def _objective(params: Params) -> jax.Array:
    return jnp.square(ravel_pytree(params)[0].real).sum()


def _update(
    optimizer: optax.GradientTransformation, params: Params, grads: Params, state: PyTree
) -> tuple[Params, PyTree]:
    extras = {"value": _objective(params), "grad": grads, "value_fn": _objective}
    return optax.with_extra_args_support(optimizer).update(grads, state, params, **extras)


def _optimizer_trace(optimizer: optax.GradientTransformation, params: Params) -> str:
    """The state is an argument, so a schedule is traced for every step and not just the first."""

    def step(params: Params, grads: Params, state: PyTree) -> PyTree:
        return optimizer.init(params), _update(optimizer, params, grads, state)

    with jax.numpy_dtype_promotion("standard"):  # Optax relies on it
        return fingerprint(step, params, params, jax.eval_shape(optimizer.init, params))


def _step_sizes(optimizer: optax.GradientTransformation, params: Params) -> jax.Array:
    """Of its first two steps, since a schedule may begin at 0."""
    with jax.numpy_dtype_promotion("standard"):
        first, state = _update(optimizer, params, params, optimizer.init(params))
        second, _ = _update(optimizer, params, params, state)
        return jnp.stack([optax.tree.norm(first), optax.tree.norm(second)])
