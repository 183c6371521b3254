"""A trained run in forms that need no gequiv."""

import io
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gequiv.datasets.columns.layout import flattened
from gequiv.datasets.molecules.pairs import PairEncoding
from gequiv.errors import InputError
from gequiv.models.architectures.base import Architecture
from gequiv.models.architectures.weighted_sum import SumArchitecture
from gequiv.models.finished.loading import FinishedRun
from gequiv.models.finished.predictor import Predictor
from gequiv.models.finished.stacks import stack_of, summed
from gequiv.ops.distances import atom_pairs
from gequiv.ops.numerics import weighted_sum
from gequiv.store.checkpoints.state import Weights
from gequiv.store.files import reading, replace_file

PLATFORMS = ("cpu", "cuda", "tpu")
FLOAT32_TOLERANCE = 5e-6


def write_matrices(run: FinishedRun, path: Path, dtype: str | None) -> None:
    if not (run.members or _has_matrices(run.architecture)):
        raise InputError(
            f"The model {run.run.kind!r} is no stack of plain matrices. Export it to a .jax or "
            ".onnx file."
        )
    if _holds_other_arrays(path):
        raise InputError(
            f"Writing {path} would overwrite arrays that are no export. Choose another file, or "
            "delete that one."
        )
    buffer = io.BytesIO()
    np.savez(buffer, **_matrices(run, dtype or "float64"), **_features(run))
    replace_file(path, buffer.getvalue())


def _holds_other_arrays(path: Path) -> bool:
    """Data come in NPZ files too, and a run that was given arrays does not know from which."""
    no_archive = suppress(FileNotFoundError, NotADirectoryError, zipfile.BadZipFile)
    with reading(path), no_archive, zipfile.ZipFile(path) as archive:
        return not {"format_version.npy", "W0.npy"} <= {*archive.namelist()}
    return False


def _has_matrices(architecture: Architecture) -> bool:
    """Whether it is one of gequiv's networks, with an activation that has a name."""
    net = architecture.model.network
    return isinstance(getattr(getattr(net, "plain", net), "activation", None), str)


def _is_structured(architecture: Architecture) -> bool:
    """Whether its matrices would dwarf what its implementations for sets and lattices hold."""
    return not {"pooling", "lattice"}.isdisjoint(architecture.implementation_for(1).split(", "))


def _matrices(run: FinishedRun, dtype: str) -> dict[str, Any]:
    """The scaling commutes with the group, so raw inputs and outputs can be moved as well."""
    architecture, weights, scaling = run.architecture, run.weights, run.scaling
    if isinstance(architecture, SumArchitecture):
        stacks = list(map(stack_of, architecture.members, weights.params))
        layers, activation, arrays = summed(stacks, *weights.state)
    else:
        layers, activation, arrays = stack_of(architecture, weights.params)
    layers[0][0] /= scaling.x_scale[:, None]
    layers[0][1] -= scaling.x_shift @ layers[0][0]
    layers[-1] = [
        layers[-1][0] * scaling.y_scale,
        layers[-1][1] * scaling.y_scale + scaling.y_shift,
    ]
    for number, (matrix, bias) in enumerate(layers):
        arrays |= {f"W{number}": matrix, f"b{number}": bias}
    return {name: array.astype(dtype) for name, array in arrays.items()} | {
        "format_version": 1,
        "layers": len(layers),
        "activation": activation,
        "inputs": run.schema.features,
        "outputs": run.schema.classes or run.schema.targets,
    }


def _features(run: FinishedRun) -> dict[str, Any]:
    """For a molecule: how the matrices' inputs follow from the positions."""
    if not (elements := run.schema.elements):
        return {}
    return {
        "features": "exp(-norm(positions[i] - positions[j]) / range) for i, j in pairs",
        "elements": elements,
        "pairs": atom_pairs(len(elements)).T,
        "range": run.run.range,
    }


