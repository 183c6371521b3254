"""An ONNX graph under construction, whose every tensor has the rows as its first axis."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gequiv.errors import InputError, import_extra

onnx = import_extra("onnx", "onnx", "Exporting to ONNX")

Shape = tuple[int, ...]


class RowTensor(NamedTuple):
    """A value that depends on the inputs. The tensor `name` has one for each row."""

    name: str
    shape: Shape
    """That of one row's."""
    dtype: np.dtype


Value = RowTensor | np.ndarray
"""Or a constant, which is the same for all rows."""


def tensor_type(dtype: DTypeLike) -> int:
    if np.dtype(dtype).kind not in "biuf":
        raise InputError(
            f"ONNX runtimes cannot compute in {np.dtype(dtype).name}. Export a model that works in "
            "float32 or float64."
        )
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        self._first_input = first_input

    def node(self, operator: str, *inputs: str | Value, **attributes: Any) -> str:
        """Add an operator with one result, and give that result's name."""
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(
            onnx.helper.make_node(operator, [*map(self._name, inputs)], [name], name, **attributes)
        )
        return name

    def _name(self, value: str | Value) -> str:
        if isinstance(value, np.ndarray):
            tensor_type(value.dtype)
            content = f"{value.dtype} {value.shape}".encode() + value.tobytes()
            name = f"constant_{hashlib.sha256(content).hexdigest()[:16]}"  # equal ones are shared
            self.constants[name] = value
            return name
        return value if isinstance(value, str) else value.name

    def reshaped(self, value: Value, shape: Sequence[int]) -> Any:
        """The same kind of value, with another shape for each row."""
        if isinstance(value, np.ndarray):
            return value.reshape(shape)
        if value.shape == tuple(shape):
            return value
        name = self.node("Reshape", value, integers([-1, *shape]))
        return RowTensor(name, tuple(shape), value.dtype)

    def transposed(self, value: Value, order: Sequence[int]) -> Any:
        if isinstance(value, np.ndarray):
            return value.transpose(order)
        shape = tuple(value.shape[axis] for axis in order)
        long = [axis for axis in order if value.shape[axis] > 1]
        if long == sorted(long):
            return self.reshaped(value, shape)
        name = self.node("Transpose", value, perm=[0, *(int(axis) + 1 for axis in order)])
        return RowTensor(name, shape, value.dtype)

    def aligned(self, value: Value, rank: int) -> Value:
        """With as many axes as an operand of that rank, so that it broadcasts against it."""
        if isinstance(value, np.ndarray):
            repeated = (slice(1 if stride == 0 else None) for stride in value.strides)
            return np.array(value[*repeated])
        return self.reshaped(value, (1,) * (rank - len(value.shape)) + value.shape)

    def cast(self, value: RowTensor, dtype: DTypeLike) -> RowTensor:
        if value.dtype == dtype:
            return value
        name = self.node("Cast", value, to=tensor_type(dtype))
        return RowTensor(name, value.shape, np.dtype(dtype))

    def for_each_row(self, value: Value) -> RowTensor:
        if isinstance(value, RowTensor):
            return value
        rows = self.node("Shape", self._first_input, end=1)
        shape = self.node("Concat", rows, integers(value.shape), axis=0) if value.ndim else rows
        name = self.node("Expand", self.aligned(value, value.ndim), shape)
        return RowTensor(name, value.shape, value.dtype)


def integers(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, np.int64)
