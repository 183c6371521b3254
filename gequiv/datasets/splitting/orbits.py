"""Which rows are images of each other under the group."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from gequiv.chunks import map_chunks
from gequiv.datasets.scaling import standard_scaling
from gequiv.errors import LimitError
from gequiv.groups import Rep
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels, pair_move

MAX_REFINED_POINTS = 1024
SAMPLED_VALUES = 2**19
CHUNK_VALUES = 2**18
CHUNK_ROWS = 2048
"""Few enough that the temporaries of a narrow table stay in the cache."""


def row_orbits(x: np.ndarray, rep: Rep, exact: bool = False) -> np.ndarray:
    """(rows,): a number for each row, equal for rows that the group relates.

    Numbers follow first appearance. Unrelated rows can share one, which is harmless in a split:
    rows that only a larger group relates, or rows that are very close. With `exact`, images under
    signed permutations must match to the last bit.
    """
    if not rep.is_signed_permutation:
        return _close_orbits(x, rep)
    points = _SignedFeatures.of(rep.generators.take(rep.group.essential_generators))
    labels = pd.factorize(_hashes(x, points))[0]
    return labels if exact else _with_rounded_copies(x, labels, rep, points)


def first_rows(labels: np.ndarray) -> np.ndarray:
    """Where each number first appears, if they appear in order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))


def row_hashes(x: np.ndarray) -> np.ndarray:
    """(rows,): 64 bits for each row, equal for equal rows."""
    return _hashes(x, _SignedFeatures.of(Generators.identity(1, x.shape[1])))


