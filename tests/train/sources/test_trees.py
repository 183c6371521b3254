"""Trees as inputs and targets, and losses with named terms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.sources.rows import rows_of
from tests import oracles
from tests.train import cases
from tests.train.cases import HELD_OUT, WEIGHTS, X_HELD_OUT, X, Y, assert_same_fit, averaged, dense


class Targets(NamedTuple):
    energy: np.ndarray
    forces: np.ndarray


class Split(nnx.Module):
    """`dense(3)`, with its inputs and outputs in pieces."""

    def __init__(self):
        self.net = dense(3)

    def __call__(self, x):
        out = self.net(jnp.hstack([x["q"], x["v"][0][:, None]]))
        return Targets(out[:, 0], out[:, 1:])


def pieces(x):
    return {"q": x[:, :2], "v": (x[:, 2],)}, Targets(np.sin(x[:, 0]), np.sin(x[:, 1:]))


@pytest.mark.costly
@pytest.mark.parametrize(
    "options",
    [{"batch_size": 8}, {"optimizer": "lm", "sample_weight": WEIGHTS}],
)
def test_a_tree_trains_as_its_columns_side_by_side(options):
    held_out = X_HELD_OUT, np.sin(X_HELD_OUT)
    wanted = gq.fit(dense(3), X, np.sin(X), validation=held_out, steps=6, **options)
    got = gq.fit(Split(), *pieces(X), validation=pieces(X_HELD_OUT), steps=6, **options)
    assert_same_fit(got, wanted, 1e-4)


def test_lists_of_rows_and_nested_numbers_are_arrays():
    in_arrow = pytest.importorskip("pyarrow").chunked_array([Y[:, 0]])
    nested = [tuple(row) for row in X]
    for x, y in [(nested, in_arrow), (X.tolist(), tuple(Y[:, 0])), (list(X), list(Y))]:
        rows = rows_of(x, y, None).whole()
        np.testing.assert_array_equal(rows.x, X, strict=True)
        np.testing.assert_array_equal(rows.y.reshape(Y.shape), Y, strict=True)


@pytest.mark.parametrize(
    ("x", "y", "leaves"),
    [
        ((X[0], X[1], X[2]), X[:3], 3),
        ((X[0], X[1], X[2], X[3]), (X[0], X[1], X[2], X[3]), 4),
        ([X[0], X[1], X[2]], X[:3], 1),
        ([X, X], Y, 2),
    ],
)
def test_a_tuple_is_a_tree_and_a_list_is_one_only_if_it_must_be(x, y, leaves):
    assert len(jax.tree.leaves(rows_of(x, y, None).whole().x)) == leaves


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (tuple(X), Y, "A tuple is a tree.*np.stack"),
        (X, tuple(Y), "A tuple is a tree.*np.stack"),
        (tuple(X), tuple(X), r"not a tuple\. Use np.stack"),
        (X[0], X[1], r"Use x\[None\] and y\[None\] for one example"),
    ],
)
def test_a_tuple_of_rows_and_a_lone_vector_are_refused_with_the_fix(x, y, message):
    net = gq.nn.GroupAveragedMLP(cases.REP, 4, cases.REP, rngs=nnx.Rngs(0))
    with pytest.raises(gq.InputError, match=message):
        gq.fit(net, x, y)


def test_risk_takes_trees_too():
    oracles.assert_close(gq.risk(Split(), *pieces(X)), gq.risk(dense(3), X, np.sin(X)), 1e-5)


def test_a_column_is_never_broadcast_against_a_target_in_a_tree():
    with pytest.raises(gq.InputError, match="broadcast"), jax.numpy_rank_promotion("allow"):
        gq.fit(dense(), X, {"y": Y[:, 0]}, loss=lambda out, y: (out - y["y"]) ** 2)


def test_the_keys_of_a_tree_are_part_of_its_data(tmp_path):
    model = nnx.Sequential(lambda x: x["q"], dense())
    np.savez(tmp_path / "x.npz", q=X, v=2 * X)
    gq.fit(model, np.load(tmp_path / "x.npz"), Y, steps=2, checkpoint_dir=tmp_path / "fit")
    with pytest.raises(gq.InputError, match="different `data`"):
        gq.fit(model, {"a": X, "q": 2 * X}, Y, steps=2, checkpoint_dir=tmp_path / "fit")


def terms(out, y):
    return {"square": jnp.square(out - y), "size": 0.1 * jnp.square(out[:, 0])}


@pytest.mark.costly
@pytest.mark.parametrize("options", [{"sample_weight": WEIGHTS}, {"optimizer": "lbfgs"}])
def test_terms_are_summed_and_each_is_recorded(options):
    def summed(out, y):
        return jnp.square(out - y) + 0.1 * jnp.square(out)

    options = options | {"steps": 8, "penalty": 1e-3, "validation": HELD_OUT}
    got, wanted = (gq.fit(averaged(), X, Y, loss=loss, **options) for loss in (terms, summed))
    oracles.assert_close(got.model.params, wanted.model.params, 1e-4)
    history, out = got.history, np.asarray(got.model(X_HELD_OUT))
    oracles.assert_close(history["square"] + history["size"], wanted.history["train_loss"], 1e-4)
    oracles.assert_close(history["val_loss"], wanted.history["val_loss"], 1e-4)
    assert history["val_square"][-1] == pytest.approx(np.mean((out - HELD_OUT[1]) ** 2), rel=1e-4)
    assert history["val_size"][-1] == pytest.approx(0.1 * np.mean(out**2), rel=1e-4)
    assert gq.risk(got.model, *HELD_OUT, loss=terms) == pytest.approx(history["val_loss"][-1], 1e-4)


@pytest.mark.costly
def test_trees_and_terms_resume(tmp_path, sigterm_after):
    def loss(out, y):
        return {"energy": abs(out.energy - y.energy), "forces": abs(out.forces - y.forces)}

    def fit(**more):
        return gq.fit(Split(), *pieces(X), loss=loss, steps=120, batch_size=8, **more)

    cases.assert_resumes_exactly(fit, tmp_path, sigterm_after)


TREE, TARGETS = pieces(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": TREE | {"q": X[:59, :2]}}, r"x\['q'\] has 59 rows, but x\['v'\]\[0\] has 60"),
        ({"x": {"q": TREE["q"]}}, "The model cannot take x.*KeyError: 'v'"),
        ({"x": TREE | {"v": (np.full(60, np.inf),)}}, r"Row 0 of x\['v'\]\[0\]"),
        ({"y": TARGETS._asdict()}, "Give y the structure of the outputs"),
        ({"y": TARGETS._replace(forces=X)}, "one target for each output"),
        ({"validation": (X, TARGETS)}, "same structure"),
        ({"loss": lambda out, y: out["energy"]}, "The loss cannot take"),
        ({"loss": lambda out, y: (out.energy, {"aux": 1})}, "Return an array"),
        ({"loss": lambda out, y: {}}, "a dict that gives an array"),
        ({"loss": lambda out, y: {"step": out.energy}}, "Rename that term"),
        ({"loss": lambda out, y: {"e": out.energy}, "optimizer": "lm"}, "use 'lbfgs'"),
    ],
)
def test_trees_that_do_not_match(change, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(Split(), **{"x": TREE, "y": TARGETS} | change)
