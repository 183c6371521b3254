import pickle

import numpy as np
import pytest

import gequiv as gq

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from gequiv.interop.sklearn import EquivariantClassifier, EquivariantRegressor

RING = gq.groups.cyclic(3).natural()
X = np.random.default_rng(0).normal(size=(150, 3))
SMALL = {"width": 8, "steps": 200}


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [EquivariantRegressor, EquivariantClassifier])
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator(**SMALL), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_trains_as_a_config_does_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    y = np.roll(X, 1, axis=1) * X
    model = pickle.loads(pickle.dumps(EquivariantRegressor(RING, RING, **SMALL).fit(X, y)))
    assert not any(tmp_path.iterdir())
    (perm,) = RING.generators.perms
    tables = {"data": {"test": 0, "validation": 0}, "model": {"width": 8}, "train": {"steps": 200}}
    tables["symmetry"] = {"generators": [{"perm": perm, "output_perm": perm}]}
    gq.run_sweep(tables, "run", (X, y), report=False)
    np.testing.assert_array_equal(model.predict(X), gq.load("run")(X))


def test_settings_are_attributes_and_test_rows_give_intervals():
    model = EquivariantRegressor(RING, **SMALL)
    model.test = 0.2
    assert (model.width, clone(model).test) == (8, 0.2)
    bounds = model.fit(X, X.max(axis=1)).predictor_.predict(X, coverage=0.9)
    assert (bounds["y_low"] < model.predict(X)).all()


def test_classes_move_with_the_group():
    turns = gq.groups.cyclic(12).natural()  # with more than ten classes, "10" sorts before "2"
    x = 4 * np.eye(12)[np.arange(120) % 12] + np.random.default_rng(0).normal(size=(120, 12)) / 4
    labels = np.array(list("abcdefghijkl"))[x.argmax(axis=1)]
    model = EquivariantClassifier(turns, turns, **SMALL).fit(x, labels)
    assert model.score(x, labels) == 1
    moved = model.predict_proba(np.roll(x, 1, axis=1))
    np.testing.assert_allclose(moved, np.roll(model.predict_proba(x), 1, axis=1), atol=1e-5)


@pytest.mark.slow
def test_pipelines_and_searches():
    y = np.abs(X).sum(axis=1)
    pipeline = make_pipeline(FunctionTransformer(np.abs), EquivariantRegressor(RING, **SMALL))
    assert cross_val_score(clone(pipeline), X, y, cv=3).min() > 0.95
    search = GridSearchCV(pipeline, {"equivariantregressor__learning_rate": [1e-7, 0.03]}, cv=3)
    assert search.fit(X, y).best_params_ == {"equivariantregressor__learning_rate": 0.03}


@pytest.mark.slow
def test_the_kind_auto_pickles():
    model = EquivariantRegressor(RING, kind="auto", depth=1, **SMALL).fit(X, X.max(axis=1))
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predictor_.model.members
    assert copy.score(X, X.max(axis=1)) == model.score(X, X.max(axis=1)) > 0.9


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (EquivariantRegressor(step=3), "no setting 'step'. Did you mean 'steps'"),
        (EquivariantRegressor(RING + RING), "rep_in acts on 6 features, and there are 3"),
        (EquivariantRegressor(None, RING), "rep_out needs rep_in"),
        (EquivariantRegressor(RING.group), "rep_in is a gequiv.Rep"),
        (EquivariantClassifier(RING, RING), "rep_out acts on 3 features, and there are 2"),
    ],
)
def test_bad_arguments(model, message):
    with pytest.raises(gq.InputError, match=message):
        model.fit(X, 1 * (X[:, 0] > 0))
    with pytest.raises(NotFittedError):
        model.predict(X)
