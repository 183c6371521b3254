import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import special

import gequiv as gq
from tests import oracles

PAIR = gq.groups.symmetric(2).natural()
X = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)


def entropy(logits, y):
    return gq.risk(lambda x: x, logits, y, loss="cross_entropy")


def test_the_squared_error_of_complex_targets_is_a_modulus():
    net = gq.nn.GroupAveragedMLP(PAIR, 4, rngs=nnx.Rngs(0))
    y = np.asarray(net(X)) + 1j
    for model in (net, net.__call__):
        risk = gq.risk(model, X, y)
        assert risk.dtype == np.float32
        assert risk == pytest.approx(1)


def test_wide_targets_and_penalties_keep_their_size():
    net = gq.nn.LENLinear(PAIR, PAIR, dtype=jnp.bfloat16, use_bias=False, rngs=nnx.Rngs(0))
    zeros = np.zeros((1, 2))
    for model in (net, net.__call__):
        assert gq.risk(model, zeros, np.full((1, 2), 2**32)) == 2.0**64
        assert gq.risk(model, zeros, np.full((1, 2), 257)) == 257**2
    assert gq.risk(net, zeros, zeros, 2**40) == gq.risk(net, zeros, zeros, 2.0**40)


@pytest.mark.parametrize("logits", [[1, -np.inf], [np.inf, 1], [np.inf, -np.inf]])
@pytest.mark.parametrize("y", [[0], [[1, 0]], [[1.0, 0.0]], [[True, False]]])
def test_a_certain_class_costs_nothing_and_has_no_gradient(logits, y):
    value, gradient = jax.value_and_grad(entropy)(jnp.array([logits]), np.array(y))
    assert value == 0
    assert not gradient.any()


@pytest.mark.costly
def test_masked_classes_drop_out_of_soft_targets():
    logits, y = np.array([[1, -np.inf, -2]], np.float32), np.array([[0.25, 0, 0.75]], np.float32)
    value, gradient = jax.jit(jax.value_and_grad(entropy))(logits, y)
    assert value == pytest.approx(-special.log_softmax([1, -2]) @ [0.25, 0.75])
    oracles.assert_close(gradient, special.softmax(logits) - y, 1e-6)
    assert np.isfinite(jax.jit(jax.hessian(entropy))(logits, y)).all()
    assert entropy(logits, [1]) == entropy(np.array([[np.inf, 1]]), [1]) == np.inf
    assert np.isnan(entropy(np.array([[np.nan, 0]]), [1]))


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_masked_logits_pass_through_an_average_beside_a_turning_vector(chunk_size):
    turn = gq.groups.plane_rotations(3)
    cells = turn.group.regular()
    x = np.array([[1, 2, 3, 0.5, -1, 1, 0, 1]], np.float32)

    def policy(scale, x):
        logits = jnp.where(x[..., 5:] > 0, scale * x[..., :3], -jnp.inf)
        return jnp.concatenate([logits, x[..., 3:5]], -1)

    layer = gq.pure.Symmetrize(policy, cells + turn + cells, cells + turn, chunk_size=chunk_size)
    np.testing.assert_allclose(jax.jit(layer.apply)(1.0, x), [[1, -np.inf, 3, 0.5, -1]], atol=1e-6)
    slope = jax.jit(jax.grad(lambda scale: entropy(layer.apply(scale, x)[:, :3], [0])))(1.0)
    assert slope == pytest.approx(2 * special.expit(2))


@pytest.mark.parametrize("label", [2, -1, 2**32])
def test_a_label_without_an_output_is_refused(label):
    net, labels = gq.nn.LENLinear(PAIR, PAIR, rngs=nnx.Rngs(0)), np.array([0, label])
    for model in (net, net.__call__):
        with pytest.raises(gq.InputError, match="label"):
            gq.risk(model, X[:2], labels, loss="cross_entropy")


def test_the_least_finite_logit_is_still_a_number():
    least = np.finfo(np.float32).min
    assert entropy(np.array([[0, least]]), [[0.75, 0.25]]) == -least / 4


