"""Sets of rounded points on which an orthogonal representation acts, as `points @ matrix`.

Nothing here lists the group. Points are rows whose entries are of order 1, so that one absolute
tolerance serves.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, lsqr
from scipy.spatial import KDTree

from gequiv.errors import InputError, LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels, walk

MAX_CLOSURE_ENTRIES = 2**23


def row_norms(rows: np.ndarray) -> np.ndarray:
    """Euclidean norms along the last axis that neither overflow nor underflow."""
    return np.hypot.reduce(rows, axis=-1, initial=0.0)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row over its norm. A zero row stays zero."""
    norms = row_norms(rows)
    return rows / np.where(norms > 0, norms, 1)[:, None]


def sums_by(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, ...): the sum of the values that have each label."""
    sums = np.zeros((count, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums


def firsts(labels: np.ndarray) -> np.ndarray:
    """The position at which each label first occurs."""
    return np.unique(labels, return_index=True)[1]


def cluster(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Label the points that steps of at most `tolerance` connect, in order of first occurrence."""
    # Gaps in a few projections split most clusters apart in n log n, however many points coincide.
    labels = np.zeros(len(points), int)
    directions = unit_rows(np.sin(np.arange(1, 4 * points.shape[1] + 1) ** 2.0).reshape(4, -1))
    for shadow in directions @ points.T:
        order = np.lexsort((shadow, labels))
        gaps = (np.diff(labels[order]) > 0) | (np.diff(shadow[order]) > tolerance)
        labels[order[:1]] = 0
        labels[order[1:]] = np.cumsum(gaps)
    leaders = firsts(labels)[labels]
    loose = np.isin(labels, labels[np.linalg.norm(points - points[leaders], axis=1) > tolerance])
    if not loose.any():
        return np.unique(leaders, return_inverse=True)[1]
    close = KDTree(points[loose]).query_pairs(tolerance, output_type="ndarray")
    pairs = np.flatnonzero(loose)[close]
    tight = np.flatnonzero(~loose)
    labels = _connected(len(points), np.r_[tight, pairs[:, 0]], np.r_[leaders[tight], pairs[:, 1]])
    reach = np.linalg.norm(points - points[firsts(labels)[labels]], axis=1).max()
    if reach > tolerance**0.5:
        raise InputError(
            f"At a tolerance of {tolerance:.3g}, chains of close neurons join some that are "
            f"{reach:.2g} apart. Build the ReluNet with a smaller tolerance=."
        )
    return labels


def _connected(count: int, ends: np.ndarray, other_ends: np.ndarray) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(ends)), (ends, other_ends)), shape=(count, count))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(firsts(labels)[labels], return_inverse=True)[1]


def _with_images(points: np.ndarray, action: Generators) -> np.ndarray:
    return np.vstack([points, *(points @ matrix for matrix in action.matrices)])


def closure(points: np.ndarray, action: Generators, tolerance: float) -> np.ndarray:
    """`points`, followed by the rest of their orbits."""
    while len(points):
        candidates = _with_images(points, action)
        leaders = firsts(cluster(candidates, tolerance))
        fresh = candidates[leaders[leaders >= len(points)]]
        if not len(fresh):
            break
        if points.size + fresh.size > MAX_CLOSURE_ENTRIES:
            raise LimitError(
                f"The orbits of these neurons hold more than {MAX_CLOSURE_ENTRIES:,} weights. Use "
                "a narrower net, or a subgroup: rep.restrict(H)."
            )
        points = np.vstack([points, fresh])
    return points


def match(points: np.ndarray, action: Generators, tolerance: float) -> np.ndarray:
    """(1 + generators, n): cluster labels of the points, then of their images under each generator.

    The points' own labels come first, so a larger label marks an image that is not among them. Two
    points share a label just when their images do, even if their distance is on the tolerance.
    """
    count = len(points)
    labels = cluster(_with_images(points, action), tolerance).reshape(1 + len(action), count)
    while count:
        leaders = np.empty_like(labels)
        for row, row_labels in zip(leaders, labels, strict=True):
            _, first, inverse = np.unique(row_labels, return_index=True, return_inverse=True)
            row[:] = first[inverse]
        if (leaders == leaders[0]).all():
            break
        partners = labels[:, leaders]
        ends = np.broadcast_to(labels[:, None], partners.shape)
        labels = _connected(labels.max() + 1, ends.ravel(), partners.ravel())[labels]
    return labels


def symmetrized(rows: np.ndarray, perms: np.ndarray, action: Generators) -> np.ndarray:
    """The nearest array in which `rows @ matrix` is `rows[perm]` for every generator.

    That is the group average of `rows`. Each orbit is as accurate as its own size allows.
    """
    inverses = np.argsort(perms, axis=1)
    shape = rows.shape

    def defects(flat: np.ndarray) -> np.ndarray:
        table = flat.reshape(shape)
        pairs = zip(action.matrices, perms, strict=True)
        return np.concatenate([(table @ matrix - table[perm]).ravel() for matrix, perm in pairs])

    def adjoint(flat: np.ndarray) -> np.ndarray:
        triples = zip(flat.reshape(-1, *shape), action.matrices, inverses, strict=True)
        return np.sum([part @ m.T - part[back] for part, m, back in triples], axis=0).ravel()

    operator = LinearOperator((len(perms) * rows.size, rows.size), defects, adjoint, dtype=float)
    orbits = orbit_labels(perms)
    for _ in range(3):  # each pass gains about 7 digits
        sizes = orbit_means(orbits, row_norms(rows))
        sizes = np.where(sizes > 0, sizes, 1)[:, None]
        residual = defects(rows / sizes)
        if np.abs(residual).max() < 1e-15:
            break
        excess = lsqr(operator, residual, atol=1e-8, btol=1e-8, iter_lim=20 * rows.size)[0]
        rows = rows - sizes * excess.reshape(shape)
    return rows


def invariant_part(vector: np.ndarray, action: Generators) -> np.ndarray:
    """The group average of one vector. A block of coordinates that averages to noise becomes 0."""
    blocks = action.components()
    sizes = np.ones(len(vector))
    for block in blocks:
        sizes[block] = row_norms(vector[block]) or 1
    mean = symmetrized((vector / sizes)[None], np.zeros((len(action), 1), int), action)[0]
    for block in blocks:
        mean[block] *= row_norms(mean[block]) > 1e-13
    return mean * sizes


def orbit_means(orbits: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n,): for each point, the mean of the (n,) values over its orbit."""
    return (np.bincount(orbits, values) / np.bincount(orbits))[orbits]


def orbit_order(perms: np.ndarray) -> np.ndarray:
    """The points orbit by orbit, each numbered as `Group.cosets` numbers its cosets."""
    moves = np.argsort(perms, axis=1).tolist()
    return np.array(
        [point for start in firsts(orbit_labels(perms)) for point in walk(moves, start)]
    )
