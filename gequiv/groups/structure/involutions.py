"""Subgroups of commuting involutions, and the even and odd parts into which they split features.

Such a subgroup has 2^rank elements. Bit i of an element's place says whether generator i is one of
its factors, and row c of `scipy.linalg.hadamard(2**rank)` holds the signs of character c.
"""

from functools import lru_cache, reduce
from operator import add, mul
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from gequiv.groups.enumerating.listing import Listing
from gequiv.groups.group import Rep

MAX_RANK = 2
"""A third generator costs more in additions than it saves in products."""


class Involutions(NamedTuple):
    elements: np.ndarray
    """(2^rank, order / 2^rank): row h holds g h for one g from each coset. The first g is 1."""
    features_each: float
    """The coordinates in the `Parts` of the inputs and the outputs, over the subgroup's order."""


class Parts(NamedTuple):
    """Coordinates in which element h multiplies each part by a sign. Short parts end in zeros."""

    characters: tuple[int, ...]
    """Of the parts. No part is empty."""
    split: sparse.csr_array
    """(parts x longest, dim): from features to coordinates."""
    join: sparse.csr_array
    """(dim, parts x longest): and back."""


@lru_cache(maxsize=32)
def best_involutions(rep_in: Rep, rep_out: Rep) -> Involutions | None:
    """A subgroup whose parts are short, chosen a generator at a time. None if the order is odd.

    The inputs count with one more, invariant, feature: the constant that a bias multiplies.
    """
    listing = rep_in.group.listing
    if listing.order % 2:
        return None
    traces = rep_in.character() + 1, rep_out.character()
    squares_to_one = _inverses(listing) == np.arange(listing.order)
    products = np.arange(listing.order)[None]
    allowed = squares_to_one.copy()
    for _ in range(MAX_RANK):
        allowed[products[:, 0]] = False
        if not (candidates := np.flatnonzero(allowed)).size:
            break
        subgroups = np.vstack([products[:, 0 * candidates], products[:, candidates]])
        features_each = sum(_coordinates(trace[subgroups]) for trace in traces) / len(subgroups)
        times = listing.times(candidates[np.argmin(features_each)])
        products = np.vstack([products, times[products]])
        allowed &= squares_to_one[times]  # two involutions commute if their product is one too
    cosets = products[:, products.min(axis=0) == products[0]]
    return Involutions(cosets.astype(np.int32), float(np.min(features_each)))


def _coordinates(traces: np.ndarray) -> np.ndarray:
    """How many the `Parts` have, for each column of a subgroup's traces."""
    lengths = np.rint(scipy.linalg.hadamard(len(traces)) @ traces / len(traces))
    return np.count_nonzero(lengths, axis=0) * lengths.max(axis=0)


def _inverses(listing: Listing) -> np.ndarray:
    letters = np.unique(listing.via[1:]).tolist()
    undo = {s: np.argsort(listing.times(listing.left[s, 0])).tolist() for s in letters}
    inverses = [0]
    for via, parent in zip(listing.via[1:].tolist(), listing.parent[1:].tolist(), strict=True):
        inverses.append(undo[via][inverses[parent]])
    return np.array(inverses)


@lru_cache(maxsize=32)
def parts(rep: Rep, subgroup: tuple[int, ...]) -> Parts:
    """For signed permutations, no row of either matrix has more entries than the subgroup."""
    images = rep.generators.evaluate([rep.group.listing.word(h) for h in subgroup]).matrices
    factored = _by_orbits if rep.is_signed_permutation else _by_singular_values
    factors = {}
    for character, signs in enumerate(scipy.linalg.hadamard(len(subgroup)) / len(subgroup)):
        projection = reduce(add, map(mul, images, signs))
        if projection.trace() > 0.5:
            factors[character] = factored(projection)
    longest = max(split.shape[0] for split, _ in factors.values())
    for split, join in factors.values():
        split.resize(longest, rep.dim)
        join.resize(rep.dim, longest)
    splits, joins = zip(*factors.values(), strict=True)
    return Parts(tuple(factors), sparse.vstack(splits, "csr"), sparse.hstack(joins, "csr"))


def _by_orbits(projection: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The rows of one orbit of features are equal up to sign, so the first stands for them all."""
    rows, columns = projection.nonzero()
    firsts = np.setdiff1d(rows, rows[columns < rows])
    split = projection[firsts]
    return split, split.T.sign().tocsr()


def _by_singular_values(projection: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    basis = np.linalg.svd(projection.toarray())[0][:, : round(projection.trace())]
    return sparse.csr_array(basis.T @ projection), sparse.csr_array(basis)
