"""Barron functions: means of `a sigma(w . x + b)` under a measure on the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import jax
import numpy as np
from numpy.typing import ArrayLike

from gequiv.chunks import chunks, power_of_two_for
from gequiv.datasets.synthetic.domains import Domain, Sampler, Seed, stream
from gequiv.datasets.synthetic.target import Target
from gequiv.device.platform import host_device
from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.group import Rep, require_real
from gequiv.ops.activations import Activation, canonical, resolve

Neurons = tuple[np.ndarray, np.ndarray, np.ndarray]

MAX_WEIGHTS = 2**25  # entries of w, counting every image of every atom
_CHUNK_VALUES = 2**20  # pre-activations held at once
_LEAST_PADDED = 2**12


class BarronMeasure:
    """A probability measure on a neuron's parameters (a, w, b), held as a finite list of atoms.

    It defines the function `f(x) = E a sigma(w . x + b)`. Give it to `BarronTarget` for a target
    whose norm is known, or to `delta` to see what a symmetry buys for these neurons. The four
    arguments are kept as read-only float64 attributes, with one row for each atom.

    Args:
        a: (atoms,) output weights.
        w: (atoms, dim) input weights.
        b: (atoms,) biases. A single value of `a` or `b`, or a single row of `w`, is repeated.
        probabilities: (atoms,), not negative; they are divided by their sum. Default: equal.

    Attributes:
        rep: The action that `symmetrized` spread the atoms over, or None.
        draws: The number of independent draws that `from_sampler` made, or None.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.0)
        >>> corner.norm, corner.symmetrized(gq.groups.plane_rotations(4)).w.shape
        (4.0, (4, 2))
    """

    def __init__(
        self, a: ArrayLike, w: ArrayLike, b: ArrayLike, probabilities: ArrayLike | None = None
    ) -> None:
        try:
            odds = 1.0 if probabilities is None else probabilities
            if any(map(np.iscomplexobj, (a, w, b, odds))):
                raise TypeError
            rows = np.atleast_2d(np.asarray(w, float))
            columns = np.array(np.broadcast_arrays(a, b, odds, rows[:, 0]), float)
            rows = np.array(np.broadcast_to(rows, (columns.shape[1], rows.shape[1])))
        except (ValueError, TypeError, IndexError):
            columns = np.empty(0)
        if columns.ndim != 2 or not columns.size:
            raise InputError(
                "A measure takes numbers: w of shape (atoms, dim), and a, b and any probabilities "
                "of shape (atoms,), all real, with at least one atom."
            )
        if not (np.isfinite(columns).all() and np.isfinite(rows).all()):
            raise InputError("A measure's a, w, b and probabilities must all be finite.")
        if columns[2].min() < 0 or not columns[2].any():
            raise InputError("Probabilities must not be negative or all 0. Put signs in a.")
        columns[2] /= columns[2].sum()
        columns.flags.writeable = rows.flags.writeable = False
        self.a, self.b, self.probabilities = columns[:3]
        self.w = rows
        self.rep: Rep | None = None  # set by `symmetrized`: each atom's images follow it, in order
        self.draws: int | None = None  # how many independent draws of a sampler the atoms are

    @classmethod
    def from_sampler(
        cls,
        sampler: Callable[[np.random.RandomState, int], tuple[ArrayLike, ArrayLike, ArrayLike]],
        atoms: int = 1024,
        seed: Seed = 0,
    ) -> BarronMeasure:
        """The measure on some independent draws of a sampler, which are all equally likely.

        Holding the draws makes the function and its norm exact. `delta` counts the difference from
        the sampler's own measure in its error.

        Args:
            sampler: A function `(rng, n) -> (a, w, b)` that draws arrays of shapes (n,), (n, dim)
                and (n,) from the `numpy.random.RandomState` that it is given.
            atoms: The number of draws. Default: 1024.
            seed: An int or a tuple of ints. Default: 0.

        Returns:
            A measure with `atoms` atoms.

        Example:
            >>> import gequiv as gq
            >>> def neurons(rng, n):
            ...     return rng.normal(size=n), rng.normal(size=(n, 3)), rng.uniform(-1, 1, n)
            >>> gq.theory.BarronMeasure.from_sampler(neurons, atoms=64).w.shape
            (64, 3)
        """
        drawn = sampler(stream(seed, "atoms"), whole_number("atoms", atoms))
        measure = cls(*drawn) if isinstance(drawn, tuple | list) and len(drawn) == 3 else None
        if measure is None or len(measure.a) != atoms:
            raise InputError(
                "The sampler must return (a, w, b) of shapes (n,), (n, dim) and (n,) for the n "
                "that it is given."
            )
        measure.draws = atoms
        return measure

    def __repr__(self) -> str:
        return f"BarronMeasure(atoms={len(self.a)}, dim={self.dim}, norm={self.norm:.4g})"

    @property
    def dim(self) -> int:
        """The number of inputs that each neuron has."""
        return self.w.shape[1]

    @property
    def norm(self) -> float:
        """An upper bound on the Barron norm of the measure's function.

        It is `sqrt(E a^2 (||w||_1 + |b| + 1)^2)`.
        """
        paths = self.a * (np.abs(self.w).sum(axis=1) + np.abs(self.b) + 1)
        return float(np.sqrt(self.probabilities @ paths**2))

    def symmetrized(self, rep: Rep) -> BarronMeasure:
        """The measure with each atom spread evenly over its images `(a, g^T w, b)`.

        Its function is the group average of this one's, and so is invariant.

        Args:
            rep: A real representation on the `dim` inputs.

        Returns:
            A measure with `rep.group.order` times as many atoms, in which each atom's images are
            consecutive. A measure that was already symmetrized by `rep` is returned as it is.
        """
        require_real(rep)
        if rep.dim != self.dim:
            raise InputError(f"The measure has {self.dim} inputs, and the group acts on {rep.dim}.")
        if rep == self.rep:
            return self
        order = rep.group.order
        if order * self.w.size > MAX_WEIGHTS:
            raise LimitError(
                f"{len(self.a):,} atoms with {order:,} images each are past the limit of "
                f"{MAX_WEIGHTS:,} weights. Use fewer atoms or a smaller group."
            )
        a, b, p = (np.repeat(v, order) for v in (self.a, self.b, self.probabilities))
        measure = BarronMeasure(a, rep.dual().orbit(self.w).reshape(-1, self.dim), b, p)
        measure.rep, measure.draws = rep, self.draws
        return measure

    def sample(self, n: int, seed: Seed = 0) -> Neurons:
        """Draw `n` independent neurons (a, w, b), of shapes (n,), (n, dim) and (n,).

        `seed` is an int or a tuple of ints.
        """
        picks = self.pick_atoms(whole_number("n", n), seed)
        return self.a[picks], self.w[picks], self.b[picks]

    def pick_atoms(self, n: int, seed: Seed) -> np.ndarray:
        """The numbers of the atoms that `sample` draws for the same `n` and `seed`, as (n,)."""
        levels = np.cumsum(self.probabilities)
        uniform = stream(seed, "neurons").uniform(size=n)
        return np.searchsorted(levels / levels[-1], uniform, side="right")


class BarronTarget(Target):
    """The target `f(x) = E a sigma(w . x + b)` under a measure, with a known bound on its norm.

    Use it to test the theory, since `sample_network`, `delta` and `guarantee` can read its neurons
    and its norm. It is a `gq.Target` with one invariant output, so `target(x)` gives its values,
    and `run_sweep` takes it as `data`.

    Args:
        measure: The `BarronMeasure` on (a, w, b).
        rep_in: How the group acts on the inputs. Default: the action that the measure was
            symmetrized by, or else no symmetry.
        activation: The activation sigma, as a name or an elementwise JAX function. Default: "relu".
        domain: A `Domain`, or the name or sampler of one. Default: one that the group preserves, as
            for `Target`.
        noise: The standard deviation of the uniform noise on the output. Default: 0.0.
        name: For reports. Default: "barron".

    Attributes:
        measure: The measure that was given.
        barron_norm: The measure's `norm`, which may be far above the function's least norm. The
            function `barron_norm` estimates that.

    Raises:
        InputError: If the function is not invariant under `rep_in`. Symmetrize the measure first.

    Example:
        >>> import gequiv as gq
        >>> mirror = gq.groups.sign_flips(1).natural()
        >>> measure = gq.theory.BarronMeasure(2.0, [1.0], 0.0).symmetrized(mirror)
        >>> target = gq.theory.BarronTarget(measure)
        >>> target([[-0.5], [0.25]]).ravel(), target.barron_norm
        (array([0.5 , 0.25]), 4.0)
    """

    def __init__(
        self,
        measure: BarronMeasure,
        rep_in: Rep | None = None,
        *,
        activation: Activation = "relu",
        domain: Domain | str | Sampler | None = None,
        noise: float = 0.0,
        name: str = "barron",
    ) -> None:
        if not isinstance(measure, BarronMeasure):
            raise InputError(f"Expected a BarronMeasure, got {measure!r}.")
        if rep_in is None:
            rep_in = measure.rep or no_symmetry(measure.dim)
        require_real(rep_in)
        if rep_in.dim != measure.dim:
            raise InputError(f"The measure has {measure.dim} inputs, and rep_in {rep_in.dim}.")
        self.measure = measure
        super().__init__(
            partial(_mean_neuron, measure, canonical(activation)),
            rep_in,
            domain=domain,
            noise=noise,
            name=name,
            barron_norm=measure.norm,
            activation=activation,
            check=rep_in != measure.rep,
        )


def no_symmetry(dim: int) -> Rep:
    """The group of one element, on `dim` features."""
    return Rep.from_permutations([np.arange(dim)], order=1)


def responses(
    measure: BarronMeasure, activation: Activation, x: np.ndarray
) -> Iterator[np.ndarray]:
    """sigma(w . x + b) of every atom in float64, as (rows, atoms) for a chunk of rows at a time."""
    for chunk in chunks(max(len(x), 1), _CHUNK_VALUES // len(measure.a)):
        yield activate(activation, x[chunk] @ measure.w.T + measure.b)


def activate(activation: Activation, z: np.ndarray) -> np.ndarray:
    """An activation on a NumPy array, in float64. Padding it leaves few shapes to compile."""
    if activation == "relu":  # the default, which NumPy computes exactly with nothing to compile
        return np.maximum(z, 0, dtype=float)
    padded = np.zeros(max(_LEAST_PADDED, power_of_two_for(z.size)))
    padded[: z.size] = z.ravel()
    with jax.enable_x64(), jax.default_device(host_device()):
        return np.asarray(_compiled(activation)(padded))[: z.size].reshape(z.shape)


@lru_cache(maxsize=64)
def _compiled(activation: Activation) -> Callable[[np.ndarray], jax.Array]:
    function = resolve(activation)
    compiled = jax.jit(lambda z: function(z))
    probe = np.linspace(-3, 3, _LEAST_PADDED)
    try:
        values, some = np.asarray(compiled(probe)), np.asarray(compiled(probe[::2].repeat(2)))
    except TypeError:  # JAX's errors for NumPy calls and Python branches on traced values
        values = some = np.empty(0)
    fits = values.shape == probe.shape and values.dtype == np.float64
    if not fits or not np.allclose(values[::2], some[::2], rtol=1e-9, atol=0, equal_nan=True):
        raise InputError(
            "An activation must be written with jax.numpy, act on each entry separately, and keep "
            "float64 inputs in float64."
        )
    return compiled


def _mean_neuron(measure: BarronMeasure, activation: Activation, x: np.ndarray) -> np.ndarray:
    weights = measure.probabilities * measure.a
    return np.concatenate([values @ weights for values in responses(measure, activation, x)])
