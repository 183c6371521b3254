"""Results that would flatter: a wrong symmetry, lopsided classes, and targets of unlike sizes."""

import warnings

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.report import summarize
from gequiv.sweep.execution import preparation
from gequiv.sweep.planning import checks
from gequiv.sweep.planning.plan import plan
from tests.sweep.configs import SWAP

LEFT, RIGHT = np.random.default_rng(0).normal(size=(2, 500))
INPUTS = pd.DataFrame({"left": LEFT, "right": RIGHT})


def tables(targets, train=(), **data):
    return {
        "data": {"targets": targets, "split": "tail", "test": 200, "validation": 50, **data},
        "symmetry": SWAP,
        "model": {"width": 4},
        "train": {"steps": 100, **dict(train)},
    }


def shown(folder):
    """The summary and the page, each on one line."""
    texts = summarize(folder), (folder / "report.html").read_text("utf-8")
    return [" ".join(text.split()) for text in texts]


DIFFERENCE = INPUTS.assign(y=LEFT - RIGHT)
MODELS = {
    "tied": lambda rep_in, rep_out, run, rngs: gq.nn.GroupAveragedMLP(rep_in, 2, rngs=rngs),
    "free": lambda rep_in, rep_out, run, rngs: nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs),
}


@pytest.mark.parametrize("kinds", [["averaged"], ["len", "augmented", "tied"]])
def test_a_contradicted_symmetry_is_refused_if_every_run_relies_on_it(kinds, tmp_path):
    config = tables(["y"]) | {"sweep": {"kind": kinds}}
    with pytest.raises(gq.InputError, match="contradict generator 0.*sign on 'y'.*check_symmetry"):
        gq.run_sweep(config, tmp_path / "run", DIFFERENCE, models=MODELS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["residual", "free"])
def test_a_run_that_can_break_the_symmetry_lets_the_sweep_begin(kind):
    config = read_config(tables(["y"]) | {"sweep": {"kind": ["len", kind]}})
    (warning,) = checks.checked_before_training(plan(config, DIFFERENCE, MODELS))
    assert "contradict generator 0" in warning


def test_once_it_is_contradicted_the_validation_loss_alone_chooses(tmp_path, monkeypatch):
    def swept(**train):
        config = tables(["y"], train) | {"sweep": {"kind": ["averaged", "plain"]}}
        results = gq.run_sweep(config, tmp_path, DIFFERENCE, report=not train)
        plain = results.set_index("kind")["run"]["plain"]
        assert gq.report.best_run(results) == gq.load(tmp_path).run == plain

    with pytest.warns(UserWarning, match="contradict generator 0.*validation loss alone"):
        swept()
    assert all("The data contradict generator 0" in text for text in shown(tmp_path))
    monkeypatch.delattr(checks, "contradictions")  # neither of these calls may check
    with pytest.warns(UserWarning, match="contradict generator 0"):
        swept(check_symmetry=True)
    swept(check_symmetry=False)
    assert "contradict" not in summarize(tmp_path)


@pytest.mark.costly
def test_a_directory_that_was_begun_resumes_though_it_is_contradicted(tmp_path):
    gq.run_sweep(tables(["y"], {"check_symmetry": False}), tmp_path, DIFFERENCE, report=False)
    with pytest.warns(UserWarning, match="contradict generator 0"):
        gq.run_sweep(tables(["y"]), tmp_path, DIFFERENCE, report=False)


def test_the_check_never_sees_the_test_rows(tmp_path):
    y = np.where(np.arange(500) < 300, LEFT + RIGHT, 9 * (LEFT - RIGHT))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The data contradict")
        gq.run_sweep(tables(["y"]), tmp_path, INPUTS.assign(y=y), report=False)
    assert "contradict" not in summarize(tmp_path)


@pytest.mark.costly
@pytest.mark.parametrize("weighted", [False, True])
def test_a_classifier_is_held_against_the_commonest_class(tmp_path, weighted):
    score = LEFT + RIGHT + np.random.default_rng(1).normal(0, 0.5, 500)
    labels = np.where(score >= np.sort(score[-200:])[-6], "fault", "fine")  # 3 % of the test rows
    weight = np.random.default_rng(2).uniform(1, 5, 500) if weighted else np.ones(500)
    frame = INPUTS.assign(y=labels, **{"w": weight} if weighted else {})
    config = tables(["y"], task="classification", **{"weight": "w"} if weighted else {})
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
    row = gq.run_sweep(tables(list(wanted), **held_out), tmp_path, INPUTS.join(wanted)).iloc[0]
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
