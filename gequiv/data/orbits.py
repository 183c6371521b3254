"""Which rows are images of each other under the group."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse, spatial
from scipy.sparse import csgraph

from gequiv.data.scaling import standard_scaling
from gequiv.errors import LimitError
from gequiv.groups import Rep
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels, pair_move

MAX_REFINED_POINTS = 1024
CHUNK_VALUES = 2**18
CHUNK_ROWS = 2048
"""Few enough that the temporaries of a narrow table stay in the cache."""


def row_orbits(x: np.ndarray, rep: Rep) -> np.ndarray:
    """(rows,): a number for each row, equal for rows that the group relates.

    Numbers follow first appearance. Unrelated rows can share one, which is harmless in a split:
    rows that only a larger group relates, or under matrices, rows that are very close.
    """
    if rep.is_signed_permutation:
        return _numbered(_hashes(x, rep.generators.take(rep.group.essential_generators)))
    return _close_orbits(x, rep)


def row_hashes(x: np.ndarray) -> np.ndarray:
    """(rows,): 64 bits for each row, equal for equal rows."""
    return _hashes(x, Generators.identity(1, x.shape[1]))


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Sorting shows that no key repeats sooner than hashing does. If many do, a sample shows it."""
    are_distinct = all(np.diff(np.sort(part)).all() for part in (keys[::16], keys))
    return np.arange(len(keys)) if are_distinct else pd.factorize(keys)[0]


def _in_chunks(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, width: int
) -> np.ndarray:
    step = min(max(16, CHUNK_VALUES // width), CHUNK_ROWS)
    return np.concatenate([function(x[start : start + step]) for start in range(0, len(x), step)])


def _mix(bits: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def _hashes(x: np.ndarray, action: Generators) -> np.ndarray:
    """An invariant hash of each row, by colour refinement. It never lists the group.

    A feature's colour starts as its value and orbit. Each round adds the other features' colours,
    weighted by the orbit of the pair. All of it is integer arithmetic, so rounding plays no part.
    """
    points = action.signed_points().astype(np.int64)
    size = points.shape[1]
    salt = _mix(orbit_labels(points).astype(np.uint64) + np.uint64(1))
    moving = np.flatnonzero((points != np.arange(size)).any(axis=0))
    rounds = 2 if 0 < len(moving) <= MAX_REFINED_POINTS else 0
    if rounds:
        local = np.searchsorted(moving, points[:, moving])
        pairs = orbit_labels(map(pair_move, local, local))
        weights = (_mix(pairs.astype(np.uint64) + np.uint64(1)) >> 43).astype(float)
        weights = weights.reshape(len(moving), -1)

    def hashed(rows: np.ndarray) -> np.ndarray:
        values = rows.T if size == action.dim else np.vstack([rows.T, -rows.T])
        colours = _mix(np.add(values, 0.0, order="C").view(np.uint64) + salt[:, None])
        own = colours[moving]
        for _ in range(rounds):  # 21 + 21 + 10 bits: the float64 product is exact
            own = _mix(own + (weights.T @ (own >> 43).astype(float)).astype(np.uint64))
        colours[moving] = own
        return colours.sum(axis=0)

    return _in_chunks(hashed, x, size)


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

    keys = _in_chunks(lambda rows: invariants((rows - shift) / scale), x, max(rep.dim, 4 * order))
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
            return _numbered(labels)
        tolerance /= 10


def _clusters(cells: np.ndarray) -> np.ndarray:
    """Connect the rows whose grid cells touch."""
    cell_of = pd.factorize(row_hashes(cells))[0]
    occupied = np.empty((cell_of.max() + 1, cells.shape[1]))
    occupied[cell_of] = cells
    pairs = spatial.KDTree(occupied).query_pairs(1.5, p=np.inf, output_type="ndarray")
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(occupied),) * 2)
    return csgraph.connected_components(graph, directed=False)[1][cell_of]
