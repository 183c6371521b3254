"""Held-out rows are matched to the training rows by name, and measured in batches."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.sources.frames import by_name
from tests.train.cases import X, dense

FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def test_frames_are_matched_by_name():
    y = pd.DataFrame({True: X[:, 0], False: 3 * X[:, 1]})
    held_out = FRAME[["c", "a", "b"]].assign(note="spare"), y.iloc[:, ::-1]
    result = gq.fit(dense(2), FRAME, y, validation=held_out, steps=1)
    wanted = float(gq.risk(result.model, X, y.to_numpy()))
    assert result.history["val_loss"][-1] == pytest.approx(wanted, rel=1e-5)


@pytest.mark.usefixtures("full_products")
def test_gradients_are_matched_by_name():
    slopes = FRAME[["c", "a", "b"]]
    options = {"validation": (FRAME, X[:, 0]), "validation_gradients": FRAME[["b", "a", "c"]]}
    model = nnx.Linear(3, 1, rngs=nnx.Rngs(0))
    history = gq.fit(
        model,
        FRAME,
        X[:, 0],
        gradients=slopes,
        gradient_weight=1,
        learning_rate=0,
        steps=1,
        **options,
    ).history
    wanted = np.square(np.asarray(model.kernel[...]).T - X).mean()
    assert [*history["gradients"], *history["val_gradients"]] == pytest.approx([wanted] * 2, 1e-5)


def test_frames_in_a_tree_are_matched_and_arrays_go_by_position():
    matched = by_name({"q": FRAME[["b", "c", "a"]], "v": X}, {"q": FRAME, "v": FRAME}, "x")
    assert (list(matched["q"]), matched["v"] is X) == (["a", "b", "c"], True)


@pytest.mark.parametrize(
    ("names", "message"), [("abd", "no column 'c'"), ("cbaa", "several are called 'a'")]
)
def test_columns_that_cannot_be_matched_are_refused(names, message):
    held_out = pd.DataFrame(np.ones((4, len(names))), columns=list(names)), np.ones(4)
    with pytest.raises(gq.InputError, match=message):
        gq.fit(dense(), FRAME, X[:, 0], validation=held_out)


@pytest.mark.parametrize("loss", ["mse", "root"])
def test_the_model_sees_a_batch_at_a_time_and_the_loss_is_that_of_all_rows(loss):
    seen = []

    class Watched(nnx.Linear):
        def __call__(self, images):
            jax.debug.callback(lambda batch: seen.append(len(batch)), images)
            return super().__call__(images.mean(axis=1))

    rng, model = np.random.default_rng(0), Watched(32, 1, rngs=nnx.Rngs(0))
    x, y, weight = (rng.random(shape, np.float32) for shape in [(43, 32, 32), (43, 1), 43])
    held_out, given = (x, y, weight), loss
    if loss == "root":  # no mean over rows
        held_out, given, weight = (x, y), lambda o, y: jnp.sqrt(jnp.square(o - y).mean()), None
    result = gq.fit(model, x, y, loss=given, validation=held_out, batch_size=8, steps=1)
    assert max(seen) == 8
    wanted = np.average(np.square(result.model(x) - y)[:, 0], weights=weight)
    wanted = wanted if loss == "mse" else wanted**0.5
    assert result.history["val_loss"][-1] == pytest.approx(wanted, rel=1e-5)
