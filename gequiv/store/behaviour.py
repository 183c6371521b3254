"""What `save_model` records of the function that a module's weights belong to.

It is not told what the module takes. So it records the settings that it can read, and the traced
form too if the layers' widths lead to inputs that the module takes.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice, product

import jax
import numpy as np
from flax import nnx

from gequiv.ops.activations import ACTIVATIONS, resolve
from gequiv.ops.types import PyTree
from gequiv.store.files import Json
from gequiv.store.outlines import outlined
from gequiv.store.traces import digest, environment, fingerprint

_NUMERICS = {"dtype", "param_dtype", "precision", "preferred_element_type"}
_TRAINING = {"deterministic", "use_running_average", "rate", "dropout_rate", "momentum"}
_FREE = _NUMERICS | _TRAINING | {"implementation", "chunk_size", "decode", "name"}
"""Settings that a restored model may choose for itself."""

_MAX_TRIALS = 64

_GRID = np.sinh(np.linspace(-4.1, 4.3, 24, dtype=np.float32))[None]
"""Where an activation is sampled: closely about 0, and out to 30 on both sides."""


def behaviour(model: nnx.Module) -> Json:
    return {"settings": _settings(model), "conditions": _conditions(model), "form": _form(model)}


def difference(stored: Json, model: nnx.Module) -> str | None:
    """How the model differs from the one whose `behaviour` was stored, if it does."""
    is_comparable = stored["form"] and stored["conditions"] == _conditions(model)
    is_same = stored["form"] == _form(model) if is_comparable else None
    for key, now in _settings(model).items():
        then = stored["settings"].get(key, now)
        if isinstance(then, dict) and isinstance(now, dict):
            if not np.allclose(then["values"], now["values"], rtol=1e-4, atol=1e-5):
                if then["name"] == now["name"]:
                    return f"{key} was another function"
                return f"{key} was {then['name']}, and is now {now['name']}"
        elif then != now and not is_same:  # a label, say, may change freely
            return f"{key} was {then}, and is now {now}"
    return "its call traces to another computation" if is_same is False else None


def _attributes(model: nnx.Module) -> Iterator[tuple[str, str, object]]:
    """(owner's path, name, value), with a pure layer's arguments as its front's own."""
    for path, module in nnx.iter_modules(model):
        found = dict(vars(module))
        if dataclasses.is_dataclass(layer := found.pop("pure", None)):
            found |= {own.name: getattr(layer, own.name) for own in dataclasses.fields(layer)}
        for name, value in found.items():
            if not name.startswith("_"):
                yield "".join(f"{part}." for part in path), name, value


def _settings(model: nnx.Module) -> Json:
    found: Json = {}
    for path, name, value in _attributes(model):
        if _may_be_activation(name, value):
            with suppress(Exception):  # not every function in a list is an activation
                found[path + name] = _sampled(value)  # type: ignore[arg-type]
        elif name not in _FREE and _is_plain(value):
            found[path + name] = str(value) if isinstance(value, tuple | float) else value
    return found


def _may_be_activation(name: str, value: object) -> bool:
    """A user's other functions are never called, since they may do anything."""
    if isinstance(value, str):
        return name.startswith("act") and value in ACTIVATIONS
    is_jaxs = str(getattr(value, "__module__", "")).startswith("jax.")
    is_function = callable(value) and not isinstance(value, nnx.Module | nnx.Variable)
    return is_function and (is_jaxs or name.isdecimal() or name.startswith("act"))


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str)


def _sampled(activation: str | Callable) -> Json:
    """Values outlast an upgrade of JAX, and a change in how the function is written."""
    name = getattr(activation, "__name__", "a function") if callable(activation) else activation
    values = np.asarray(resolve(activation)(jax.numpy.asarray(_GRID))).reshape(_GRID.size)
    return {"name": name, "values": np.nan_to_num(values.real.astype(float)).tolist()}


def _conditions(model: nnx.Module) -> str:
    """All that changes the traced form of one and the same function."""
    numerics = [str(value) for _, name, value in _attributes(model) if name in _NUMERICS]
    dtypes = [str(getattr(leaf, "dtype", "")) for leaf in jax.tree.leaves(nnx.state(model))]
    options = jax.config.jax_enable_x64, str(jax.config.jax_default_matmul_precision)  # type: ignore[attr-defined]
    return digest((environment(), numerics, dtypes, options))


def _form(model: nnx.Module) -> str | None:
    """Its fingerprint at inference, for the first of `_trial_inputs` that it takes."""

    def call(state: nnx.State, *inputs: jax.Array) -> PyTree:
        return nnx.merge(graph, state, copy=True)(*inputs)  # type: ignore[operator]

    with suppress(Exception):  # it may have no call, or an eval() of its own
        (module := outlined(model)).eval()
        graph, state = nnx.split(module)
        for inputs in islice(_trial_inputs(model), _MAX_TRIALS):
            with suppress(Exception):  # a module fails in any way on inputs that are not its own
                return fingerprint(call, state, *inputs)
    return None


def _trial_inputs(model: nnx.Module) -> Iterator[list[jax.ShapeDtypeStruct]]:
    """An array for each required argument: rows as wide as some layer, then images, then tokens."""
    parameters = inspect.signature(model.__call__).parameters.values()  # type: ignore[operator]
    required = (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    count = max(1, sum(required))
    found = {
        getattr(value, "dim", value)
        for _, name, value in _attributes(model)
        if name in ("rep", "rep_in", "in_features")
    } or {size for leaf in jax.tree.leaves(nnx.state(model)) for size in np.shape(leaf)[-2:]}
    widths = sorted(own for own in found if isinstance(own, int))
    joined = [[width - count + 1, *[1] * (count - 1)] for width in widths if width >= count > 1]
    for rows, dtype in (((2,), np.float32), ((2, 8, 8), np.float32), ((2,), np.int32)):
        for chosen in chain(joined, product(widths, repeat=count)):
            yield [jax.ShapeDtypeStruct((*rows, width), dtype) for width in chosen]
