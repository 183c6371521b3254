"""A trained run in forms that need no gequiv."""

import io
import warnings
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from gequiv.data.scaling import Scaling
from gequiv.errors import InputError
from gequiv.ops.activations import resolve
from gequiv.ops.numerics import Numerics
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.sweep.predictor import Predictor
from gequiv.train.storage import FORMAT_VERSION, replace_file

PLATFORMS = ("cpu", "cuda", "tpu")
FLOAT32_TOLERANCE = 5e-6


def write_export(predictor: Predictor, path: Path, dtype: str | None) -> None:
    if path.is_dir() or path.suffix not in (".npz", ".jax"):
        raise InputError(f"Cannot export to {path}. Give a file that ends in .npz or .jax.")
    if dtype not in (None, "float32", "float64"):
        raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    if path.suffix == ".jax":
        replace_file(path, _serialised(predictor, dtype or _enough_precision(predictor)))
        return
    buffer = io.BytesIO()
    np.savez(buffer, **_matrices(predictor, dtype or "float64"))
    replace_file(path, buffer.getvalue())


def _matrices(predictor: Predictor, dtype: str) -> dict:
    net, scaling = predictor._net, predictor.scaling
    arrays = {}
    if isinstance(net, DeepAveraged):
        # The scaling commutes with the group, so raw inputs and outputs can be moved as well.
        arrays = {
            "moves_in": net.rep_in.matrices(),
            "moves_out": np.linalg.inv(net.rep_out.matrices()),
        }
        net = net.plain
    with jax.enable_x64():
        params = jax.tree.map(lambda leaf: leaf.astype(np.float64), predictor._params)
        layers = [list(map(np.array, layer)) for layer in net.to_dense(params)]
    layers[0][0] /= scaling.x_scale[:, None]
    layers[0][1] -= scaling.x_shift @ layers[0][0]
    layers[-1] = [
        layers[-1][0] * scaling.y_scale,
        layers[-1][1] * scaling.y_scale + scaling.y_shift,
    ]
    for number, (matrix, bias) in enumerate(layers):
        arrays |= {f"W{number}": matrix, f"b{number}": bias}
    return {name: array.astype(dtype) for name, array in arrays.items()} | {
        "format_version": FORMAT_VERSION,
        "layers": len(layers),
        "activation": net.activation,
        "inputs": predictor.features,
        "outputs": predictor.classes or predictor._schema.targets,
    }


def _enough_precision(predictor: Predictor) -> str:
    """float32, unless offsets or large weights would make it miss `predict` on typical rows."""
    scaling = predictor.scaling
    normal = np.random.RandomState(0).normal(size=(256, predictor.rep_in.dim))
    x = normal * scaling.x_scale + scaling.x_shift
    wanted = predictor(x)
    with jax.enable_x64(False), np.errstate(over="ignore"):
        gap = np.abs(np.asarray(jax.jit(predictor)(x.astype(np.float32))) - wanted).max(axis=0)
    size = np.abs(wanted - scaling.y_shift).max(axis=0)
    if (gap <= FLOAT32_TOLERANCE * size).all():
        return "float32"
    warnings.warn(
        "float32 would cost this model accuracy, so the function is in float64. Call it with "
        "jax_enable_x64 on, or export with the dtype float32.",
        stacklevel=4,
    )
    return "float64"


def _serialised(predictor: Predictor, dtype: str) -> bytes:
    # Tiles need a known number of rows, so the export holds plain matrices too.
    arrays = _matrices(replace(predictor, scaling=_identity(predictor)), dtype)
    scaling, sigma = predictor.scaling, resolve(arrays["activation"])
    numerics = Numerics(dtype, "highest")

    def forward(x: jax.Array) -> jax.Array:
        x = (x - scaling.x_shift.astype(dtype)) / scaling.x_scale.astype(dtype)
        if "moves_in" in arrays:
            x = numerics.einsum("gij,nj->gni", arrays["moves_in"], x)
        for n in range(arrays["layers"]):
            x = numerics.matmul(sigma(x) if n else x, arrays[f"W{n}"]) + arrays[f"b{n}"]
        if "moves_out" in arrays:
            x = numerics.einsum("gij,gnj->ni", arrays["moves_out"], x) / len(arrays["moves_out"])
        return x * scaling.y_scale.astype(dtype) + scaling.y_shift.astype(dtype)

    with jax.enable_x64(dtype == "float64"):
        shape = jax.export.symbolic_shape(f"rows, {predictor.rep_in.dim}")
        exported = jax.export.export(jax.jit(forward), platforms=PLATFORMS)
        return bytes(exported(jax.ShapeDtypeStruct(shape, dtype)).serialize(vjp_order=1))


def _identity(predictor: Predictor) -> Scaling:
    x, y = np.zeros(predictor.rep_in.dim), np.zeros(predictor.rep_out.dim)
    return Scaling(x, x + 1, y, y + 1)