def chunk_size(width: int) -> int:
    """How many rows to take at a time, if `width` values are made for each."""
    return min(max(16, CHUNK_VALUES // width), CHUNK_ROWS)


def _mix(bits: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


class _SignedFeatures(NamedTuple):
    """A signed permutation group as it moves the features and, if need be, their negatives."""

    salt: np.ndarray
    """(points,): 64 bits, equal within an orbit."""
    moving: np.ndarray
    """The positions of those that some generator moves. Empty if they are too many to pair."""
    weights: np.ndarray
    """(moving, moving): 21 bits, equal within an orbit of pairs."""

    @classmethod
    def of(cls, action: Generators) -> Self:
        points = action.signed_points().astype(np.int64)
        salt = _mix(orbit_labels(points).astype(np.uint64) + np.uint64(1))
        moving = np.flatnonzero((points != np.arange(len(salt))).any(axis=0))
        if not 0 < len(moving) <= MAX_REFINED_POINTS:
            return cls(salt, moving[:0], np.empty((0, 0)))
        local = np.searchsorted(moving, points[:, moving])
        pairs = orbit_labels(map(pair_move, local, local))
        weights = (_mix(pairs.astype(np.uint64) + np.uint64(1)) >> 43).astype(float)
        return cls(salt, moving, weights.reshape(len(moving), -1))

    def values(self, rows: np.ndarray) -> np.ndarray:
        """(points, rows)"""
        return rows.T if len(self.salt) == rows.shape[1] else np.vstack([rows.T, -rows.T])


def _hashes(x: np.ndarray, points: _SignedFeatures) -> np.ndarray:
    """An invariant hash of each row, by colour refinement. It never lists the group.

    A feature's colour starts as its value and orbit. Each round adds the other features' colours,
    weighted by the orbit of the pair. All of it is integer arithmetic, so rounding plays no part.
    """
    salt, moving, weights = points

    def hashed(rows: np.ndarray) -> np.ndarray:
        colours = _mix(np.add(points.values(rows), 0.0, order="C").view(np.uint64) + salt[:, None])
        refined = colours[moving]
        for _ in range(2):  # 21 + 21 + 10 bits: the float64 product is exact
            refined = _mix(refined + (weights.T @ (refined >> 43).astype(float)).astype(np.uint64))
        colours[moving] = refined
        return colours.sum(axis=0)

    return map_chunks(hashed, x, chunk_size(len(salt)))


def _with_rounded_copies(
    x: np.ndarray, labels: np.ndarray, rep: Rep, points: _SignedFeatures
) -> np.ndarray:
    """Join the exact orbits that differ only as a row does from its copy with fewer digits.

    A large table is searched only if a sample of it holds such copies.
    """
    firsts = first_rows(labels)
    count = len(firsts)
    size = min(count, max(SAMPLED_VALUES // (32 + len(points.salt)), int(10 * count**0.5)))
    sample = x[firsts[np.random.default_rng(0).choice(count, size, replace=False)]]
    if count == 1 or (sample == np.rint(sample)).all():
        return labels
    shift, scale = standard_scaling(sample, rep)

    def invariants(rows: np.ndarray) -> np.ndarray:
        return map_chunks(
            lambda chunk: _smooth_invariants((chunk - shift) / scale, points),
            rows,
            chunk_size(len(points.salt)),
        )

    if size < count and not _twins(invariants(sample)).size:
        return labels
    if not (pairs := _twins(invariants(x)[firsts])).size:
        return labels
    return pd.factorize(_components(pairs, count))[0][labels]


def _twins(keys: np.ndarray) -> np.ndarray:
    """(pairs, 2): the rows that lie far closer to each other than to the rest.

    Among dense rows a few do by chance, but then more lie nearly that close, and none counts.
    """
    keys = keys / np.maximum(keys.std(axis=0), 1e-3)
    gaps, others = scipy.spatial.KDTree(keys).query(keys, k=5)
    near, rest, others = gaps[:, :-1], np.minimum(gaps[:, -1:], 1), others[:, :-1]
    is_other = others != np.arange(len(keys))[:, None]
    for share in (0.05, 0.01):
        close = is_other & (near < share * rest)
        nearly = is_other & (near < 4 * share * rest)
        if 2 * close.sum() > nearly.sum():
            return np.stack([np.nonzero(nearly)[0], others[nearly]], axis=1)
    return np.empty((0, 2), int)


def _smooth_invariants(z: np.ndarray, points: _SignedFeatures) -> np.ndarray:
    """(rows, 4): like `_hashes`, but near for rows that are near."""
    salt, moving, weights = points
    values = points.values(z)
    others = np.zeros(values.shape)
    if len(moving):
        mixing = weights / 2**20 - 1
        others[moving] = mixing.T @ np.sin(values[moving] + 0.5) / np.sqrt(len(moving))
    keys = []
    for number in range(4):
        phase = 2 * np.pi * (_mix(salt + np.uint64(number)) / 2.0**64)
        angle = (0.4 + 0.3 * number) * values + (1.3 - 0.3 * number) * others + phase[:, None]
        keys.append(np.sin(angle).sum(axis=0))
    return np.stack(keys, axis=1)


def _close_orbits(x: np.ndarray, rep: Rep) -> np.ndarray:
    """Cluster continuous invariants, since images under matrices agree only to rounding."""
    shift, scale = standard_scaling(x, rep)
    random = np.random.RandomState(0)
    try:
        probes = rep.dual().orbit(random.normal(size=(4, rep.dim)) / np.sqrt(rep.dim))
        order = probes.shape[1]

        def invariants(z: np.ndarray) -> np.ndarray:
            return (z @ probes.reshape(-1, rep.dim).T).reshape(len(z), 4, order).max(axis=2)

    except LimitError:  # only catalogue groups get this large, and they keep lengths
        order, parts = rep.group.order, rep.orbits()
        weights = random.uniform(size=(len(parts), 4)) / len(parts)

        def invariants(z: np.ndarray) -> np.ndarray:
            return np.stack([np.linalg.norm(z[:, part], axis=1) for part in parts], 1) @ weights

    size = chunk_size(max(rep.dim, 4 * order))
    keys = map_chunks(lambda rows: invariants((rows - shift) / scale), x, size)
    return near_rows(x, keys, order)


def near_rows(x: np.ndarray, keys: np.ndarray, order: int) -> np.ndarray:
    """(rows,): equal where the (rows, few) `keys`, of deviation near 1, all but agree.

    About `order` different rows of `x` may rightly have the same keys.
    """
    distinct = ~pd.Series(row_hashes(x)).duplicated().to_numpy()
    # As wide as is harmless, to catch copies saved with few digits; narrower if rows chain up.
    tolerance = min(2e-3, 0.1 / np.sqrt(len(x)))
    while True:
        labels = _clusters(np.floor(keys / tolerance))
        if np.bincount(labels[distinct]).max() <= 4 * order + len(x) // 1000 or tolerance < 1e-10:
            return pd.factorize(labels)[0]
        tolerance /= 10


def _clusters(cells: np.ndarray) -> np.ndarray:
    """Connect the rows whose grid cells touch."""
    cell_of = pd.factorize(row_hashes(cells))[0]
    occupied = np.empty((cell_of.max() + 1, cells.shape[1]))
    occupied[cell_of] = cells
    pairs = scipy.spatial.KDTree(occupied).query_pairs(1.5, p=np.inf, output_type="ndarray")
    return _components(pairs, len(occupied))[cell_of]


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]
