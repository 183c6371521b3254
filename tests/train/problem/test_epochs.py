import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.problem.batch import Batch, Minibatches
from gequiv.train.problem.streams import deal
from tests import oracles
from tests.train.cases import WEIGHTS, X, Y, assert_same_fit, averaged, dense, stateful, weights_of
from tests.train.sources.test_sources import pairs


def orders(rows, size, epochs, seed=0):
    """(epochs, places): the row numbers, with those that fill up the last batch."""
    steps = np.arange(epochs * -(-rows // size), dtype=np.int32)
    dealt = jax.jit(jax.vmap(lambda step: deal(np.uint32(seed), step, size, rows)))(steps)
    return np.asarray(dealt).reshape(epochs, -1)


@pytest.mark.parametrize(("rows", "size"), [(1, 1), (60, 8), (64, 16), (1025, 100), (5, 8)])
def test_an_epoch_has_each_row_once_and_is_filled_up_with_its_first(rows, size):
    for order in orders(rows, size, 3):
        assert sorted(order[:rows]) == list(range(rows))
        assert order.tolist() == np.resize(order[:rows], len(order)).tolist()


def test_all_orders_are_about_equally_likely():
    counts = np.unique(orders(4, 4, 24_000), axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert np.square(counts - 1000).sum() / 1000 < 50  # chi-squared, at the level 0.001


def test_neighbours_are_scattered():
    first, second = orders(10_000, 100, 2)
    for one, other in [(first[1:], first[:-1]), (first, second), (first, np.arange(10_000))]:
        assert abs(np.corrcoef(one, other)[0, 1]) < 0.04
    assert len(np.unique(np.diff(first) % 10_000)) > 6000  # 1 - 1/e of them, by chance


def test_the_order_is_a_stored_format():
    assert orders(10, 5, 2, seed=3).tolist() == [
        [7, 3, 5, 9, 6, 8, 2, 1, 4, 0],
        [4, 3, 6, 1, 5, 0, 7, 2, 8, 9],
    ]


def test_the_most_rows_do_not_overflow():
    rows, size = 2**31 - 1, 1000
    last, first = (np.asarray(deal(0, jnp.int32(step), size, rows)) for step in (rows // size, 0))
    assert last.min() >= 0
    assert last[rows % size :].tolist() == first[: size - rows % size].tolist()


def test_padding_and_the_batch_size_leave_the_order_alone():
    rows = Batch(jnp.arange(64), None, used=jnp.int32(21))
    take = jax.jit(Minibatches(8, in_epochs=True))
    batches = [take(rows, np.uint32(0), np.int32(step)) for step in range(6)]
    got = np.concatenate([batch.x[: batch.used] for batch in batches])
    assert got.tolist() == orders(21, 7, 2).ravel().tolist()


def squares(outputs, y):
    return jnp.square(outputs - y)


def spread(outputs, y):
    """One number, which is no mean over rows."""
    return jnp.abs(outputs - y).max() + jnp.var(outputs)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "loss", "weight"),
    [
        (dense, spread, None),
        (dense, squares, WEIGHTS + 1),
        (dense, "mse", None),
        (averaged, "mse", WEIGHTS + 1),
    ],
)
def test_epochs_match_a_loop_whose_last_batch_is_short(model, loss, weight):
    options = {"optimizer": optax.sgd(0.05), "loss": loss, "sample_weight": weight}
    result = gq.fit(model(), X, Y, epochs=2, batch_size=16, **options)

    graph, params = nnx.split(model())
    shares = np.ones((60, 1)) if weight is None else weight[:, None] / weight.mean()

    @jax.jit
    def step(params, x, y, shares):
        def mean(params):
            values = (squares if loss == "mse" else loss)(nnx.merge(graph, params)(x), y)
            return (values * shares).mean()

        return jax.tree.map(lambda p, g: p - 0.05 * g, params, jax.grad(mean)(params))

    for order in orders(60, 16, 2):
        for rows in np.split(order[:60], [16, 32, 48]):
            params = step(params, X[rows], Y[rows], shares[rows].astype(np.float32))
    oracles.assert_close(weights_of(result), params, 1e-5)


def test_an_epochs_training_loss_counts_each_row_alike():
    result = gq.fit(dense(), X, Y, epochs=60, batch_size=25, learning_rate=0)
    assert result.history["step"].tolist() == list(range(3, 181, 3))
    np.testing.assert_allclose(result.history["train_loss"], np.mean((dense()(X) - Y) ** 2), 1e-5)


def test_without_a_batch_size_an_epoch_is_a_step():
    got, wanted = gq.fit(dense(), X, Y, epochs=70), gq.fit(dense(), X, Y, steps=70)
    oracles.assert_close(weights_of(got), weights_of(wanted), 0)
    assert got.history["step"].tolist() == list(range(1, 71))


@pytest.mark.costly
def test_a_source_gives_the_same_epochs(monkeypatch):
    monkeypatch.setattr("gequiv.train.runtime.feed.WINDOW_ROWS", 40)
    options = {"epochs": 3, "batch_size": 8, "sample_weight": WEIGHTS}
    assert_same_fit(
        gq.fit(stateful(), pairs(), **options), gq.fit(stateful(), X, Y, **options), 1e-6
    )


@pytest.mark.costly
def test_more_epochs_go_on(tmp_path):
    def fit(**more):
        return gq.fit(stateful(), X, Y, batch_size=8, schedule="constant", ema=0.9, **more)

    fit(epochs=2, checkpoint_dir=tmp_path)
    longer = fit(epochs=70, checkpoint_dir=tmp_path)
    oracles.assert_close(weights_of(longer), weights_of(fit(epochs=70)), 0)
    assert longer.history["step"].tolist() == list(range(8, 561, 8))
    for other in ({"epochs": 3}, {"steps": 1000}):
        with pytest.raises(gq.InputError, match="different `epochs`"):
            fit(checkpoint_dir=tmp_path, **other)
