"""From what a user passes to a JAX array that holds the same numbers."""

import numbers
import reprlib
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError


def as_array(values: ArrayLike) -> jax.Array:
    """`jnp.asarray`, but integers too wide for JAX become floats instead of wrapping round."""
    if isinstance(values, jax.Array):
        return values
    if hasattr(values, "__jax_array__"):
        return jnp.asarray(values)
    if isinstance(values, Mapping):
        raise _no_array(values)
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)):
        return jnp.asarray(jax.tree.map(as_array, values))
    try:
        host = host_array(values)
    except ValueError:
        raise _no_array(values) from None
    require_unmasked("an array", host)
    if is_too_wide(host) or host.dtype in (np.longdouble, np.clongdouble):
        return jnp.asarray(host.astype(inexact_type(host)))
    if host.dtype.kind not in "biufcV":
        raise _no_array(values)
    if isinstance(values, numbers.Number):  # it keeps its weak type
        return jnp.asarray(values)
    return jnp.asarray(host if host.dtype.isnative else host.astype(host.dtype.newbyteorder()))


def host_array(values: object) -> np.ndarray:
    """`np.asarray`, but a mask that hides something is kept, as are those of the rows in a list."""
    if isinstance(values, list | tuple) and _holds_masked(values):
        return np.ma.stack([host_array(row) for row in values])
    array = np.asanyarray(values)
    return array if np.ma.is_masked(array) else np.asarray(array)


def _holds_masked(values: object) -> bool:
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)
    kinds = set(map(type, values))  # far quicker than a visit to each number
    is_nested = any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in kinds)
    return is_nested and any(map(_holds_masked, values))


def require_unmasked(name: str, array: np.ndarray, rows: np.ndarray | range | None = None) -> None:
    """A masked value is a missing one. `rows` has the numbers of the rows, if they are a sample."""
    if np.ma.is_masked(array):
        mask = np.atleast_1d(np.ma.getmaskarray(array))
        row = int(mask.reshape(len(mask), -1).any(axis=1).argmax())
        raise InputError(
            f"Row {row if rows is None else rows[row]} of {name} holds a masked value. Remove that "
            "row, or fill the value in."
        )


def _no_array(values: object) -> InputError:
    return InputError(
        f"Expected one array of numbers, and got {reprlib.repr(values)}. Give rows of equal length "
        "with a number in every place, and join separate parts along the last axis."
    )


def is_inexact(value: object) -> bool:
    """Whether it is an array of floats or complex numbers. NumPy gives bfloat16 the kind "V"."""
    return getattr(getattr(value, "dtype", None), "kind", "") in ("f", "c", "V")


def is_too_wide(host: np.ndarray) -> bool:
    """Whether it holds an integer that JAX would wrap round: one of over 32 bits, without x64."""
    if host.dtype == object:  # as NumPy keeps Python integers of more than 64 bits
        return all(isinstance(value, numbers.Number) for value in host.flat)
    if host.dtype.kind not in "iu" or not host.size:
        return False
    narrow = np.iinfo(jax.dtypes.canonicalize_dtype(host.dtype))
    return narrow.dtype != host.dtype and max(int(host.max()), -int(host.min())) > narrow.max


def inexact_type(array: np.ndarray) -> type:
    """NumPy's `complex` or `float`, whichever keeps the values."""
    is_complex = array.dtype == object and any(isinstance(value, complex) for value in array.flat)
    return complex if is_complex or np.iscomplexobj(array) else float


def real_doubles(name: str, values: object) -> np.ndarray:
    """`np.asarray(values, float)`, but it refuses to drop a mask or an imaginary part."""
    require_unmasked(name, array := host_array(values))
    if inexact_type(array) is complex:
        raise InputError(f"{name} is complex, and must be real. Give its real part or its modulus.")
    return array.astype(float, copy=False)