@pytest.mark.costly
@pytest.mark.parametrize("optimizer", ["adam", "lm"])
def test_a_model_with_a_masked_class_trains(optimizer):
    class Masked(nnx.Linear):
        def __call__(self, x):
            return jnp.where(jnp.arange(3)[None] == 2, -jnp.inf, super().__call__(x))

    net, labels = Masked(2, 3, rngs=nnx.Rngs(0)), (X[:, 0] > 0).astype(int)
    before = entropy(net(X), labels)
    result = gq.fit(net, X, labels, loss="cross_entropy", optimizer=optimizer, steps=3)
    assert 0 <= result.history["train_loss"][-1] < before


def test_a_traced_label_without_an_output_gives_nan():
    assert np.isnan(jax.jit(entropy)(X[:2], np.array([0, -1])))


def test_a_tuple_of_arrays_is_a_tree_and_a_list_holds_rows():
    assert gq.risk(lambda x: x[0] - x[1], (X, X - 1), np.zeros_like(X)) == pytest.approx(1)
    for rows in (list(X), tuple(map(tuple, X.tolist()))):
        assert gq.risk(lambda x: x + 1, rows, rows) == pytest.approx(1)
    with pytest.raises(gq.InputError, match="Return an array, or a dict"):
        gq.risk(lambda x: x, X, X, loss=lambda o, y: (o - y, o + y))


def test_complex_logits_are_refused():
    with pytest.raises(gq.InputError, match="real logits"):
        entropy(1j * X, np.zeros(6, int))


@pytest.mark.parametrize(
    ("columns", "loss"),
    [
        (1, lambda o, y: ((o[:, 0] - y) ** 2).mean(-1)),
        (1, lambda o, y: {"gap": jnp.abs(o - y.ravel()).mean()}),
        (1, jax.jit(lambda o, y: jnp.square(o.squeeze() - y).sum())),
        (1, lambda o, y: (X[:, 0] * (o - y) ** 2).mean()),
        (2, lambda o, y: jnp.square(o.sum(-1, keepdims=True) - y[:, 1]).mean()),
        (1, lambda o, y: abs(o[:, 0][:, None] - y[:, 0]).mean()),
        (1, lambda o, y: np.asarray(o)[:, 0] - np.asarray(y)),
        (2, lambda o, y: jnp.square(o[:, :1] - y[:, 1]).mean()),
        (2, lambda o, y: (y[:, 1][:, None] * (o[:, 0] - y[:, 0]) ** 2).mean()),
    ],
)
@pytest.mark.parametrize("rank_promotion", ["allow", "raise"])
def test_a_loss_that_broadcasts_rows_against_rows_is_refused(columns, loss, rank_promotion):
    with jax.numpy_rank_promotion(rank_promotion), pytest.raises(gq.InputError, match="broadcast"):
        gq.risk(lambda x: x, X[:, :columns], 2 * X[:, :columns], loss=loss)


@pytest.mark.parametrize(
    "loss",
    [
        lambda o, y: abs(o - y.T).mean(),
        lambda o, y: ((o - y) * jnp.ones(1)).mean(),
        lambda o, y: abs(o[:, 0][:, None] - y[:, 0][None]).mean(),
        lambda o, y: abs(o[:, None] - y).mean(),
        lambda o, y: abs(y[:, 0][None] - o[:, 0][:, None]).mean(),
        lambda o, y: (o @ y.T / jnp.linalg.norm(y, axis=1)).mean(),
        lambda o, y: np.median(np.asarray(o - y)),
    ],
)
def test_pairwise_concrete_and_harmlessly_broadcast_losses_are_kept(loss):
    x = jnp.asarray(X[:, :1])
    with jax.numpy_rank_promotion("allow"):
        wanted = float(loss(x, 2 * x))
        assert gq.risk(lambda x: x, x, 2 * x, loss=loss) == pytest.approx(wanted, rel=1e-5)


def test_rows_of_one_number_are_not_broadcast_against_each_other_either():
    with jax.numpy_rank_promotion("allow"), pytest.raises(gq.InputError, match="broadcast"):
        gq.risk(lambda x: x[:, None], X[:, 0], X[:, :1], loss=lambda o, y: (o[:, 0] - y).mean())


def test_fit_refuses_a_loss_that_broadcasts_rows_against_rows():
    net = gq.nn.GroupAveragedMLP(PAIR, 2, rngs=nnx.Rngs(0))
    with jax.numpy_rank_promotion("allow"), pytest.raises(gq.InputError, match="broadcast"):
        gq.fit(net, X, X[:, :1], loss=lambda o, y: ((o[:, 0] - y) ** 2).mean(-1), steps=1)