def _typical_rows(run: FinishedRun) -> np.ndarray:
    normal = np.random.RandomState(0).normal(size=(256, run.symmetry.rep_in.dim))
    layout = run.schema.layout
    rows = normal > 0 if layout.has_ids else normal  # any embedding has the ids 0 and 1
    return layout.inputs(rows * run.scaling.x_scale + run.scaling.x_shift)


def _enough_precision(run: FinishedRun) -> str:
    """float32, unless offsets or large weights would make it miss `predict` on typical rows.

    A molecule keeps the dtype of its run, since a surface is fitted past float32's accuracy.
    """
    if run.schema.elements and run.run.dtype == "float64":
        return "float64"
    predictor = Predictor.of(run.at_highest_precision())
    x = _typical_rows(run)
    wanted = predictor(x)
    with jax.enable_x64(False), np.errstate(over="ignore"):
        gap = np.abs(np.asarray(jax.jit(predictor)(x.astype(np.float32))) - wanted).max(axis=0)
    size = np.abs(wanted - run.schema.layout.targets(run.scaling.y_shift)).max(axis=0)
    if (gap <= FLOAT32_TOLERANCE * size).all():
        return "float32"
    warnings.warn(
        "float32 would cost this model accuracy, so the function is in float64. Call it so (in "
        "JAX, with jax_enable_x64 on), or export with the dtype float32.",
        stacklevel=5,
    )
    return "float64"


def raw_function(
    run: FinishedRun, dtype: str | None
) -> tuple[Callable[[jax.Array], jax.Array], np.ndarray]:
    """The run as a function of any number of raw rows, and some typical ones in its dtype."""
    dtype = dtype or _enough_precision(run)
    x_shift, x_scale, y_shift, y_scale = (part.astype(dtype)[None] for part in run.trained.scaling)
    scaled = _scaled_function(run.architecture, run.weights, dtype)
    layout = run.schema.layout

    def forward(x: jax.Array) -> jax.Array:
        inputs = PairEncoding(run.run.range).features(x) if run.run.range else x
        out = scaled((flattened(inputs, layout.input_shape) - x_shift) / x_scale)
        return layout.targets(out * y_scale + y_shift)

    if atoms := len(run.schema.elements):
        return forward, np.random.RandomState(0).normal(size=(16, atoms, 3)).astype(dtype)
    return forward, _typical_rows(run).astype(dtype)


def write_function(run: FinishedRun, path: Path, dtype: str | None) -> None:
    forward, example = raw_function(run, dtype)
    with jax.enable_x64(example.dtype == np.float64):
        shape = *jax.export.symbolic_shape("rows"), *example.shape[1:]
        exporter = jax.export.export(jax.jit(forward), platforms=PLATFORMS)
        exported = exporter(jax.ShapeDtypeStruct(shape, example.dtype))
        try:
            content = exported.serialize(vjp_order=2)
        except (NotImplementedError, TypeError, ValueError) as error:  # a user's `custom_vjp`
            content = exported.serialize(vjp_order=1)
            note = f"The model has no second derivative, so nor has its export ({error!s:.200})."
            warnings.warn(note, stacklevel=3)
    replace_file(path, bytes(content))


def _scaled_function(
    architecture: Architecture, weights: Weights, dtype: str
) -> Callable[[jax.Array], jax.Array]:
    """Tiles need a known number of rows, so a net goes as matrices, and a module row by row."""
    if isinstance(architecture, SumArchitecture):
        pairs = zip(architecture.members, weights.params, strict=True)
        members = [_scaled_function(member, Weights(params), dtype) for member, params in pairs]
        return lambda x: weighted_sum([member(x) for member in members], *weights.state)
    if _has_matrices(architecture) and not _is_structured(architecture):
        return partial(stack_of(architecture, weights.params).apply, dtype=dtype)
    return jax.vmap(lambda x: architecture.apply_in_dtype(weights, x[None])[0])
