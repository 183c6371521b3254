"""A known function as a source of data."""

import copy
import hashlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.domains import BLOCK, Domain, Sampler, Seed, domain_for, stream
from gequiv.errors import InputError, non_negative
from gequiv.groups.group import Rep, require_real
from gequiv.jax_tools.conversion import real_doubles
from gequiv.ops.activations import Activation, canonical

SYMMETRY_TOLERANCE = 1e-4  # relative; a function that computes in float32 passes


class Target:
    """A function with a symmetry, a distribution of inputs and noise: data without a file.

    Pass one as `run_sweep(config, out, data=target)`. Since the function is known, the results gain
    `excess_risk`, the mean squared difference from the noiseless values. `target(x)` gives those
    values, as (..., rep_out.dim) float64 for (..., rep_in.dim) inputs.

    The arguments other than `function` and `check` are kept as attributes, with their defaults
    filled in. The attribute `domain` is always a `gq.theory.Domain`.

    Args:
        function: Maps (n, rep_in.dim) float64 rows to (n, rep_out.dim), or to (n,) for one output.
            It may use NumPy or JAX.
        rep_in: How the group acts on the inputs.
        rep_out: How it acts on the outputs. Default: one invariant output.
        domain: A `Domain`, or the name or sampler of one. Default: the cube for signed
            permutations, the unit ball for other orthogonal matrices, and otherwise an ellipsoid
            that the group preserves.
        noise: The standard deviation of the noise on each output. The noise is uniform between
            -sqrt(3) noise and sqrt(3) noise, and independent of everything else, so the least
            possible mean squared error is noise**2. Default: 0.0.
        name: For reports. Default: the function's name.
        barron_norm: An upper bound on the function's Barron norm, if one is known.
        activation: The activation for which `barron_norm` holds. Default: "relu".
        check: False accepts a function that does not have the declared symmetry. Default: True.

    Raises:
        InputError: If the function lacks the symmetry, or the group does not preserve a named
            domain.

    Example:
        >>> import gequiv as gq
        >>> spread = gq.Target(lambda x: x.std(axis=1), gq.groups.symmetric(3).natural(), noise=0.1)
        >>> x, y = spread.sample(100, seed=0)
        >>> x.shape, y.shape, bool(abs(y - spread(x)).max() < 0.1 * 3**0.5)
        ((100, 3), (100, 1), True)
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], ArrayLike],
        rep_in: Rep,
        rep_out: Rep | None = None,
        *,
        domain: Domain | str | Sampler | None = None,
        noise: float = 0.0,
        name: str | None = None,
        barron_norm: float | None = None,
        activation: Activation = "relu",
        check: bool = True,
    ) -> None:
        if not callable(function):
            raise InputError(f"A target wraps a function of (n, dim) inputs; got {function!r}.")
        require_real(rep_in, rep_in if rep_out is None else rep_out)
        self._function = function
        self.rep_in = rep_in
        self.rep_out = rep_in.group.trivial() if rep_out is None else rep_out
        self.domain = domain_for(rep_in, domain)
        self.noise = non_negative("noise", noise)
        self.name = name or getattr(function, "__name__", "target").replace("<lambda>", "target")
        self.barron_norm = None if barron_norm is None else non_negative("barron_norm", barron_norm)
        self.activation = canonical(activation)
        if check and (error := self._symmetry_error()) > SYMMETRY_TOLERANCE:
            raise InputError(
                f"The target {self.name!r} does not have the declared symmetry: a generator "
                f"changes it by {error:.2g} of its size. Declare a group that it has, or, in "
                "Python, pass check=False to study a broken symmetry."
            )

    def __repr__(self) -> str:
        return f"Target({self.name!r}, {self.rep_in!r}, {self.domain!r}, noise={self.noise})"

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """The noiseless values at (..., rep_in.dim) inputs, as (..., rep_out.dim) float64."""
        x = real_doubles("x", x)
        if x.shape[-1:] != (self.rep_in.dim,):
            raise InputError(
                f"Expected {self.rep_in.dim} features in the last axis, got {x.shape}."
            )
        y = self._values(x.reshape(-1, self.rep_in.dim))
        return y.astype(float).reshape(*x.shape[:-1], self.rep_out.dim)

    def sample(self, n: int, seed: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
        """Draw inputs from the domain, with their noisy outputs.

        Args:
            n: The number of rows.
            seed: An int or a tuple of ints. A larger sample with the same seed starts with the same
                rows. Default: 0.

        Returns:
            Inputs of shape (n, rep_in.dim) and outputs of shape (n, rep_out.dim), in float64.
        """
        # Whole blocks, since a matrix product's rounding depends on how many rows it has.
        xs = list(self.domain._blocks(n, seed))
        reach = math.sqrt(3) * self.noise
        shape = BLOCK, self.rep_out.dim
        ys = [
            self(x) + reach * stream(seed, "noise", block).uniform(-1, 1, shape)
            for block, x in enumerate(xs)
        ]
        return np.concatenate(xs)[:n], np.concatenate(ys)[:n]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the symmetry, the noise and some rounded rows, the same on every machine."""
        x = self.domain.sample(BLOCK)
        text = f"{self.rep_in.fingerprint} {self.rep_out.fingerprint} {self.noise!r}"
        digest = hashlib.sha256(text.encode() + _rounded(x) + _rounded(self._values(x)))
        return digest.hexdigest()[:16]

    def _with_noise(self, noise: float) -> Self:
        other = copy.copy(self)
        other.noise = noise
        vars(other).pop("fingerprint", None)
        return other

    def _values(self, x: np.ndarray) -> np.ndarray:
        with jax.enable_x64():
            y = np.asarray(self._function(x.copy()))  # a function may write to its argument
        wanted = (len(x), self.rep_out.dim)
        y = y[:, None] if y.shape == wanted[:1] and wanted[1] == 1 else y
        if y.shape != wanted:
            raise InputError(
                f"The target {self.name!r} returned shape {y.shape} for inputs of shape {x.shape}; "
                f"expected {wanted}. It must map rows to rows, and several outputs need rep_out."
            )
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise InputError(
                f"The target {self.name!r} returned values that are not finite real numbers. "
                "Give it a domain on which it is defined."
            )
        return y

    def _symmetry_error(self) -> float:
        """The largest change under a generator, relative to the function's range."""
        x = self.domain.sample(BLOCK)
        raw = self._values(x)
        y = raw.astype(float)
        gap = max(
            np.abs(self(self.rep_in.act(x, s)) - self.rep_out.act(y, s)).max()
            for s in range(self.rep_in.group.num_generators)
        )
        # A large offset must neither hide a broken symmetry nor fail a true one by its rounding.
        rounding = (1e-5 if raw.dtype == np.float32 else 1e-12) * np.abs(y).max()
        size = np.ptp(y, axis=0).max() + rounding / SYMMETRY_TOLERANCE
        return float(gap / size) if size else float(gap > 0)


def _rounded(values: np.ndarray) -> bytes:
    """Values on a grid far coarser than the rounding that differs between machines."""
    bits = 7 if values.dtype == np.float32 else 24
    values = values.astype(float)
    # The odd offsets keep round numbers, which functions favour, away from the grid's edges.
    exponent = math.frexp(np.abs(values).max() * math.sqrt(2))[1]
    steps = np.floor(np.ldexp(values, bits - exponent) + 1 / math.pi)
    return np.append(steps, exponent).astype("<i8").tobytes()
