import tomllib
from pathlib import Path

import numpy as np
import pytest

import gequiv as gq
from gequiv.sweep.planning.checks import data_warnings
from gequiv.symmetry.screen import contradictions
from tests.datasets.helpers import configured
from tests.symmetry.scenarios import LOPSIDED, RIGHT, WRONG, draw, ordered, signed

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def screened(x, y, rep, task="regression"):
    y = y[:, None] if task == "regression" else np.eye(2)[(y > np.quantile(y, 0.9)).astype(int)]
    names = [f"c{number}" for number in range(x.shape[1] + y.shape[1])]
    return contradictions(x, y, rep, rep.group.trivial(y.shape[1]), task, names)


@pytest.mark.parametrize("name", RIGHT | LOPSIDED)
def test_a_true_symmetry_raises_no_alarm_however_the_rows_were_sampled(name):
    for seed, (rows, noise, task) in enumerate(
        [(2000, 0, "classification"), (60, 0, "regression"), (600, 0.3, "regression")]
    ):
        assert screened(*draw((RIGHT | LOPSIDED)[name], rows, noise, seed), task) == []


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_rows_that_only_touch_their_images_raise_no_alarm(task):
    swap = signed([0, 1, 2, 3, 5, 4, 6, 7, 8, 9])
    spacing = ordered(10), lambda x: -abs(x[:, 4] - x[:, 5]), swap
    for seed in range(4):
        assert screened(*draw(spacing, 2000, 0.1 * seed, seed), task) == []


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_symmetry_is_found(name):
    (verdict,) = screened(*draw(WRONG[name], 600, 0.3, 0))
    assert verdict.outcome == "disagrees"


def test_a_small_gap_is_found_where_the_fit_is_close():
    x = np.random.default_rng(0).normal(size=(600, 2))
    (verdict,) = screened(x, x[:, 0] + 1.07 * x[:, 1], gq.Rep.from_permutations([[1, 0]]))
    assert verdict.strength == pytest.approx(0.07 * (2 / (1 + 1.07**2)) ** 0.5, rel=0.1)


def test_the_wrong_generator_is_named_with_its_gap():
    x = np.random.default_rng(0).normal(size=(800, 3))
    rep = gq.Rep.from_permutations([[1, 0, 2], [0, 2, 1]])
    (verdict,) = screened(x, x[:, 0] + x[:, 1], rep)
    assert verdict.generator == 1
    assert verdict.strength == pytest.approx(1, rel=0.1)  # the deviation of b - c, over a + b's


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("tic_tac_toe", None),
        ("grid_stability", {"cycles": [["tau2", "tau3"]]}),
        ("bolt", {"output_sign": [1, -1, 1, -1, 1, 1]}),
    ],
)
@pytest.mark.usefixtures("real_data")
def test_on_public_data(name, mistake):
    tables = tomllib.loads((EXPERIMENTS / f"{name}.toml").read_text())
    assert data_warnings(configured(tables)) == []
    if mistake:
        tables["symmetry"] = {"generators": [tables["symmetry"]["generators"][0] | mistake]}
        (warning,) = data_warnings(configured(tables))
        assert "generator 0" in warning
