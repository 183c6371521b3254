"""`[data] weight`."""

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from tests.sweep.configs import table, table_config

WEIGHTS = np.random.default_rng(1).integers(1, 4, 120)
ERRORS = ["train_mse", "val_mse", "test_mse", "test_relative_rmse", "val_loss"]


def sweep(frame, folder, data=(), **grid):
    tables = table_config(**grid)
    tables["data"] |= {"weight": "w"} if "w" in frame else {}
    tables["data"] |= dict(data)
    tables["train"]["steps"] = 20
    return gq.run_sweep(tables, folder, frame, report=False)


def test_weights_of_0_and_1_give_the_sweep_of_the_kept_rows(tmp_path):
    with pytest.warns(UserWarning, match=f"Left out {(WEIGHTS == 1).sum()} of the rows"):
        got = sweep(table().assign(w=WEIGHTS > 1), tmp_path / "weighted")
    wanted = sweep(table()[WEIGHTS > 1], tmp_path / "kept")
    pd.testing.assert_frame_equal(got[ERRORS], wanted[ERRORS], rtol=1e-4)


@pytest.mark.costly
@pytest.mark.parametrize("grid", [{"kind": ["augmented"]}, {"optimizer": ["lm"]}])
def test_a_whole_weight_repeats_its_row_in_training_and_in_every_error(grid, tmp_path):
    frame = (table()[["left", "right"]] - 50) / 10
    frame["energy"] = np.sin(frame["left"] * frame["right"])
    sizes = {"validation": WEIGHTS[70:90].sum(), "test": WEIGHTS[90:].sum(), "scale": "none"}
    wanted = sweep(frame.loc[frame.index.repeat(WEIGHTS)], tmp_path / "repeated", sizes, **grid)
    weighted, unscaled = frame.assign(w=WEIGHTS), {"scale": "none"}
    got = sweep(weighted, tmp_path / "weighted", unscaled, samples=[70, 60], **grid)
    pd.testing.assert_frame_equal(got[ERRORS][:1], wanted[ERRORS], rtol=1e-3)
    assert gq.load(tmp_path / "weighted").features == ["left", "right"]
    with pytest.raises(gq.InputError, match="data have changed"):
        sweep(frame.assign(w=WEIGHTS**2), tmp_path / "weighted", unscaled, samples=[70, 60], **grid)


def test_a_test_file_without_the_column_counts_its_rows_alike(tmp_path):
    table()[100:].to_csv(tmp_path / "test.csv", index=False)
    data = {"test": None, "test_path": str(tmp_path / "test.csv")}
    with pytest.warns(UserWarning, match="has no column 'w'"):
        row = sweep(table().assign(w=WEIGHTS)[:100], tmp_path / "run", data).iloc[0]
    errors = gq.load(tmp_path / "run").predict(table().assign(w=1))["energy"] - table()["energy"]
    assert row["test_mse"] == pytest.approx((errors[100:] ** 2).mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("weights", "data", "message"),
    [
        (WEIGHTS - 2, {}, "the weight -1 is negative"),
        (0, {}, "Every weight in column 'w'"),
        (np.where(WEIGHTS == 1, np.nan, 1), {}, "column 'w'.*drop_bad_rows"),
        ("heavy", {}, "column 'w'"),
        (1, {"weight": "ww"}, "Did you mean 'w'"),
        (1, {"weight": "energy"}, "in data.targets and data.weight"),
        (1, {"inputs": ["left", "right", "w"]}, "in data.inputs and data.weight"),
    ],
)
def test_bad_weights(weights, data, message, tmp_path):
    with pytest.raises(gq.InputError, match=message):
        sweep(table().assign(w=weights), tmp_path, data)
