"""Show an Optax optimiser each kernel as its matrices, and leave the stored layout as it is."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen, nnx
from jax.extend.core import Literal

from gequiv.chunks import chunks
from gequiv.errors import InputError
from gequiv.jax_tools.jaxprs import equations
from gequiv.jax_tools.trees import Path, described, path_of
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.tiles import replicated
from gequiv.pure.base import Layer
from gequiv.pure.matrices import Matrices
from gequiv.pure.parameters import ParameterSpec
from gequiv.pure.symmetrize import Symmetrize

Specs = dict[Path, ParameterSpec | None]
"""For each of a model's parameters, in their order. None for one that is not gequiv's."""


def with_matrices(
    optimizer: optax.GradientTransformation, model: object, *args: Any, **kwargs: Any
) -> optax.GradientTransformationExtraArgs:
    """Wrap an Optax optimiser, so that it sees the kernels of gequiv's layers as matrices.

    Use it in a training loop of your own, with an optimiser that treats matrices specially; `fit`
    applies it for you. Free weights are stored as flat vectors, which Muon and masks such as
    `ndim > 1` take for biases. The wrapped optimiser sees a kernel as one matrix of shape
    (fan-in, outputs), or as a list with one for each kind of output orbit and each layer of a
    stack. Its state for those matrices is not sharded.

    Args:
        optimizer: Any Optax transformation.
        model: An NNX or Linen module that holds gequiv's layers, a pure layer, or a tree of pure
            layers with the keys of their parameters. Give the model itself, not its parameters.
        *args: For a Linen module, the positional arguments of a call, since it makes its layers
            only when it is called. Other models need none.
        **kwargs: The keyword arguments of that call.

    Returns:
        An Optax transformation. Parameters and updates keep their stored layout, and only the
        optimiser's state has the matrices' shapes.

    Raises:
        InputError: If the model holds none of gequiv's layers. The transformation raises it too, if
            it is given another model's parameters.

    Example:
        >>> import jax
        >>> import optax
        >>> import gequiv as gq
        >>> G = gq.groups.dihedral(4)
        >>> layer = gq.pure.LENLinear(2 * G.regular(), 3 * G.regular())
        >>> params = layer.init(jax.random.key(0))
        >>> state = gq.with_matrices(optax.trace(0.9), layer).init(params)
        >>> params["kernel"].shape, state.trace["kernel"].shape
        ((48,), (16, 3))
    """
    specs = _specs(model, args, kwargs)
    if not any(specs.values()):
        raise InputError(
            f"This {type(model).__name__} holds none of gequiv's layers. Give with_matrices the "
            "optimiser and then the model itself, and not its parameters."
        )
    if not hasattr(optimizer, "update"):
        raise InputError(
            f"with_matrices takes an optimiser such as optax.adam(0.01), not {optimizer!r:.40}."
        )
    inner = optax.with_extra_args_support(optimizer)
    split = partial(_shown, specs)

    def join(shown: PyTree, like: Params) -> Params:
        def stored_form(parts: PyTree, box: PyTree, spec: ParameterSpec | None) -> PyTree:
            if not (spec and spec.matrices):
                return parts
            (leaf,) = jax.tree.leaves(box)
            stored = _joined(spec.matrices, jax.tree.leaves(parts), leaf.shape[: -len(spec.shape)])
            return jax.tree.map(lambda _: stored, box)

        tree: Any
        boxes, tree = jax.tree.flatten(like, _is_annotated)
        parts = tree.flatten_up_to(shown)
        return jax.tree.unflatten(tree, map(stored_form, parts, boxes, _matched(specs, like)))

    def update(
        grads: Params, state: optax.OptState, params: Params | None = None, **extra: Any
    ) -> tuple[Params, optax.OptState]:
        if "grad" in extra:  # a line search's
            extra["grad"] = split(extra["grad"])
        if value_fn := extra.get("value_fn"):
            extra["value_fn"] = lambda shown, **more: value_fn(join(shown, grads), **more)
        shown = None if params is None else split(params)
        updates, state = inner.update(split(grads), state, shown, **extra)
        return join(updates, grads), state

    return optax.GradientTransformationExtraArgs(lambda params: inner.init(split(params)), update)


def for_module(
    optimizer: optax.GradientTransformation, module: nnx.Module, params: Params
) -> optax.GradientTransformation:
    """`with_matrices`, if the optimiser takes other steps for matrices than for vectors.

    Any other stays as it is, which is faster and keeps its state sharded as the parameters are. So
    does one that takes the stored layout alone, such as one that is wrapped already.
    """
    specs = _specs(module, (), {})
    if not any(spec and spec.matrices for spec in specs.values()):
        return optimizer
    for_matrices, for_vectors = (
        _operations(optimizer, jax.eval_shape(partial(_shown, specs, view=view), params))
        for view in (jnp.asarray, jnp.ravel)
    )
    return optimizer if for_matrices in (None, for_vectors) else with_matrices(optimizer, module)


def _operations(optimizer: optax.GradientTransformation, params: Params) -> list[tuple] | None:
    """Those of its first step, with their constants. None if it cannot take these parameters."""
    optimizer = optax.with_extra_args_support(optimizer)

    def objective(params: Params) -> jax.Array:
        return jnp.asarray(sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(params)))

    def step(params: Params) -> PyTree:
        extras = {"value": objective(params), "grad": params, "value_fn": objective}
        return optimizer.update(params, optimizer.init(params), params, **extras)

    try:
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            program = jax.make_jaxpr(step)(params)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return [
        (
            step.primitive.name,
            *(str(operand.val) for operand in step.invars if isinstance(operand, Literal)),
        )
        for step in equations(program)
    ]


def _shown(specs: Specs, params: Params, view: Callable = lambda matrix: matrix) -> PyTree:
    """The parameters with each kernel as its matrices, or as a `view` of each."""

    def shown_form(box: PyTree, spec: ParameterSpec | None) -> PyTree:
        if not (spec and spec.matrices):
            return box
        stored = replicated(*jax.tree.leaves(box))
        parts = list(map(view, _split(spec.matrices, stored, stored.ndim - len(spec.shape))))
        return parts[0] if len(parts) == 1 else parts

    boxes, tree = jax.tree.flatten(params, _is_annotated)
    return jax.tree.unflatten(tree, map(shown_form, boxes, _matched(specs, params)))


def _split(matrices: Matrices, stored: jax.Array, stacked: int) -> list[jax.Array]:
    """The first `stacked` axes are those of a stack of layers, as a scan takes them."""
    if not stacked:
        return matrices.split(stored)
    return [part for layer in jnp.unstack(stored) for part in _split(matrices, layer, stacked - 1)]


def _joined(matrices: Matrices, parts: list[jax.Array], stack: tuple[int, ...]) -> jax.Array:
    if not stack:
        return matrices.join(parts)
    layers = chunks(len(parts), len(parts) // stack[0])
    return jnp.stack([_joined(matrices, parts[layer], stack[1:]) for layer in layers])


def _is_annotated(node: object) -> bool:
    """Whether it is a box with a stored array's partitioning, which its matrices cannot have."""
    if isinstance(node, nnx.Variable):
        return bool(node.get_metadata().get("out_sharding"))
    return isinstance(node, linen.Partitioned)


