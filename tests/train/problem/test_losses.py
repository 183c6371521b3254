"""A loss of one's own must set each row against its own target."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import gequiv as gq
from gequiv.losses.broadcasting import crosses_rows
from tests.train.cases import X, Y, dense

CONSTANT = np.linspace(1, 2, len(X), dtype=np.float32)

CROSSED = {
    "rows averaged": lambda o, y: ((o[:, 0] - y) ** 2).mean(-1),
    "all averaged": lambda o, y: jnp.mean((o.squeeze(-1) - y) ** 2),
    "flat targets": lambda o, y: jnp.abs(o - y.ravel()).sum(0),
    "in a term": lambda o, y: {"fit": (o - y) ** 2, "bad": jnp.abs(o[:, 0] - y).mean()},
    "under jit": jax.jit(lambda o, y: ((o[:, 0] - y) ** 2).mean(-1)),
    "chosen": lambda o, y: jnp.where(y > 0, o[:, 0], 0.0).mean(-1) ** 2,
    "weighted": lambda o, y: (CONSTANT * (o - y) ** 2).mean(),
    "new axis": lambda o, y: ((o[:, 0] - y[:, 0][:, None]) ** 2).mean(-1),
    "after a weight": lambda o, y: ((o * jnp.ones(1))[:, 0] - y).mean(),
    "in a branch": lambda o, y: jax.lax.cond(o.sum() > 0, lambda: (o[:, 0] - y).mean(), o.mean),
    "own weights": lambda o, y: (jnp.abs(y[:, 0]) * (o - y) ** 2).mean(),
}


def ranking(o, y):
    gaps, order = o[:, 0][:, None] - o[:, 0][None, :], jnp.sign(y - y.T)
    return jax.nn.softplus(-gaps * order).mean(-1)


def energy_distance(o, y):
    between, within = (jnp.square(o[:, None, :] - side[None, :, :]).sum(-1) for side in (y, o))
    return between.mean() - within.mean() / 2


HONEST = {
    "columns": lambda o, y: ((o - y) ** 2).mean(-1),
    "vectors": lambda o, y: (o[:, 0] - y[:, 0]) ** 2,
    "scalar": lambda o, y: optax.huber_loss(o, y).mean(),
    "centred": lambda o, y: (o - o.mean(0) - y + y.mean(0)) ** 2,
    "quantiles": lambda o, y: (jnp.abs(o - y) * jnp.array([0.1, 0.5, 0.9])).mean(-1),
    "a grid as long as the rows": lambda o, y: jnp.square(jnp.tanh(y - CONSTANT) - o).mean(),
    "weighted": lambda o, y: CONSTANT * (o - y)[:, 0] ** 2,
    "ranking": ranking,
    "short ranking": lambda o, y: jnp.abs(o - o.T - (y - y.T)).mean(-1),
    "transposed": lambda o, y: jnp.square(o - y.T).min(-1),
    "energy distance": energy_distance,
    "contrastive": lambda o, y: -jnp.diag(jax.nn.log_softmax(o @ y.T * jnp.ones(1))),
    "distances by a product": lambda o, y: (o.T**2 + y**2 - 2 * y @ o.T).min(-1),
    "unaveraged quantiles": lambda o, y: jnp.abs(o - y) * jnp.array([0.1, 0.5, 0.9]),
    "pairs and a weight": lambda o, y: (o * jnp.ones(1))[:, 0][:, None] - y[:, 0][None],
    "centred pairs": lambda o, y: ranking(o - o.mean(0), y),
}


@pytest.fixture(autouse=True)
def default_broadcasting():
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.mark.parametrize("name", CROSSED)
def test_a_loss_that_sets_rows_against_other_rows_is_refused(name):
    with pytest.raises(gq.InputError, match="broadcast"):
        gq.fit(dense(), X, Y, loss=CROSSED[name], steps=1)


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"optimizer": "lbfgs"}, {"sample_weight": CONSTANT}]
)
def test_it_is_refused_in_minibatches_in_float64_and_with_weights(options):
    with pytest.raises(gq.InputError, match="broadcast"):
        gq.fit(dense(), X, Y, loss=CROSSED["rows averaged"], steps=1, **options)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_loss_raises_no_alarm(name):
    assert not crosses_rows(HONEST[name], Y, Y)


@pytest.mark.costly
@pytest.mark.parametrize("name", ["vectors", "short ranking"])
def test_an_honest_loss_is_recorded_as_it_is(name):
    loss = HONEST[name]
    recorded = gq.fit(dense(), X, Y, loss=loss, steps=1).history["train_loss"]
    assert recorded[0] == pytest.approx(float(loss(dense()(X), Y).mean()), rel=1e-5)


ON_A_VECTOR = {
    "squares": lambda o, y: (o[:, 0] - y) ** 2,
    "huber": lambda o, y: optax.huber_loss(o[:, 0], y),
    "a weight for each quantile": lambda o, y: jnp.abs(o - y[:, None]) * jnp.array([0.2, 0.8]),
}


@pytest.mark.parametrize("name", ON_A_VECTOR)
def test_a_vector_of_targets_is_taken_by_a_loss_that_keeps_rows_apart(name):
    loss, y = ON_A_VECTOR[name], Y[:, 0]
    wanted = float(loss(dense()(X), y).mean())
    assert gq.risk(dense(), X, y, loss=loss) == pytest.approx(wanted, rel=1e-5)
    if name == "huber":
        recorded = gq.fit(dense(), X, y, loss=loss, steps=1).history["train_loss"]
        assert recorded[0] == pytest.approx(wanted, rel=1e-5)


def test_as_many_outputs_as_rows_raise_no_alarm():
    levels = np.linspace(0, 1, len(Y), dtype=np.float32)

    def pinball(quantiles, y):
        return jnp.maximum(levels * (y - quantiles), (levels - 1) * (y - quantiles))

    outputs = np.tile(Y + 1, len(Y))
    assert gq.risk(lambda x: x, outputs, Y, loss=pinball) == pytest.approx(0.5)
