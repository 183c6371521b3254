"""`load`: from a run directory to a function."""

from gequiv.models.finished.loading import read_run
from gequiv.models.finished.predictor import Predictor
from gequiv.models.finished.surface import predictor_of
from gequiv.models.kinds import KindTable, Models
from gequiv.store.files import PathLike, location


def load(directory: PathLike, run: str | None = None, *, models: Models | None = None) -> Predictor:
    """Open a finished run as a function from raw inputs to raw outputs.

    Use it to predict with a model that `run_sweep` or the command line trained. The run directory
    holds the weights, the scaling and the columns' names, so the data file is not needed.

    Args:
        directory: The run directory, as a path or a URL.
        run: An id from the column `run` of results.csv. The default is the run with the lowest
            validation loss, an equivariant or residual one if there is any, unless the data
            contradict the symmetry. For the kind "auto", the id of the best single net, which the
            summary gives, loads that net alone.
        models: The dict that `run_sweep` was given, if the run is of your own kind. No code is ever
            imported because a run directory names it.

    Returns:
        A `Predictor`, which maps (..., inputs) to (..., outputs) in the data's own units. For a
        molecule it is a `Surface`, which takes positions of shape (..., atoms, 3).

    Raises:
        InputError: If there is no such run, or it is unfinished, diverged or damaged. Also if `run`
            is left out, and there are several runs but no validation rows to choose by, or they had
            different noises or targets.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> predictor = gq.load("runs")
        >>> predictor(np.array([[1.0, -0.5], [-0.5, 1.0]])).round(1)
        array([[1.],
               [1.]])
    """
    return predictor_of(read_run(location(directory), run, KindTable(models)))
