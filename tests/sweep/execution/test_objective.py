"""The column `objective`, against the loaded model's own loss and path norm."""

import numpy as np
import pytest
from scipy.special import log_softmax

import gequiv as gq
from gequiv.datasets.rows import CodedRows
from gequiv.groups import symmetric
from gequiv.sweep.execution import augmentation
from tests.sweep.configs import config, table, table_config

PENALTY = 1e-3


def charge(predict):
    return PENALTY * float(gq.path_norm(predict.model)) ** 2


@pytest.mark.costly
@pytest.mark.parametrize(
    ("kind", "train"), [("averaged", {"patience": 4}), ("augmented", {"batch_size": 8})]
)
def test_it_is_the_weighted_scaled_loss_plus_the_penalty(tmp_path, kind, train):
    frame = table().assign(w=np.random.default_rng(1).uniform(1, 9, 120))
    frame["energy"] += frame["left"]  # so that the rows' images score otherwise
    tables = table_config(kind=[kind], width=[3, 4])
    tables["data"]["weight"] = "w"
    tables["train"] = {"steps": 40, "penalty": PENALTY, "check_symmetry": False} | train
    results, rows = gq.run_sweep(tables, tmp_path, frame, report=False), frame[:70]
    swapped = rows.rename(columns={"left": "right", "right": "left"})
    for run, objective in zip(results["run"], results["objective"], strict=True):
        predict = gq.load(tmp_path, run)
        sets = [rows, swapped] if kind == "augmented" else [rows]
        misses = [predict.predict(part)["energy"] - part["energy"] for part in sets]
        loss = np.average(np.square(misses).mean(0), weights=rows["w"]) / predict.scaling.y_scale**2
        assert objective == pytest.approx(loss.item() + charge(predict), rel=1e-4)


def test_a_classifiers_is_its_cross_entropy(tmp_path):
    frame, tables = table().drop(columns="energy"), table_config()
    tables["data"] |= {"targets": ["mood"], "task": "classification"}
    tables["train"] = {"steps": 20, "penalty": PENALTY}
    objective = gq.run_sweep(tables, tmp_path, frame, report=False)["objective"].item()
    predict, rows = gq.load(tmp_path), frame[:70]
    logs = log_softmax(predict(rows[["left", "right"]].to_numpy()), axis=1)
    loss = -np.where(rows["mood"] == "wild", logs[:, 1], logs[:, 0]).mean()
    assert objective == pytest.approx(loss + charge(predict), rel=1e-4)


def test_it_is_what_a_full_batch_solver_last_saw(tmp_path):
    tables = config(model={"kind": "augmented"}, train={"optimizer": "lbfgs", "steps": 5})
    objective = gq.run_sweep(tables, tmp_path, report=False)["objective"].item()
    last = (tmp_path / "history.csv").read_text().splitlines()[-1].split(",")[2]
    assert objective == pytest.approx(float(last), rel=1e-9)


def test_too_many_images_are_sampled_evenly(monkeypatch):
    rep = symmetric(5).natural()
    # Both rows and columns differ, so a sample that favours some rows or elements shows.
    rows = CodedRows(np.add.outer(np.linspace(0, 4, 100), np.arange(5.0)), np.ones((100, 1)))
    reps = rep, rep.group.sign()
    whole = augmentation.augmented_rows(100, *reps, held=100).of(rows, *reps)
    np.testing.assert_array_equal(whole.x, rep.orbit(rows.x).reshape(-1, 5))
    np.testing.assert_array_equal(whole.y, reps[1].orbit(rows.y).reshape(-1, 1))
    monkeypatch.setattr(augmentation, "MAX_VALUES", 1)
    some = augmentation.augmented_rows(100, *reps, held=3000).of(rows, *reps)
    assert len(some.x) == 3000
    np.testing.assert_allclose(some.x.mean(0), whole.x.mean(0), atol=0.15)
    assert abs(some.y.mean()) < 0.1  # as many odd elements as even ones
