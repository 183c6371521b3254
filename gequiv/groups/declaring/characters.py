"""Representations on one feature. A complex value is checked as a turn of the plane."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups.generated import GeneratedGroup
from gequiv.groups.generators import Generators
from gequiv.groups.rebuilding import refuse_new

ROUNDING = 2e-3
"""By how much the modulus of a typed value, such as -0.5 + 0.866j, may miss 1."""


def check_default_sign(
    group: GeneratedGroup, determinants: Generators, is_from_catalogue: bool
) -> None:
    """Refuse a determinant that misses a user's mirror, and warn of one that never changes sign."""
    involutions = [] if is_from_catalogue else _involutions(group.generators)
    if mirrors := [s for s in involutions if determinants.signs[s] > 0]:
        refuse_new(
            f"Generator {mirrors[0]} has order 2, as a mirror does, but its determinant is 1, "
            "so G.sign() would not change sign under it. Call G.sign(signs), with 1 or -1 for "
            "each generator, or G.natural().determinant() if you mean the determinant."
        )
    elif determinants.are_identities().all():
        warnings.warn(
            "G.sign() is the trivial representation here, since every generator has determinant "
            "1. For a feature that changes sign, call G.sign(signs), with 1 or -1 for each "
            "generator. For an invariant feature, use G.trivial().",
            stacklevel=3,
        )


def _involutions(generators: Generators) -> list[int]:
    """The generators of order 2."""
    squares = generators.evaluate([(s, s) for s in range(len(generators))])
    identity = Generators.identity(1, generators.dim).matrices[0]
    moving = np.flatnonzero(~generators.are_identities()).tolist()
    return [s for s in moving if abs(squares.matrices[s] - identity).max() < 1e-9]


def as_turns(values: ArrayLike) -> Generators:
    """A 2 x 2 matrix for each of a user's values."""
    try:
        phases = np.array(values, complex)
    except (TypeError, ValueError):
        phases = np.empty(0, complex)
    if phases.ndim > 1 or not phases.size or not (np.abs(np.abs(phases) - 1) <= ROUNDING).all():
        raise InputError(
            "A character takes a list of roots of unity, whose modulus is 1, one for each "
            f"generator, as in [-1, 1j, np.exp(2j * np.pi / 3)]; got {values!r:.80}."
        )
    return Generators(np.array([[z.real, -z.imag], [z.imag, z.real]]) for z in phases.ravel())


def as_phases(turns: Generators) -> Generators:
    """The inverse of `as_turns`: a 1 x 1 matrix for each turn."""
    matrices = turns.dense()
    return Generators(matrices[:, :1, :1] + 1j * matrices[:, 1:, :1])
