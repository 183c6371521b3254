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
        host = np.asanyarray(values)
    except ValueError:
        raise _no_array(values) from None
    if is_too_wide(host) or host.dtype in (np.longdouble, np.clongdouble):
        return jnp.asarray(host.astype(inexact_type(host)))
    if host.dtype.kind not in "biufcV":
        raise _no_array(values)
    if isinstance(values, numbers.Number):  # it keeps its weak type
        return jnp.asarray(values)
    return jnp.asarray(host if host.dtype.isnative else host.astype(host.dtype.newbyteorder()))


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
    """`np.asarray(values, float)`, but complex values are refused instead of cut to real ones."""
    array = np.asarray(values)
    if inexact_type(array) is complex:
        raise InputError(f"{name} is complex, and must be real. Give its real part or its modulus.")
    return array.astype(float, copy=False)
