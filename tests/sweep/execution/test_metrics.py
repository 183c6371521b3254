"""Errors that would flatter: of lopsided classes, and of targets of unlike sizes."""

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.sweep.execution import preparation
from tests.sweep.configs import INPUTS, LEFT, RIGHT, pair_config, shown


@pytest.mark.costly
@pytest.mark.parametrize("weighted", [False, True])
def test_a_classifier_is_held_against_the_commonest_class(tmp_path, weighted):
    score = LEFT + RIGHT + np.random.default_rng(1).normal(0, 0.5, 500)
    labels = np.where(score >= np.sort(score[-200:])[-6], "fault", "fine")  # 3 % of the test rows
    weight = np.random.default_rng(2).uniform(1, 5, 500) if weighted else np.ones(500)
    frame = INPUTS.assign(y=labels, w=weight) if weighted else INPUTS.assign(y=labels)
    config = pair_config(["y"], task="classification", weight="w" if weighted else None)
    row = gq.run_sweep(config, tmp_path, frame).iloc[0]

    labels, weight = labels[-200:], weight[-200:]
    hits = gq.load(tmp_path).predict(INPUTS[-200:])["y"].to_numpy() == labels
    recalls = [np.average(hits, weights=weight * (labels == name)) for name in ("fault", "fine")]
    majority = np.average(labels == "fine", weights=weight) if weighted else 0.97
    assert row["test_majority_rate"] == pytest.approx(majority)
    assert row["test_balanced_accuracy"] == pytest.approx(np.mean(recalls))
    assert row["test_accuracy"] == pytest.approx(np.average(hits, weights=weight))
    for text in shown(tmp_path):
        assert all(name in text for name in ("test majority rate", "test balanced accuracy"))
        assert f"commonest class has a test error rate of {1 - majority:.3g}" in text


@pytest.mark.costly
@pytest.mark.parametrize(
    ("held_out", "rows", "name"),
    [({}, slice(300, None), "test"), ({"test": 0}, slice(450, None), "val")],
)
def test_each_target_has_its_own_error_and_the_relative_one_leads(tmp_path, held_out, rows, name):
    wanted = pd.DataFrame({"joules": 1e6 * (LEFT + RIGHT), "ripple": np.sin(9 * LEFT * RIGHT)})
    row = gq.run_sweep(pair_config(list(wanted), **held_out), tmp_path, INPUTS.join(wanted)).iloc[0]
    misses = gq.load(tmp_path).predict(INPUTS)[list(wanted)] - wanted
    rmse = (misses[rows] ** 2).mean() ** 0.5
    relative = rmse / wanted[rows].std(ddof=0)
    assert relative["joules"] < 0.2 < 0.8 < relative["ripple"]
    for target in wanted:
        assert row[f"{name}_rmse[{target}]"] == pytest.approx(rmse[target], rel=1e-4)
        assert row[f"{name}_relative_rmse[{target}]"] == pytest.approx(relative[target], rel=1e-4)
    summary, page = shown(tmp_path)
    assert f"ripple {relative['ripple']:.3g} {rmse['ripple']:.3g} joules" in summary
    for text in (summary, page[page.index("<h1>") :]):
        assert text.index("relative RMSE") < text.index(" MSE")
        assert f"{relative['joules']:.3g}" in text


def test_errors_do_not_depend_on_how_the_rows_are_chunked(tmp_path, monkeypatch):
    sizes = {"samples": 2500, "test_samples": 2500, "validation_samples": 50}
    config = {"data": {"target": "swirl", **sizes}, "model": {"width": 2}, "train": {"steps": 2}}
    whole = gq.run_sweep(config, tmp_path / "whole", report=False)
    monkeypatch.setattr(preparation, "CHUNK_VALUES", 1)
    parts = gq.run_sweep(config, tmp_path / "parts", report=False)
    pd.testing.assert_frame_equal(parts, whole, rtol=1e-12)
