"""A symmetry that the data contradict."""

import warnings

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.report import summarize
from gequiv.sweep.planning import checks
from gequiv.sweep.planning.plan import plan
from tests.sweep.configs import INPUTS, LEFT, RIGHT, pair_config, shown

DIFFERENCE = INPUTS.assign(y=LEFT - RIGHT)
MODELS = {
    "tied": lambda rep_in, rep_out, run, rngs: gq.nn.GroupAveragedMLP(rep_in, 2, rngs=rngs),
    "free": lambda rep_in, rep_out, run, rngs: nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs),
}


@pytest.mark.parametrize("kinds", [["averaged"], ["len", "augmented", "tied"]])
def test_a_contradicted_symmetry_is_refused_if_every_run_relies_on_it(kinds, tmp_path):
    config = pair_config(["y"]) | {"sweep": {"kind": kinds}}
    with pytest.raises(gq.InputError, match="contradict generator 0.*sign on 'y'.*check_symmetry"):
        gq.run_sweep(config, tmp_path / "run", DIFFERENCE, models=MODELS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["residual", "free"])
def test_a_run_that_can_break_the_symmetry_lets_the_sweep_begin(kind):
    config = read_config(pair_config(["y"]) | {"sweep": {"kind": ["len", kind]}})
    (warning,) = checks.checked_before_training(plan(config, DIFFERENCE, MODELS))
    assert "contradict generator 0" in warning


def test_once_it_is_contradicted_the_validation_loss_alone_chooses(tmp_path, monkeypatch):
    def swept(**train):
        config = pair_config(["y"], train) | {"sweep": {"kind": ["averaged", "plain"]}}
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
    gq.run_sweep(pair_config(["y"], {"check_symmetry": False}), tmp_path, DIFFERENCE, report=False)
    with pytest.warns(UserWarning, match="contradict generator 0"):
        gq.run_sweep(pair_config(["y"]), tmp_path, DIFFERENCE, report=False)


def test_the_check_never_sees_the_test_rows(tmp_path):
    y = np.where(np.arange(500) < 300, LEFT + RIGHT, 9 * (LEFT - RIGHT))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The data contradict")
        gq.run_sweep(pair_config(["y"]), tmp_path, INPUTS.assign(y=y), report=False)
    assert "contradict" not in summarize(tmp_path)
