"""Save and restore an NNX model's state, together with the symmetry that it was made for."""

from dataclasses import replace
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv import hosts
from gequiv.errors import InputError
from gequiv.jax_tools.keys import is_key, keyed, plain
from gequiv.jax_tools.types import PyTree
from gequiv.signature.modules import require_module
from gequiv.signature.signature import Signature
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.arrays import filled, named
from gequiv.store.files import PathLike, local_path, writing
from gequiv.store.run_directory.paths import MANIFEST
from gequiv.train.fitting.modes import is_switched, switch_to_eval
from gequiv.train.fitting.restoring import fitted_state

Model = TypeVar("Model", bound=nnx.Module)

MARKER = "gequiv-model"


def save_model(model: nnx.Module, path: PathLike) -> None:
    """Write all of an NNX module's state to a directory, with Orbax.

    Use it to keep a model that you built yourself, and `restore_model` to read it back. It also
    records the model's representations and settings, so that the weights are not restored into
    another model by mistake. With several hosts, all must call it.

    Args:
        model: Any NNX module. Its parameters, batch statistics and random streams are all saved.
        path: The directory. An earlier model there is replaced once the new one is complete, and
            files that were added beside it are kept. Any other directory must be new or empty.

    Raises:
        InputError: If `path` holds something other than a saved model.
        StorageError: If the model cannot be written. An earlier one stays intact.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> rep = gq.groups.symmetric(3).natural()
        >>> net = gq.nn.GroupAveragedMLP(rep, 32, rngs=nnx.Rngs(0))
        >>> gq.save_model(net, "saved")
        >>> copy = gq.restore_model(gq.nn.GroupAveragedMLP(rep, 32, rngs=nnx.Rngs(1)), "saved")
        >>> np.array_equal(copy.a[...], net.a[...])
        True
    """
    require_module(model, "save_model")
    directory = local_path(path)
    occupied = directory.is_file() or (directory.is_dir() and any(directory.iterdir()))
    if occupied and not (directory / MARKER).exists():
        raise InputError(f"{directory} exists and is not a saved model. Choose another path.")
    state = jax.tree.map(plain, nnx.to_pure_dict(nnx.state(model)))
    arrays = named(hosts.fetch(state), "model")
    note = {"signature": Signature.of(model).to_json(), "fitted": is_switched(model)}
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / MARKER).touch()
    Checkpoints(directory).save(arrays, note)
    hosts.barrier()


def restore_model(model: Model, path: PathLike) -> Model:
    """Load what `save_model` wrote, or a checkpoint of `fit`, into a model, in place.

    Build the model as it was built before, and then call this to fill in its state. The model is
    never called, so what your own code does inside `__call__` is not checked. To open a run
    directory that `run_sweep` wrote, use `load` instead.

    Args:
        model: An NNX module with the saved one's structure. It keeps its own dtypes, shardings and
            implementations, and may be abstract, as `nnx.eval_shape` makes it.
        path: The directory that `save_model` wrote, or the `checkpoint_dir` of a `fit`. A fit need
            not have finished: the model gets the weights that it would return at that point.

    Returns:
        The same object as `model`, which now holds the saved state. It keeps its own modes, unless
        the state is a fit's, or was saved in the `eval()` mode that `fit` returned it in. Then this
        one is in `eval()` mode too.

    Raises:
        InputError: If `path` holds no intact model, or the saved arrays do not fit this one.
            Weights saved for other representations, activations or other plain settings are
            refused, even if their shapes fit.

    Example:
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> def build(rep):
        ...     return gq.nn.GroupAveragedMLP(rep, 32, rngs=nnx.Rngs(0))
        >>> rep = gq.groups.symmetric(3).natural()
        >>> gq.save_model(build(rep), "saved")
        >>> net = gq.restore_model(nnx.eval_shape(lambda: build(rep)), "saved")
        >>> gq.restore_model(build(gq.groups.cyclic(3).natural()), "saved")
        Traceback (most recent call last):
        gequiv.errors.InputError: The weights in ... were saved for other representations: ...
    """
    require_module(model, "restore_model")
    directory = local_path(path)
    is_fit = not (directory / MARKER).exists()
    if is_fit and not (directory / "fit").is_dir():
        advice = "gequiv.load opens it" if (directory / MANIFEST).exists() else "Check it"
        raise InputError(f"{directory} holds no model saved by save_model or by fit. {advice}.")
    if (saved := Checkpoints(directory / "fit" if is_fit else directory).latest()) is None:
        raise InputError(f"The model in {directory} is damaged. Restore it from a backup.")
    arrays, note = saved
    # A fit's probes and traces need its rows and its functions.
    signature = replace(Signature(**note["signature"]), probes={}, traces={})
    changes = signature.changes(Signature.of(model))
    if "symmetry" in changes:
        raise InputError(
            f"The weights in {directory} were saved for other representations: "
            f"{changes['symmetry']}. Build the model from the same generators, in the same order, "
            "and with the same masks."
        )
    if is_fit:
        arrays = named(fitted_state(model, arrays, note, directory), "model")
    state = nnx.state(model)
    current = nnx.to_pure_dict(state)
    raw = jax.tree.map(_as_stored, current)
    if extra := sorted(arrays.keys() - named(raw, "model").keys()):
        raise InputError(f"The saved {extra[0]} has no place in this model. Build it as before.")
    values = filled(raw, arrays, "model")
    for name, like in named(raw, "model").items():
        if like.size and _is_cut(arrays[name], like.dtype):
            raise InputError(
                f"The saved {name} is {arrays[name].dtype}, with values that {like.dtype} cannot "
                "hold. Build the model with the dtype that it had."
            )
    if "model" in changes:
        raise InputError(
            f"The weights in {directory} were saved from another model: {changes['model']}. Build "
            "it as it was, or begin the name of a label or counter with _. To use the weights in "
            "another model, restore them first, and then call "
            "nnx.update(other, nnx.state(restored))."
        )
    nnx.replace_by_pure_dict(state, jax.tree.map(_like, values, current))
    nnx.update(model, state)
    if is_fit or note.get("fitted"):
        switch_to_eval(model)
    return model


def _as_stored(leaf: PyTree) -> PyTree:
    """With the shape and dtype that a checkpoint holds it in. It may be abstract."""
    if is_key(leaf):
        return jax.eval_shape(jax.random.key_data, leaf)
    return leaf if hasattr(leaf, "shape") else np.asarray(leaf)


def _is_cut(array: np.ndarray, dtype: np.dtype) -> bool:
    """Whether a cast would do more than round: drop imaginary parts or fractions, or wrap."""
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.iscomplexobj(array) and dtype.kind != "c" and bool(array.imag.any())
    return not np.array_equal(array.astype(dtype), array)


def _like(array: np.ndarray, like: PyTree) -> jax.Array:
    if is_key(like):
        return keyed(jnp.asarray(array), like)
    value = array.astype(jnp.result_type(like))
    is_placed = isinstance(like, jax.Array) and like.committed
    return jax.device_put(value, like.sharding if is_placed else None)
