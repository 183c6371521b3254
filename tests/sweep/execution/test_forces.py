"""The forces' term of a molecule's loss, in the two forms that a solver may get it in."""

import tracemalloc

import jax
import numpy as np
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.datasets.scaling import Scaling
from gequiv.sweep.execution.preparation import Preparation
from gequiv.sweep.planning import sweep as planning
from gequiv.sweep.planning.plan import plan
from tests.molecules import AMMONIA, cluster, config, sample

ARRAYS = sample(AMMONIA, 30)
ARRAYS["F"] += np.random.default_rng(0).normal(0, 0.3, ARRAYS["F"].shape)  # a net force and torque


def prepared(tables, arrays):
    sweep = plan(read_config(tables), arrays)
    data = sweep.dataset
    x = data.encoding().inputs(data.pool.x)
    return sweep, Preparation(
        data.encoding(), Scaling.fit(x, data.pool.y, data.rep_in, data.rep_out)
    )


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("is_moved", [False, True])
def test_both_forms_give_the_same_term(is_moved):
    sweep, preparation = prepared(config(AMMONIA[0]), ARRAYS)
    data, rng = sweep.dataset, np.random.default_rng(1)
    jacobian = rng.normal(size=(data.available, 1, 6))
    elements = rng.integers(6, size=data.available)

    @jax.jit
    def terms(batch, jacobian):
        if is_moved:
            batch = batch.moved(elements, data.rep_in, data.rep_out)
        dense = batch.derivatives._replace(tangents=batch.derivatives.dense_tangents)
        return batch.derivatives.losses(jacobian), dense.losses(jacobian)

    (wanted, _), got = (
        terms(preparation.batch(data.pool, "float64", 0.5, reduces), jacobian)
        for reduces in (True, False)
    )
    np.testing.assert_allclose(got, [wanted] * 2, rtol=1e-11)


@pytest.mark.parametrize("optimizer", ["adam", "lm"])
def test_a_large_molecule_takes_a_few_numbers_for_each_row_and_pair(optimizer):
    tables = config(["C"] * 42, molecule={"permutations": []}, train={"optimizer": optimizer})
    sweep, preparation = prepared(tables, cluster(42, rows=200))
    (run,), rows = sweep.runs, sweep.dataset.pool
    assert sweep.row_values(run) < 3 * 861
    tracemalloc.start()
    preparation.batch(rows, run.dtype, 1, sweep.reduces_forces(run))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 8 * len(rows.x) * 861


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "optimizer"), [("augmented", "adam"), ("averaged", "lm")])
def test_both_forms_train_alike(kind, optimizer, tmp_path, monkeypatch):
    train = {"optimizer": optimizer, "steps": 5, "check_symmetry": False}
    tables = config(AMMONIA[0], train=train, model={"kind": kind, "width": 3})
    errors = []
    for reduces in (True, False):
        monkeypatch.setattr(planning.Sweep, "reduces_forces", lambda *_, answer=reduces: answer)
        results = gq.run_sweep(tables, tmp_path / str(reduces), ARRAYS, report=False)
        errors.append(results[["objective", "val_loss", "test_gradient_rmse"]])
    np.testing.assert_allclose(*errors, rtol=1e-7)


def test_forces_of_the_wrong_sign_are_refused_before_anything_is_written(tmp_path):
    arrays = sample()
    with pytest.raises(gq.InputError, match="contradict the forces.*holds gradients, not forces"):
        gq.run_sweep(config(train={}), tmp_path / "run", arrays | {"F": -arrays["F"]})
    assert not (tmp_path / "run").exists()