def _specs(model: object, args: tuple, kwargs: dict[str, Any]) -> Specs:
    if isinstance(model, nnx.Module):
        layers = {
            tuple(map(str, path)): getattr(module, "pure", None)
            for path, module in nnx.iter_modules(model)
        }
        known = dict(_of_layers(layers))
        leaves = jax.tree.leaves_with_path(nnx.state(model, nnx.Param))
        paths = (_unboxed(path_of(keys)) for keys, _ in leaves)
        return {path: known.get(path) for path in paths}
    if isinstance(model, linen.Module):
        layers = _linen_layers(model, args, kwargs)
    else:
        layers = {path_of(keys): layer for keys, layer in jax.tree.leaves_with_path(model)}
    return {_plain(path): spec for path, spec in _of_layers(layers)}


def _of_layers(layers: dict[Path, object]) -> Iterator[tuple[Path, ParameterSpec]]:
    for path, layer in layers.items():
        while isinstance(layer, Symmetrize):
            layer = layer.module
        if isinstance(layer, Layer):
            for keys, spec in jax.tree.leaves_with_path(layer.parameter_specs()):
                yield (*path, *path_of(keys)), spec


def _linen_layers(model: linen.Module, args: tuple, kwargs: dict[str, Any]) -> dict[Path, object]:
    layers: dict[Path, object] = {}

    def record(call: Callable, positional: tuple, named: dict, context: Any) -> Any:
        if context.module.is_initializing():  # and not in a module's own `apply` of another
            layers[context.module.path] = getattr(context.module, "pure", None)
        return call(*positional, **named)

    if isinstance(layer := getattr(model, "pure", None), Layer):
        return {(): layer}
    if not args and not kwargs:
        raise InputError(
            "A Linen module makes its layers when it is called. Give with_matrices the arguments "
            "of a call too, as in with_matrices(optimizer, model, x)."
        )
    with linen.intercept_methods(record):
        jax.eval_shape(lambda: model.init(jax.random.key(0), *args, **kwargs))
    return layers


def _plain(path: tuple) -> Path:
    """Alike for all fronts: Linen spells a list's entry "layers_0"."""
    return tuple(part for key in path for part in str(key).split("_"))


def _matched(specs: Specs, params: Params) -> list[ParameterSpec | None]:
    """For each leaf. A flat list, as `fit` holds a module's parameters, goes by their order."""
    entries = jax.tree.leaves_with_path(params)
    matched = [_at(specs, path_of(keys)) for keys, _ in entries]
    if not any(matched) and isinstance(params, list) and len(params) == len(specs):
        matched = list(specs.values())
    pairs = [(spec, leaf) for spec, (_, leaf) in zip(matched, entries, strict=True) if spec]
    if not pairs or any(spec.shape != leaf.shape[-len(spec.shape) :] for spec, leaf in pairs):
        raise InputError(
            f"The parameters, of shapes {described(params)!s:.300}, are not those of the model "
            "that with_matrices was given. Give it the model that they belong to."
        )
    return matched


def _unboxed(path: Path) -> Path:
    """A box calls its leaf "value"."""
    return path[:-1] if path[-1:] == ("value",) else path


def _at(specs: Specs, path: Path) -> ParameterSpec | None:
    """A leaf may lie under Linen's "params"."""
    if (inner := _unboxed(path)) in specs:
        return specs[inner]
    inner = _plain(inner)
    return specs.get(inner) or (specs.get(inner[1:]) if inner[:1] == ("params",) else None)
