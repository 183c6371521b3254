"""Averages over the group, from the generators alone."""

from functools import lru_cache

import numpy as np

from gequiv.groups.bases.intertwiners import basis
from gequiv.groups.blocks import split_blocks
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep


@lru_cache(maxsize=512)
def fixed_vectors(action: Generators) -> tuple[np.ndarray, np.ndarray]:
    """A block's fixed vectors and the invariant functionals dual to them, each (count, sites).

    The mean of `g.x` over the group is `x @ functionals.T @ vectors`.
    """
    trivial = Generators.identity(len(action), 1)
    vectors = basis(trivial, action).rows().toarray()
    functionals = basis(action, trivial).rows().toarray()
    return vectors, np.linalg.solve(functionals @ vectors.T, functionals)


def group_mean(rep: Rep, x: np.ndarray) -> np.ndarray:
    """The mean of `g.x` over the group, for (..., dim) features."""
    result = np.zeros(np.shape(x), complex if rep.is_complex else float)
    for block in split_blocks(rep.generators):
        vectors, functionals = fixed_vectors(block.action)
        result[..., block.positions] = x[..., block.positions] @ functionals.T @ vectors
    return result


def orbit_numbers(rep: Rep) -> np.ndarray:
    """(dim,): the number of each feature's orbit. A scale commutes if it is constant on each."""
    labels = np.empty(rep.dim, np.int32)
    for number, positions in enumerate(rep.orbits()):
        labels[positions] = number
    return labels


@lru_cache(maxsize=32)
def invariant_metric(rep: Rep) -> np.ndarray:
    """The mean of g^H g over the group. It is real, since characters only change phases."""
    if rep.is_orthogonal:
        return np.eye(rep.dim)
    if rep.group.is_listable:
        matrices = rep.matrices()
        return (matrices.swapaxes(1, 2).conj() @ matrices).mean(axis=0).real
    dual = rep.generators.dual()
    pairs = Rep(rep.group, Generators(m.conj() for m in dual.matrices).tensor(dual))
    return group_mean(pairs, np.eye(rep.dim).ravel()).reshape(rep.dim, rep.dim).real
