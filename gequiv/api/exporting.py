"""`export`: from a run directory, or a model, to a file that needs no gequiv."""

import os
from collections.abc import Callable
from pathlib import Path

from gequiv.api.data_files import trained_on
from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree
from gequiv.models.finished.exporting import write_function, write_matrices
from gequiv.models.finished.loading import FinishedRun, read_run
from gequiv.models.kinds import KindTable, Models
from gequiv.store.files import PathLike, local_path, location
from gequiv.store.outputs import output_path


def export(
    directory: PathLike | Callable[..., PyTree],
    out: PathLike,
    run: str | None = None,
    *,
    dtype: str | None = None,
    models: Models | None = None,
    example: PyTree = None,
) -> None:
    """Write a finished run, or a model, in a form that runs without gequiv.

    Use it to deploy a model. The exported run takes raw inputs and gives raw outputs, as `load`
    does on arrays: a text column is one input for each category, token ids are floats, and a
    classifier gives logits. The suffix of `out` chooses the form:

    - ".npz" holds plain matrices `W0`, `b0`, `W1` and so on, with the scaling folded in. It needs
      one of gequiv's own networks, and takes flattened rows. The nets of the kind "auto" stand
      side by side in block-diagonal matrices, so the other forms take fewer operations for those.
    - ".jax" holds a serialised `jax.export` function of (rows, inputs), or of (rows, atoms, 3) for
      a molecule. It has two derivatives, in reverse mode. The file expires: JAX promises to load it
      only in versions up to six months newer than the one that wrote it, or three weeks older. Keep
      the run directory, and export again when you upgrade JAX.
    - ".onnx" holds the same function as an ONNX model, without derivatives. It is checked with
      onnxruntime before it is written, and needs the extra `onnx`. For a run, its metadata list
      the "inputs" and the "outputs" in JSON. onnxruntime runs no convolution in float64.

    Args:
        directory: A run directory. For ONNX it may also be an NNX module, which is taken as it is
            after `eval()`, or any JAX function that treats its rows independently.
        out: The file to write, which ends in ".npz", ".jax" or ".onnx". An existing one is
            replaced, unless it holds data.
        run: The id of the run to export. The default is the best run, as in `load`.
        dtype: "float32" or "float64". By default matrices are float64. A run's function is float32
            unless that would cost accuracy, as it does for a molecule trained in float64. A module
            or a function of your own is float32.
        models: A dict of your own kinds of model, as in `load`.
        example: For a module or a function without a `rep_in`, a few rows of its input, as an array
            of shape (rows, ...) or a tree of them. A dict's keys become the names of the ONNX
            inputs.

    Raises:
        InputError: If the model cannot be written in that form, as when it uses an operation that
            has no translation to ONNX. Also if `out` is one of the run's data files, or an NPZ file
            with other arrays than an export's.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> gq.export("runs", "model.npz")
        >>> saved = dict(np.load("model.npz"))
        >>> hidden = np.maximum(x @ saved["W0"] + saved["b0"], 0)
        >>> np.allclose(hidden @ saved["W1"] + saved["b1"], gq.load("runs")(x), atol=1e-5)
        True
    """
    path = local_path(out)
    if path.is_dir() or path.suffix not in _EXPORTS:
        raise InputError(f"Cannot export to {path}. Give a file that ends in .npz, .jax or .onnx.")
    if dtype not in (None, "float32", "float64"):
        raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    if isinstance(directory, str | os.PathLike):
        if example is not None:
            raise InputError("A run knows its own inputs, so leave out example=.")
        path = output_path(path, recorded=trained_on(directory))
        _EXPORTS[path.suffix](read_run(location(directory), run, KindTable(models)), path, dtype)
        return
    from flax import linen  # which a run directory does without

    if path.suffix != ".onnx" or not callable(directory) or isinstance(directory, linen.Module):
        raise InputError(
            "export takes a run directory or, for an .onnx file, an NNX module or a function of "
            "the inputs. For a Linen or pure model, give lambda x: model.apply(variables, x). For "
            "other forms of a model, use gequiv.to_dense or jax.export."
        )
    if run is not None or models is not None:
        raise InputError(
            "run and models are for a run directory. Give a model's inputs by name, as example=."
        )
    from gequiv.interop.onnx.writing import write_model  # it needs an extra

    write_model(directory, output_path(path), example, dtype)


def _write_onnx(run: FinishedRun, path: Path, dtype: str | None) -> None:
    from gequiv.interop.onnx.writing import write_run  # it needs an extra

    write_run(run, path, dtype)


_EXPORTS = {".npz": write_matrices, ".jax": write_function, ".onnx": _write_onnx}
