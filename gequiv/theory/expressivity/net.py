"""A two-layer ReLU net as plain arrays."""

import numbers

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.conversion import real_doubles

_TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
_TIGHTEST, _DEFAULT, _LOOSEST = 1e-14, 1e-10, 0.1


class ReluNet:
    """A two-layer ReLU net as plain arrays, which is the form that the expressivity tools take.

    Build one from weights, or from a trained model with `to_relu_net`. Calling it maps
    (..., inputs) to (..., outputs)::

        net(x) = relu(x @ alpha.T + bias) @ beta + output_bias

    The arguments are kept as attributes. The four arrays are read-only float64 NumPy arrays, and
    `beta` always has two axes.

    Args:
        alpha: (width, inputs) input weights, whose rows are called the channel vectors. The width
            may be 0.
        beta: (width, outputs) output weights, or (width,) for one output.
        bias: (width,) biases of the neurons. Default: zeros.
        output_bias: (outputs,) biases of the outputs. Default: zeros.
        tolerance: The relative gap below which the tools take two directions as equal, or a sum as
            zero, from 1e-14 to 0.1. The default follows the precision of the weights given: 1e-10
            for float64, and 1e-5 for float32, even after a cast to float64. Angles are taken where
            the representation is orthogonal, so a basis whose condition number is about 1000 uses
            the default up.

    Example:
        >>> import gequiv as gq
        >>> net = gq.theory.ReluNet([[1, 0], [0, -1], [-1, 1]], [1, 1, 1])
        >>> net.width, net([2.0, -1.0])
        (3, array([3.]))
    """

    def __init__(
        self,
        alpha: ArrayLike,
        beta: ArrayLike,
        bias: ArrayLike | None = None,
        output_bias: ArrayLike | None = None,
        *,
        tolerance: float | None = None,
    ) -> None:
        self.alpha = real_array("alpha", alpha)
        if self.alpha.ndim != 2 or not self.alpha.shape[1]:
            raise InputError(
                f"alpha must have shape (width, inputs), a row a neuron; got {self.alpha.shape}."
            )
        columns = real_array("beta", beta)
        self.beta = columns[:, None] if columns.ndim == 1 else columns
        if self.beta.ndim != 2 or len(self.beta) != self.width or not self.beta.shape[1]:
            raise InputError(
                f"alpha has {self.width} rows, so beta must have shape ({self.width}, outputs); "
                f"got {columns.shape}. Both take a row a neuron: is one of them transposed?"
            )
        self.bias = _vector("bias", bias, self.width, "neuron")
        self.output_bias = _vector("output_bias", output_bias, self.beta.shape[1], "output")
        if tolerance is None:
            tolerance = default_tolerance(alpha, beta, bias)
        elif not isinstance(tolerance, numbers.Real) or not _TIGHTEST <= tolerance <= _LOOSEST:
            raise InputError(
                f"tolerance must be a number from {_TIGHTEST} to {_LOOSEST}, not {tolerance!r}."
            )
        self.tolerance = float(tolerance)

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.alpha)

    def __repr__(self) -> str:
        inputs, outputs = self.alpha.shape[1], self.beta.shape[1]
        return f"ReluNet(inputs={inputs}, width={self.width}, outputs={outputs})"

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """(..., inputs) to (..., outputs)."""
        return np.maximum(self._preactivations(x), 0) @ self.beta + self.output_bias

    def feature_function(self, x: ArrayLike) -> np.ndarray:
        """The net's slope, the sum of `outer(alpha_i, beta_i)` over the neurons active at x.

        Without biases, `net(x)` is `x @ net.feature_function(x)` for a single input. A neuron
        counts as active on its own hyperplane.

        Args:
            x: (..., inputs) points.

        Returns:
            The slope at each point, of shape (..., inputs, outputs).

        Example:
            >>> import gequiv as gq
            >>> net = gq.theory.ReluNet([[1, 0], [0, -1], [-1, 1]], [1, 1, 1])
            >>> net.feature_function([2.0, -1.0])[:, 0]
            array([ 1., -1.])
        """
        slopes = self.alpha[:, :, None] * self.beta[:, None, :]
        return np.tensordot(self._preactivations(x) >= 0, slopes, axes=1)

    def _preactivations(self, x: ArrayLike) -> np.ndarray:
        points = real_doubles("x", x)
        if points.shape[-1:] != self.alpha.shape[1:]:
            raise InputError(
                f"Expected {self.alpha.shape[1]} features in the last axis, got {points.shape}."
            )
        return points @ self.alpha.T + self.bias


def require_net(net: object) -> None:
    if not isinstance(net, ReluNet):
        raise InputError(
            f"Expected a ReluNet, got {type(net).__name__}. Build one with ReluNet(alpha, beta), "
            "or convert a trained model with gequiv.theory.to_relu_net(model)."
        )


def real_array(name: str, values: object) -> np.ndarray:
    """A read-only float64 copy of a user's finite, real numbers."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give a full array.") from None
    if given.dtype.kind not in "iuf" and given.dtype != jnp.bfloat16:
        raise InputError(f"{name} must hold real numbers, not {given.dtype}.")
    array = given.astype(float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    array.flags.writeable = False
    return array


def default_tolerance(*weights: object) -> float:
    """The tolerance that suits the coarsest of these arrays."""
    arrays = [np.asarray(array) for array in weights if array is not None]
    names = ["float32" if _was_float32(array) else array.dtype.name for array in arrays]
    return max(_TOLERANCES.get(name, _DEFAULT) for name in names)


def _was_float32(array: np.ndarray) -> bool:
    """Whether every value fits float32's 24 bits, and most need too many to have been typed in."""
    if array.dtype != np.float64 or not array.any():
        return False
    mantissas = np.frexp(array[array != 0])[0]
    return not (mantissas * 2**24 % 1).any() and bool((mantissas * 2**18 % 1 != 0).mean() > 0.5)


def _vector(name: str, values: ArrayLike | None, size: int, unit: str) -> np.ndarray:
    vector = np.atleast_1d(real_array(name, np.zeros(size) if values is None else values))
    if vector.shape != (size,):
        raise InputError(f"{name} must have shape ({size},), one per {unit}; got {vector.shape}.")
    return vector
