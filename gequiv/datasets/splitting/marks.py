"""Find the rows of an earlier run in another table, though they have moved or been rounded."""

from collections.abc import Sequence

import numpy as np
import scipy

from gequiv.chunks import map_chunks
from gequiv.datasets.splitting.orbits import chunk_size
from gequiv.groups import Rep
from gequiv.store.run_directory.splits import Marks

UNSEEN, VALIDATED, TRAINED = range(3)
MAX_IMAGES = 2**22
PROBES = 4


def marks_of(trained: np.ndarray, validated: np.ndarray) -> Marks:
    """Of the (rows, inputs) that a run directory trains on, and that it chooses among runs by."""
    sample = trained[:: 1 + len(trained) // 1024]
    shift = sample[0]
    spread = np.abs(sample - shift).mean(axis=0)
    probes = np.random.RandomState(0).normal(size=(len(shift), PROBES)) / np.sqrt(len(shift))
    probes /= np.where(spread > 0, spread, np.inf)[:, None]
    return Marks(
        shift,
        probes,
        _projected(trained, shift, probes).astype(np.float32),
        _projected(validated, shift, probes).astype(np.float32),
    )


def earlier_use(x: np.ndarray, rep: Rep | None, known: Sequence[Marks]) -> np.ndarray:
    """(rows,): UNSEEN, VALIDATED or TRAINED. A row's images under `rep` count, if they are few."""
    use = np.full(len(x), UNSEEN)
    if rep and not (rep.group.is_listable and rep.group.order * len(x) <= MAX_IMAGES):
        rep = None
    order = rep.group.order if rep else 1
    for marks in (marks for marks in known if len(marks.shift) == x.shape[1]):

        def images(rows: np.ndarray, marks: Marks = marks) -> np.ndarray:
            moved = np.asarray(rep.orbit(rows)).reshape(-1, rep.dim) if rep else rows
            return _projected(moved, marks.shift, marks.probes)

        points = map_chunks(images, x, chunk_size(order * x.shape[1]))
        # In few dimensions the rows lie close, and a wide margin would take each for an old one.
        spacing = (order * len(marks.trained)) ** (-1 / min(PROBES, x.shape[1]))
        margin = float(np.clip(0.03 * spacing, 2e-6, 5e-3))
        for level, old in ((VALIDATED, marks.validated), (TRAINED, marks.trained)):
            tree = scipy.spatial.KDTree(np.unique(np.nan_to_num(old), axis=0))
            gaps = tree.query(np.nan_to_num(points), p=np.inf, distance_upper_bound=margin)[0]
            use = np.maximum(use, level * np.isfinite(gaps).reshape(len(x), order).any(axis=1))
    return use


def _projected(x: np.ndarray, shift: np.ndarray, probes: np.ndarray) -> np.ndarray:
    return map_chunks(lambda rows: (rows - shift) @ probes, x, chunk_size(len(shift)))
