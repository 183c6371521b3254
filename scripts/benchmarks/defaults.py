"""`gequiv train` on configs that name only the data and the symmetry, beside scikit-learn.

The peers keep their defaults too, except that the MLP and both classifiers stop early. They get
scaled rows, and the rows' images. Ethanol has no peer, and its config sets a width and steps.
"""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

import gequiv as gq
from benchmarks.tables import EXPERIMENTS, Problem, data_folder, regressions
from benchmarks.timing import print_row
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan

SEEDS = 3
MAX_IMAGES = 6
COVERAGE = 0.9


def run(options: Namespace) -> None:
    def is_wanted(name: str) -> bool:
        return any(text in name for text in options.only or [""])

    warnings.simplefilter("ignore")
    print(f"Medians over {SEEDS} seeds, with the seconds of the whole command, or of `fit`.\n")
    print_row("data, rows", "target", "gequiv", "boosting", "MLP", "90 % intervals", header=True)
    for problem in (problem for problem in regressions() if is_wanted(problem.name)):
        *sides, covered = _medians(partial(_regression, problem))
        cells = [f"{error:.3f} ({seconds:.0f} s)" for error, seconds in sides]
        print_row(problem.name, f"{problem.target:.3f}", *cells, f"{covered[0]:.1%}")
    if is_wanted(name := "poker, 25,010"):
        cells = [f"{accuracy:.2%} ({seconds:.0f} s)" for accuracy, seconds in _medians(_poker)]
        print_row(name, "99.9%", *cells, "")
    if is_wanted(name := "ethanol, 1,000"):
        ((error, seconds),) = _medians(_ethanol)
        print_row(name, "12", f"{error:.1f} ({seconds:.0f} s)", "", "", "")


def _medians(measure: Callable[[int], list[tuple[float, float]]]) -> np.ndarray:
    """Each seed's figures go to standard error."""
    figures = []
    for seed in range(SEEDS):
        figures.append(measure(seed))
        print(f"seed {seed}: {np.round(figures[-1], 4).tolist()}", file=sys.stderr, flush=True)
    return np.median(figures, axis=0)


@contextmanager
def _trained(config: dict, seed: int) -> Iterator[tuple[Path, float]]:
    """The run directory, and the seconds of a command that finds nothing compiled."""
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "config.toml")).write_text(tomli_w.dumps(config))
        command = [sys.executable, "-m", "gequiv", "train", file, "--out", Path(name, "run")]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{name}/cache"}
        began = time.perf_counter()
        subprocess.run(
            [*command, "--set", f"train.seed={seed}"], env=cold, check=True, capture_output=True
        )
        yield Path(name, "run"), time.perf_counter() - began


def _regression(problem: Problem, seed: int) -> list[tuple[float, float]]:
    """Half of the test rows calibrate the intervals, and the other half measure them."""
    rng = np.random.default_rng(seed)
    drawn = rng.permutation(len(problem.pool[0]))[: problem.rows]
    seen, unseen = np.split(rng.permutation(len(problem.test[0])), 2)
    (x, y), (test_x, test_y) = (side[drawn] for side in problem.pool), problem.test
    with tempfile.TemporaryDirectory() as name:
        files = {"path": f"{name}/training.npz", "test_path": f"{name}/test.npz"}
        np.savez(files["path"], x=x, y=y)
        np.savez(files["test_path"], x=test_x[seen], y=test_y[seen])
        config = {"data": files | {"targets": ["y"]}, "symmetry": problem.symmetry}
        with _trained(config, seed) as (directory, seconds):
            predictor = gq.load(directory)
    bounds, true = predictor.predict(test_x[unseen], coverage=COVERAGE), test_y[unseen]
    low, high = (bounds.filter(like=side).to_numpy() for side in ("_low", "_high"))

    def error(predicted: np.ndarray) -> float:
        return np.sqrt(np.mean(np.square(predicted - test_y).mean(axis=0) / test_y.var(axis=0)))

    scaling, figures = predictor.scaling, [(error(predictor(test_x)), seconds)]
    x, scaled_test = ((rows - scaling.x_shift) / scaling.x_scale for rows in (x, test_x))
    x, y = _with_images(x, (y - scaling.y_shift) / scaling.y_scale, predictor)
    boosting = MultiOutputRegressor(HistGradientBoostingRegressor(random_state=seed))
    for peer in boosting, MLPRegressor(early_stopping=True, random_state=seed):
        predicted, seconds = _peer(peer, x, y, scaled_test)
        figures.append(
            (error(predicted.reshape(test_y.shape) * scaling.y_scale + scaling.y_shift), seconds)
        )
    return [*figures, (((low <= true) & (true <= high)).mean(), 0)]


def _poker(seed: int) -> list[tuple[float, float]]:
    config = _experiment("poker")
    config["data"]["seed"] = seed
    with _trained(config, seed) as (directory, seconds):
        figures = [(gq.report.read_results(directory)["test_accuracy"][0], seconds)]
        predictor = gq.load(directory)
    data = plan(read_config(config)).dataset
    x, y = _with_images(data.pool.x, data.pool.y, predictor)
    for peer in HistGradientBoostingClassifier, MLPClassifier:
        estimator = peer(early_stopping=True, random_state=seed)
        predicted, seconds = _peer(estimator, x, y.argmax(axis=1), data.test.x)
        figures.append(((predicted == data.test.y.argmax(axis=1)).mean(), seconds))
    return figures


def _ethanol(seed: int) -> list[tuple[float, float]]:
    """The mean absolute error of the forces' components, in meV/angstrom."""
    config = _experiment("ethanol")
    with _trained(config, seed) as (directory, seconds):
        surface = gq.load(directory)
    test = plan(read_config(config)).dataset.test
    forces = surface.energies_and_forces(test.x.reshape(len(test.x), -1, 3))[1]
    return [(1000 * np.abs(forces.ravel() + test.gradients.ravel()).mean(), seconds)]


def _experiment(name: str) -> dict:
    text = (EXPERIMENTS / f"{name}.toml").read_text()
    return tomllib.loads(text.replace("$GEQUIV_DATA", data_folder().absolute().as_posix()))


def _with_images(
    x: np.ndarray, y: np.ndarray, predictor: gq.Predictor
) -> tuple[np.ndarray, np.ndarray]:
    """Under every element of a small group, and under some random ones of a large one."""
    elements = np.random.default_rng(0).permutation(predictor.rep_in.group.order)[:MAX_IMAGES]
    pairs = zip((x, y), (predictor.rep_in, predictor.rep_out), strict=True)
    x, y = (np.concatenate(rows @ rep.matrices()[elements].mT) for rows, rep in pairs)
    return x, y


def _peer(
    estimator: BaseEstimator, x: np.ndarray, y: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    estimator.fit(x, y)
    seconds = time.perf_counter() - began
    return estimator.predict(test), seconds
