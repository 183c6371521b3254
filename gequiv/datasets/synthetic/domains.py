"""Where a synthetic target's inputs are drawn from, and the seeded streams that draw them."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups import Rep
from gequiv.groups.bases.averages import group_mean
from gequiv.jax_tools.conversion import real_doubles

Seed = int | tuple[int, ...]
Sampler = Callable[[np.random.RandomState, int], np.ndarray]

BLOCK = 256  # rows per stream. Saved runs depend on it, so it must never change


def stream(seed: Seed, purpose: str, block: int = 0) -> np.random.RandomState:
    """Random numbers that are the same in every NumPy release, and differ with each argument."""
    parts = [whole_number("seed", s, 0) for s in (seed if isinstance(seed, tuple) else (seed,))]
    digest = hashlib.sha256(f"{parts} {purpose} {block}".encode()).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4").astype(np.uint32))


def _cube(dim: int, rng: np.random.RandomState, n: int) -> np.ndarray:
    return rng.uniform(-1, 1, (n, dim))


def _positive_cube(dim: int, rng: np.random.RandomState, n: int) -> np.ndarray:
    return rng.uniform(0, 1, (n, dim))


def _gaussian(dim: int, rng: np.random.RandomState, n: int) -> np.ndarray:
    return rng.standard_normal((n, dim))


def unit_ball(dim: int, rng: np.random.RandomState, n: int) -> np.ndarray:
    sphere = rng.standard_normal((n, dim + 2))  # dropping two coordinates leaves a uniform ball
    return sphere[:, :dim] / np.linalg.norm(sphere, axis=1, keepdims=True)


def _ellipsoid(axes: np.ndarray, rng: np.random.RandomState, n: int) -> np.ndarray:
    return unit_ball(len(axes), rng, n) @ axes.T


# Each shape's sampler, the property of a representation that preserves it, and that in words.
_SHAPES = {
    "cube": (_cube, "is_signed_permutation", "signed permutations"),
    "positive_cube": (_positive_cube, "is_permutation", "permutations"),
    "ball": (unit_ball, "is_orthogonal", "orthogonal matrices"),
    "disk": (unit_ball, "is_orthogonal", "orthogonal matrices"),
    "gaussian": (_gaussian, "is_orthogonal", "orthogonal matrices"),
}


class Domain:
    """A distribution of inputs, from which seeded samples are drawn.

    It says where a `Target` is sampled, and what `delta` and `expected_rademacher_complexity`
    average over. Where a representation gives the number of features, the shape alone will do.

    Args:
        shape: "cube" (uniform on `[-1, 1]^dim`), "positive_cube" (on `[0, 1]^dim`), "ball" (on the
            unit ball; "disk" in the plane), "gaussian" (standard normal), or a function
            `(rng, n) -> (n, dim)` that draws independent rows from the `numpy.random.RandomState`
            that it is given.
        dim: The number of features.

    Attributes:
        name: The shape's name, or "custom" for a function.
        dim: The number of features.

    Example:
        >>> import gequiv as gq
        >>> turns = gq.groups.plane_rotations(6)
        >>> [gq.theory.Domain(shape, 2).is_preserved_by(turns) for shape in ("disk", "cube")]
        [True, False]
        >>> gq.theory.Domain("disk", 2).sample(5, seed=0).shape
        (5, 2)
    """

    def __init__(self, shape: str | Sampler, dim: int) -> None:
        self.dim = whole_number("dim", dim)
        if callable(shape):
            self.name, self._draw = "custom", shape
        elif not isinstance(shape, str) or shape not in _SHAPES:
            raise InputError(f"Unknown domain {shape!r}. {suggest(shape, _SHAPES)}")
        elif shape == "disk" and dim != 2:
            raise InputError(f'A disk has 2 features, and there are {dim}. Use "ball".')
        else:
            self.name, self._draw = shape, partial(_SHAPES[shape][0], self.dim)

    def __repr__(self) -> str:
        return f"Domain({self.name!r}, {self.dim})"

    def sample(self, n: int, seed: Seed = 0) -> np.ndarray:
        """Draw `n` independent rows, as (n, dim) float64.

        `seed` is an int or a tuple of ints. A larger sample with the same seed starts with the same
        rows.
        """
        return np.concatenate(list(self._blocks(n, seed)))[:n]

    def is_preserved_by(self, rep: Rep) -> bool:
        """Whether every element of `rep` maps the domain, and its distribution, to itself.

        Signed permutations preserve the cube, permutations the positive cube, and orthogonal
        matrices the ball and the Gaussian.

        Raises:
            InputError: If the domain was given as a function, which cannot be checked.
        """
        if self.name not in _SHAPES:
            raise InputError(
                f"Only the named domains can be checked against a group: {', '.join(_SHAPES)}."
            )
        return rep.dim == self.dim and getattr(rep, _SHAPES[self.name][1])

    def _blocks(self, n: int, seed: Seed) -> Iterator[np.ndarray]:
        for block in range(max(1, -(-whole_number("n", n, 0) // BLOCK))):
            x = real_doubles("The sample", self._draw(stream(seed, "inputs", block), BLOCK))
            if x.shape != (BLOCK, self.dim) or not np.isfinite(x).all():
                raise InputError(
                    f"The domain's sampler must return finite rows of shape (n, {self.dim}). For "
                    f"n = {BLOCK} it returned shape {x.shape}, with {(~np.isfinite(x)).sum()} "
                    "values that are not finite."
                )
            yield x


def domain_for(rep: Rep, domain: Domain | str | Sampler | None) -> Domain:
    """The domain asked for, checked against the group; by default, one that it preserves."""
    if domain is None:
        if not rep.is_orthogonal:
            return Domain(partial(_ellipsoid, _invariant_axes(rep)), rep.dim)
        domain = "cube" if rep.is_signed_permutation else "ball"
    if not isinstance(domain, Domain):
        domain = Domain(domain, rep.dim)
    if domain.dim != rep.dim:
        raise InputError(f"The domain has {domain.dim} features, and the group acts on {rep.dim}.")
    if domain.name in _SHAPES and not domain.is_preserved_by(rep):
        raise InputError(
            f"The group does not preserve the {domain.name} domain, which only "
            f"{_SHAPES[domain.name][2]} do. Choose another domain or another group."
        )
    return domain


def _invariant_axes(rep: Rep) -> np.ndarray:
    """A map from the unit ball to an ellipsoid that the group keeps, inside the unit cube."""
    moments = group_mean(rep.tensor(rep), np.eye(rep.dim).ravel()).reshape(rep.dim, rep.dim)
    return np.linalg.cholesky(moments / moments.diagonal().max())
