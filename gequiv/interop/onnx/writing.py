"""Trace a function, build its ONNX model, and check that with onnxruntime before it is written."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from gequiv.equivariance.gaps import MASKED
from gequiv.errors import InputError, LimitError, import_extra
from gequiv.groups import Rep
from gequiv.interop.onnx.graph import Graph, RowTensor, onnx, tensor_type
from gequiv.interop.onnx.translation import translated
from gequiv.jax_tools.rep_trees import called
from gequiv.jax_tools.trees import described, path_of
from gequiv.jax_tools.types import PyTree
from gequiv.models.finished.exporting import raw_function
from gequiv.models.finished.loading import FinishedRun
from gequiv.store.files import replace_file
from gequiv.version import __version__

runtime = import_extra("onnxruntime", "onnx", "Exporting to ONNX")

OPSET, IR_VERSION = 17, 8
"""Old enough for the runtimes that robots ship with."""
MAX_BYTES = 2**31 - 2**24
CHECKED_ROWS = 16
TOLERANCE = 1e-3
"""Of the outputs' size. It tells another function from rounding."""


def write_run(run: FinishedRun, path: Path, dtype: str | None) -> None:
    function, example = raw_function(run.at_highest_precision(), dtype)
    schema = run.schema
    names = {
        "inputs": schema.elements or schema.features,
        "outputs": schema.classes or schema.targets,
    }
    notes = {side: json.dumps(list(columns)) for side, columns in names.items()}
    with jax.enable_x64(example.dtype == np.float64):
        _write(function, example, path, notes)


def write_model(model: Callable, path: Path, example: PyTree, dtype: str | None) -> None:
    """`example` has some rows of inputs. Without it, the model's `rep_in` says what they are."""
    if example is None:
        example = _random_rows(model)
    is_wide = dtype == "float64"

    def ready(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        if array.ndim < 2 or not len(array) or array.dtype.kind not in "biuf":
            raise InputError(
                f"The example has shapes {described(example)}. Give real arrays with at least one "
                "row, as (rows, features)."
            )
        if array.dtype.kind == "f":
            return array.astype(dtype or "float32")
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))

    def function(x: PyTree) -> PyTree:
        if not isinstance(model, nnx.Module):
            return called(model, x)
        clone = nnx.clone(model)  # a copy made within the trace may change its state
        clone.eval()
        return called(clone, x)

    # The check would take an accelerator's rough products for another function.
    with jax.enable_x64(is_wide), jax.default_matmul_precision("highest"):
        _write(function, jax.tree.map(ready, example), path, {})


def _random_rows(model: Any) -> PyTree:
    reps = getattr(model, "rep_in", getattr(model, "rep", None))
    if (
        reps is None
        or hasattr(model, "space")
        or not all(isinstance(rep, Rep) for rep in jax.tree.leaves(reps))
    ):
        raise InputError(
            "export cannot tell what this model takes. Give it a few rows of inputs, as in "
            "export(model, 'model.onnx', example=x)."
        )
    random = np.random.RandomState(0)
    return jax.tree.map(lambda rep: random.normal(size=(CHECKED_ROWS, rep.dim)), reps)


def _write(function: Callable, example: PyTree, path: Path, notes: Mapping[str, str]) -> None:
    example = jax.tree.map(lambda leaf: leaf[:CHECKED_ROWS], example)
    model = _model(function, jax.tree.map(lambda leaf: leaf[:1], example))
    onnx.helper.set_model_props(model, dict(notes))
    _check(content := model.SerializeToString(), function, example)
    replace_file(path, content)


def _named(tree: PyTree, lone: str, taken: Any = ()) -> dict[str, Any]:
    """The leaves, under their keys in a dict and otherwise as `x`, or `x_0`, `x_1` and so on."""
    leaves = {}
    for keys, leaf in jax.tree.leaves_with_path(tree):
        path = path_of(keys)
        name = "_".join(path if path and not path[0].isdecimal() else (lone, *path))
        while name in taken or name in leaves:
            name = f"{lone}_{name}"
        leaves[name] = leaf
    return leaves


def _model(function: Callable, row: PyTree) -> Any:
    program, shapes = jax.make_jaxpr(lambda x: function(x), return_shape=True)(row)
    inputs = _named(row, "x")
    outputs = _named(shapes, "y", inputs)
    if not outputs or any(output.shape[:1] != (1,) for output in outputs.values()):
        raise InputError(
            f"For one row, the model returns shapes {described(shapes)}. Export a function whose "
            "every output has the rows as its first axis."
        )
    graph = Graph(next(iter(inputs)))
    given = [
        graph.reshaped(RowTensor(name, leaf.shape[1:], leaf.dtype), leaf.shape)
        for name, leaf in inputs.items()
    ]
    for name, value in zip(outputs, translated(graph, program, given), strict=True):
        result = graph.reshaped(graph.for_each_row(value), value.shape[1:])
        graph.nodes.append(onnx.helper.make_node("Identity", [result.name], [name]))
    if (size := sum(array.nbytes for array in graph.constants.values())) > MAX_BYTES:
        raise LimitError(
            f"The model's constants take {size / 2**30:.1f} GiB, and an ONNX file holds 2. Export "
            "a narrower model, or a .jax file."
        )
    constants = [
        onnx.numpy_helper.from_array(array, name) for name, array in graph.constants.items()
    ]
    return onnx.helper.make_model(
        onnx.helper.make_graph(
            graph.nodes, "gequiv", _declared(inputs), _declared(outputs), constants
        ),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="gequiv",
        producer_version=__version__,
    )


def _declared(leaves: Mapping[str, Any]) -> list[Any]:
    """A graph's inputs or outputs, with any number of rows."""
    declare = onnx.helper.make_tensor_value_info
    return [
        declare(name, tensor_type(leaf.dtype), ["rows", *leaf.shape[1:]])
        for name, leaf in leaves.items()
    ]


def _check(content: bytes, function: Callable, example: PyTree) -> None:
    """The model sees the example among other rows, which must change nothing."""
    results = _run(content, example)
    outputs = jax.jit(function)(jax.tree.map(_with_other_rows, example))
    for got, output in zip(results, jax.tree.leaves(outputs), strict=True):
        got, wanted = np.asarray(got, float), np.asarray(output, float)[:-CHECKED_ROWS]
        size = np.abs(wanted[np.isfinite(wanted) & (wanted > MASKED)]).max(initial=0)
        tolerances = TOLERANCE, TOLERANCE * size + 1e-6
        if got.shape != wanted.shape or not np.allclose(got, wanted, *tolerances, equal_nan=True):
            raise InputError(
                "The ONNX model, which takes each row alone, gives other outputs than the model "
                "does. Export a function that treats its rows independently, with any batch "
                "statistics fixed. For a model of sequences, give example= as (rows, tokens, "
                "features)."
            )


def _with_other_rows(leaf: np.ndarray) -> np.ndarray:
    others = np.resize(leaf, (CHECKED_ROWS, *leaf.shape[1:]))
    if leaf.dtype.kind == "f":
        others += (1 + np.abs(others)) * np.random.RandomState(0).normal(size=others.shape)
    return np.concatenate([leaf, others])


def _run(content: bytes, example: PyTree) -> list[np.ndarray]:
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return session.run(None, _named(example, "x"))
    except Exception as error:  # onnxruntime's have no common base
        raise InputError(
            f"onnxruntime cannot run this model: {str(error)[:300].rstrip('.')}. "
            "Leave that step out, use jax.export or, if the dtype is float64, try float32."
        ) from None
