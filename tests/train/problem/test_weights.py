import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests.train import cases
from tests.train.cases import HELD_OUT, WEIGHTS, X, Y, assert_same_fit, averaged, dense, stateful


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (averaged, {"penalty": 1e-3}),
        (stateful, {"batch_size": 8}),
    ],
)
def test_weights_of_0_and_1_give_the_fit_on_the_kept_rows(model, options):
    kept = WEIGHTS > 0
    spoilt = np.where(kept[:, None], Y, np.nan)
    got = gq.fit(model(), X, spoilt, sample_weight=kept, steps=10, **options)
    assert_same_fit(got, gq.fit(model(), X[kept], Y[kept], steps=10, **options))


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "optimizer"), [(averaged, "sgd"), (averaged, "lbfgs"), (dense, "sgd"), (dense, "lm")]
)
def test_a_whole_weight_repeats_its_row(model, optimizer):
    def repeated(*arrays):
        return [np.repeat(array, WEIGHTS, axis=0) for array in arrays]

    options = {"optimizer": optimizer, "steps": 6, "penalty": 1e-3 if model is averaged else 0}
    weighted = {"sample_weight": 1e30 * WEIGHTS, "validation": (*HELD_OUT, WEIGHTS)}
    wanted = gq.fit(model(), *repeated(X, Y), validation=repeated(*HELD_OUT), **options)
    assert_same_fit(gq.fit(model(), X, Y, **weighted, **options), wanted, 1e-4)


def test_weighted_classes_under_levenberg_marquardt():
    labels, options = X.argmax(axis=1), {"optimizer": "lm", "loss": "cross_entropy", "steps": 3}
    wanted = gq.fit(dense(3), X.repeat(WEIGHTS, axis=0), labels.repeat(WEIGHTS), **options)
    assert_same_fit(gq.fit(dense(3), X, labels, sample_weight=WEIGHTS, **options), wanted, 1e-4)


def test_minibatches_reach_the_weighted_least_squares():
    weight = np.exp(-np.square(X).sum(axis=1))
    root, model = weight[:, None] ** 0.5, nnx.Linear(3, 1, use_bias=False, rngs=nnx.Rngs(0))
    wanted, unweighted = np.linalg.lstsq(root * X, root * Y)[0], np.linalg.lstsq(X, Y)[0]
    got = gq.fit(model, X, Y, sample_weight=weight, batch_size=16, steps=3000).model.kernel[...]
    assert np.abs(got - wanted).max() < 0.1 * np.abs(unweighted - wanted).max()


def test_a_weighted_fit_resumes_under_the_same_weights_alone(tmp_path, sigterm_after):
    def fit(weight=WEIGHTS, **more):
        return gq.fit(averaged(), X, Y, sample_weight=weight, steps=40, batch_size=8, **more)

    cases.assert_resumes_exactly(fit, tmp_path, sigterm_after)
    with pytest.raises(gq.InputError, match="different `data`"):
        fit(WEIGHTS**2, checkpoint_dir=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sample_weight": np.where(np.arange(60) == 7, -1, 1)}, "-1 in row 7"),
        ({"sample_weight": np.where(np.arange(60) == 7, np.nan, 1)}, "nan in row 7"),
        ({"sample_weight": np.zeros(60)}, "zero in every row"),
        ({"sample_weight": np.ones((60, 1))}, r"one for each row: \(60,\)"),
        ({"sample_weight": ["a"] * 60}, "array of numbers"),
        ({"sample_weight": [[1], [1, 2]]}, "differ in shape"),
        ({"validation": (*HELD_OUT, -WEIGHTS)}, "validation weights"),
        ({"loss": lambda out, y: abs(out - y).mean()}, "Leave out the mean over rows"),
    ],
)
def test_bad_weights(change, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(averaged(), X, Y, **{"sample_weight": WEIGHTS} | change)
