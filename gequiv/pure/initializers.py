"""A user's initialisers, and the boxes in which Flax's partitioned ones return their arrays."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.jax_tools.types import DType
from gequiv.pure.matrices import Matrices

Boxed: TypeAlias = Any
"""An array, bare or in NNX's `VariableMetadata` or Linen's `Partitioned`."""

Initializer = Callable[[jax.Array, tuple[int, ...], Any], Boxed]
Initializers = Initializer | Sequence[Initializer | None] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """A layer's initialisers, for comparing it with another.

    Two calls of `normal(0.01)` give equal recipes, so such layers share their compiled programs.
    """

    initializers: tuple[Initializers, Initializers] = (None, None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and _same(self.initializers, other.initializers)

    def __hash__(self) -> int:
        return 0  # an initialiser need not be hashable


def _same(given: Any, other: Any) -> bool:
    """JAX's and Flax's functions compare by value. A user's may read what changes, so do not."""
    if given is other or type(given) is not type(other):
        return given is other
    if isinstance(given, tuple | list):
        return len(given) == len(other) and all(map(_same, given, other))
    if isinstance(given, dict):
        return _same(list(given.items()), list(other.items()))
    if isinstance(given, FunctionType):
        is_library = given.__globals__.get("__name__", "").startswith(("jax.", "flax."))
        return is_library and given.__code__ is other.__code__ and _same(_held(given), _held(other))
    return isinstance(given, int | float | complex | str) and given == other


def _held(function: FunctionType) -> tuple:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return cells, function.__defaults__, function.__kwdefaults__


def one_each(name: str, given: Initializers, count: int) -> list[Initializer | None]:
    """An initialiser for each of `count` layers, from one for all or from a list."""
    listed = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(listed) != count:
        raise InputError(
            f"{name} lists {len(listed)} initialiser(s), and there are {count} layer(s). Give one "
            "for all, or one for each, with None for the default."
        )
    for initializer in listed:
        if initializer is not None and not _takes_three(initializer):
            raise InputError(
                f"{name} takes a function of (key, shape, dtype), such as "
                f"jax.nn.initializers.normal(0.01), not {initializer!r:.80}."
            )
    return listed  # type: ignore[return-value]


def _takes_three(function: Any) -> bool:
    try:
        inspect.signature(function).bind("key", "shape", "dtype")
    except TypeError:
        return False
    return True


def drawn(
    initializer: Initializer,
    key: jax.Array,
    shape: tuple[int, ...],
    dtype: DType,
    matrices: Matrices | None,
) -> Boxed:
    """A stored parameter, from one call for each of its matrices, or else from one in all."""
    if matrices is None:
        return _reboxed(box := initializer(key, shape, dtype), _values(box, shape, dtype), None)
    shapes = matrices.shapes
    keys = jax.random.split(key, len(shapes))
    boxes = [initializer(k, size, dtype) for k, size in zip(keys, shapes, strict=True)]
    values = [_values(box, size, dtype) for box, size in zip(boxes, shapes, strict=True)]
    return _reboxed(boxes[0], matrices.join(values), matrices)


def box_kind(value: Boxed) -> str | None:
    """Which front's box it is in, if any. A pure layer does without importing Flax."""
    return "nnx" if hasattr(value, "raw_value") else "linen" if hasattr(value, "names") else None


def unboxed(value: Boxed) -> jax.Array:
    kind = box_kind(value)
    return value if kind is None else value.raw_value if kind == "nnx" else value.value


def boxed_for(front: str, value: Boxed) -> Boxed:
    """`value`, unless its box is that of the other front."""
    if (kind := box_kind(value)) not in (None, front):
        raise InputError(
            f"This initialiser is partitioned for flax.{kind}, and the layer is from "
            f"flax.{front}. Wrap it in {front}.with_partitioning instead."
        )
    return value


def _values(box: Boxed, shape: tuple[int, ...], dtype: DType) -> jax.Array:
    if (got := getattr(unboxed(box), "shape", None)) != shape:
        raise InputError(
            f"An initialiser was asked for shape {shape}, and returned "
            f"{'no array' if got is None else got}. Give a function of (key, shape, dtype), such "
            "as jax.nn.initializers.lecun_normal(), with its parentheses."
        )
    return jnp.asarray(unboxed(box), dtype)


def _reboxed(box: Boxed, stored: jax.Array, matrices: Matrices | None) -> Boxed:
    def axes(names: Any) -> Any:
        return matrices.stored_axes(tuple(names)) if matrices and names else names

    if (kind := box_kind(box)) is None:
        return stored
    if kind == "linen":
        return box.replace(value=stored, names=axes(box.names))
    metadata = {
        key: axes(value) if key == "out_sharding" else value for key, value in box.metadata.items()
    }
    return dataclasses.replace(box, raw_value=stored, metadata=metadata)
