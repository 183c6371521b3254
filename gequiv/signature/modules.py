"""What can be read off an NNX module without calling it."""

import dataclasses
import hashlib
import math
import numbers
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.jax_tools.keys import is_key
from gequiv.ops.activations import Activation, resolve
from gequiv.ops.linear.masks import Mask
from gequiv.pure.network import Network
from gequiv.pure.symmetrize import Averaging
from gequiv.pure.transformer import Transformer
from gequiv.store.files import Json

_NUMERICS = {"dtype", "param_dtype", "precision", "preferred_element_type"}
_MODES = {"deterministic", "use_running_average", "train", "training", "is_training"}
_DROPOUT = {"rate", "dropout_rate", "broadcast_dims", "broadcast_dropout", "rng_collection"}
_TRAINING = _MODES | _DROPOUT | {"momentum", "use_fast_variance"}
_FREE = {"implementation", "chunk_size", "decode", "name", "axis_name", "unroll"}

_GRID = np.sinh(np.linspace(-4.1, 4.3, 24, dtype=np.float32))[None]
"""Where an activation is sampled: closely about 0, and out to 30 on both sides."""


def require_module(model: object, caller: str) -> None:
    if not isinstance(model, nnx.Module):
        raise InputError(
            f"{caller} takes a Flax NNX module, not {type(model).__name__}. Build the model from "
            "gequiv.nn, or use your own framework's tools."
        )


def set_eval(model: nnx.Module) -> None:
    try:
        model.eval()
    except TypeError:  # the name may serve the module for something else
        nnx.Module.eval(model)


def shapes(model: nnx.Module) -> str:
    """A hash of those of its parameters and then its other arrays, with keys as their integers."""
    array_shapes = [
        np.shape(jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf)
        for leaf in jax.tree.leaves(nnx.state(model, nnx.Param, ...))
    ]
    return hashlib.sha256(str(array_shapes).encode()).hexdigest()[:16]


def representations(model: nnx.Module) -> dict[str, str]:
    """The fingerprint of each representation and mask in the model, by its path."""
    fingerprints = {}
    for path, module in nnx.iter_modules(model):
        for name in ("rep", "rep_in", "rep_out"):
            if isinstance(rep := getattr(module, name, None), Rep):
                fingerprints[_dotted(*path, name)] = rep.fingerprint
        if isinstance(layer := getattr(module, "pure", None), Averaging):
            for name, tree in zip(("rep_in", "rep_out"), layer.trees, strict=True):
                for keys, rep in tree.by_path.items():
                    fingerprints[_dotted(*path, name, *keys)] = rep.fingerprint
        if isinstance(space := getattr(layer, "space", None), Rep):
            fingerprints[_dotted(*path, "space")] = space.fingerprint
        if isinstance(layer, Transformer):
            for name in ("head", "mlp_hidden"):
                fingerprints[_dotted(*path, name)] = getattr(layer, name).fingerprint
        if isinstance(mask := getattr(layer, "mask", None), Mask):
            fingerprints[_dotted(*path, "mask")] = mask.fingerprint
    return fingerprints


def settings(model: nnx.Module) -> tuple[Json, Json]:
    """By path: those that shape its function, and those that a trained model may choose anew.

    A function is a dict with its `name`. The activation of one of gequiv's networks, which is known
    to take any numbers, has its `values` too. No other function is ever called.
    """
    set_eval(evaluating := nnx.clone(model))
    in_evaluation = {key: value for key, _, value in _attributes(evaluating)}
    function: Json = {}
    training: Json = {}
    for key, owner, value in _attributes(model):
        name = key.rpartition(".")[2]
        if name in _NUMERICS:
            training[key] = getattr(value, "__name__", str(value))
        elif isinstance(owner, Network) and name == "activation":
            function[key] = _sampled(value)  # type: ignore[arg-type]
        elif _is_plain(value) and (value is not None or not _is_flaxs(type(owner))):
            is_mode = repr(in_evaluation.get(key)) != repr(value)
            (training if is_mode or name in _TRAINING else function)[key] = _as_json(value)
        elif callable(value) and not isinstance(value, nnx.Module | nnx.Variable):
            function |= _named(key, value)
    return function, training


def _attributes(model: nnx.Module) -> Iterator[tuple[str, object, object]]:
    """(path, owner, value), with a pure layer's arguments at the path of its front."""
    for path, module in nnx.iter_modules(model):
        attributes: list[tuple[object, str]] = [(module, name) for name in vars(module)]
        if dataclasses.is_dataclass(layer := vars(module).get("pure")):
            attributes += [(layer, field.name) for field in dataclasses.fields(layer)]
        for owner, name in attributes:
            is_initializer = name.endswith(("init", "initializer", "init_fn"))
            if not (name.startswith("_") or name in _FREE or is_initializer):
                # A list of a user's may be a log, which grows.
                sequences = (list, tuple) if _is_flaxs(type(owner)) else (tuple,)
                yield _dotted(*path, name), owner, _spelled(getattr(owner, name), sequences)


def _spelled(value: object, sequences: tuple[type, ...]) -> object:
    """Alike for `(2, 2)`, `[2, 2]` and a tuple of NumPy's integers."""
    if type(value) in sequences:
        return tuple(_spelled(entry, sequences) for entry in value)  # type: ignore[attr-defined]
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def _dotted(*path: object) -> str:
    return ".".join(map(str, path))


def _is_flaxs(value: object) -> bool:
    """Flax's defaults and helpers may change with its version, though the model does not."""
    return str(getattr(value, "__module__", "")).startswith("flax.")


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, numbers.Real | str | None)


def _as_json(value: object) -> object:
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return value if isinstance(value, bool | int) else float(value)
    return None if value is None else str(value)


def _name(function: Callable) -> str:
    return str(getattr(function, "__name__", "a function"))


def _named(key: str, function: Callable) -> Json:
    entries: Json = {} if _is_flaxs(function) else {key: {"name": _name(function)}}
    if isinstance(function, partial):
        entries |= _named(f"{key}.func", function.func)
        for name, value in function.keywords.items():
            if _is_plain(value):
                entries[f"{key}.{name}"] = _as_json(value)
    return entries


def _sampled(activation: Activation) -> Json:
    name = activation if isinstance(activation, str) else _name(activation)
    try:
        values = np.asarray(resolve(activation)(jnp.asarray(_GRID))).reshape(_GRID.size)
    except (TypeError, ValueError):  # it wants the layer's own shape or dtype
        return {"name": name}
    return {"name": name, "values": np.nan_to_num(values.real.astype(float)).tolist()}
