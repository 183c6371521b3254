import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.cli import main
from gequiv.models.intervals import calibration, half_widths
from tests.sweep.configs import INPUTS, LEFT, RIGHT, pair_config

ONE = gq.groups.cyclic(1).trivial()
NOISE = np.random.default_rng(1).normal(size=(2, 500))
TABLE = INPUTS.assign(a=LEFT + NOISE[0], b=RIGHT + 3 * NOISE[1], c=1e3 * (LEFT + RIGHT + NOISE[0]))
CROSSED = {"generators": [{"cycles": [["left", "right"], ["a", "b"]]}]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    tables = pair_config(["a", "b", "c"], {"check_symmetry": False}) | {"symmetry": CROSSED}
    gq.run_sweep(tables, folder := tmp_path_factory.mktemp("intervals"), TABLE, report=False)
    return folder


@pytest.mark.parametrize("rows", [9, 19, 500, 20_000])
def test_the_level_is_never_below_the_one_asked_for_and_hardly_above(rows):
    table = calibration(-np.random.default_rng(0).permutation(rows)[:, None] - 1.0, ONE)
    for coverage in (0.05, 0.5, 0.8, 0.9):
        (rank,) = half_widths(table, coverage)
        least = np.ceil(coverage * (rows + 1) - 1e-9)
        assert least <= rank <= least + (0.021 * (rows - least) if rows > 500 else 0)


def test_every_image_of_the_rows_is_covered_under_a_rotation():
    turn = gq.Rep.from_matrices([[[-0.5, -(0.75**0.5)], [0.75**0.5, -0.5]]])
    residuals = np.random.default_rng(0).normal(size=(300, 1)) * [0.866, 0.5]
    widths = half_widths(calibration(residuals, turn), 0.9)
    for matrix in turn.matrices():
        assert (np.abs(residuals @ matrix.T) <= widths + 1e-12).mean(axis=0).min() >= 0.9


def test_intervals_are_the_test_rows_quantiles_and_move_with_the_group(finished):
    predictor, test = gq.load(finished), TABLE[300:]
    bounds = predictor.predict(test, coverage=0.9)
    assert list(bounds) == ["a", "b", "c", "a_low", "a_high", "b_low", "b_high", "c_low", "c_high"]
    errors = np.sort((bounds[["a", "b", "c"]] - test[["a", "b", "c"]]).abs(), axis=0)[180]
    widths = (bounds.filter(like="high").to_numpy() - bounds.filter(like="low").to_numpy()) / 2
    np.testing.assert_allclose(widths, [errors[[1, 1, 2]]] * 200, rtol=1e-4)
    moved = predictor.predict(test.assign(left=test["right"], right=test["left"]), coverage=0.9)
    np.testing.assert_allclose(moved[["a_low", "a_high"]], bounds[["b_low", "b_high"]], atol=1e-4)


def test_copies_that_were_held_out_together_count_once(tmp_path):
    tables = pair_config(["c"], split="orbit", test=0.2, validation=0, ignore=["a", "b"])
    gq.run_sweep(tables, tmp_path, pd.concat([TABLE[:25]] * 20), report=False)
    with pytest.raises(gq.InputError, match="this run has 5"):
        gq.load(tmp_path).predict(TABLE, coverage=0.9)


def test_the_command_keeps_an_empty_row_empty(finished, tmp_path):
    (file := tmp_path / "new.csv").write_text("left,right\n1,2\n,\n2,1\n")
    with pytest.raises(SystemExit, match="0"):
        main(
            ["predict", str(finished), str(file), "--out", f"{tmp_path}/p.csv", "--coverage", "0.9"]
        )
    written = pd.read_csv(tmp_path / "p.csv")
    assert (written["c_low"] < written["c"]).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("coverage", "message"),
    [
        (0.999, "needs 999 held-out rows, and this run has 200. Ask for 0.995024 or less"),
        *((wrong, "between 0 and 1") for wrong in (90, 0, 1, True, "0.9", float("nan"))),
    ],
)
def test_a_level_that_cannot_be_met_is_refused(finished, coverage, message):
    with pytest.raises(gq.InputError, match=message):
        gq.load(finished).predict(TABLE, coverage)


@pytest.mark.parametrize(
    ("data", "message"),
    [({"test": 0}, "has none on record"), ({"task": "classification"}, "predicts classes")],
)
def test_a_run_without_intervals_says_why(tmp_path, data, message):
    table = INPUTS.assign(y=1 * (LEFT + RIGHT > 0))
    gq.run_sweep(pair_config(["y"], **data), tmp_path, table, report=False)
    with pytest.raises(gq.InputError, match=message):
        gq.load(tmp_path).predict(INPUTS, coverage=0.9)
