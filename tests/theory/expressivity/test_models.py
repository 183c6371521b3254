import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.theory import ReluNet, classify_net, lift_mlp, to_len, to_model, to_relu_net
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import HEXAGON, KLEIN, NON_ABELIAN, S3

D5 = NON_ABELIAN["D5"]


def sequential(*between):
    rngs = nnx.Rngs(0)
    layers = [part for f in between for part in (f, nnx.Linear(2, 2, rngs=rngs))]
    return nnx.Sequential(nnx.Linear(2, 2, rngs=rngs), *layers)


def trained(model, target, dim):
    """A few hundred float32 steps, with a penalty strong enough to kill some neurons."""
    x = np.random.default_rng(0).normal(size=(128, dim)).astype(np.float32)
    y = target(x).astype(np.float32)
    result = gq.fit(model, x, y, steps=300, learning_rate=0.03, penalty=1e-4).model
    assert gq.risk(result, x, y) < gq.risk(model, x, y) / 3
    return result


@pytest.mark.slow
def test_a_trained_averaged_net_is_an_invariant_len():
    model = gq.nn.GroupAveragedMLP(D5, 24, rngs=nnx.Rngs(0))
    model = trained(model, lambda x: np.abs(D5.orbit(x)[..., :1]).max(axis=1), 2)
    net = to_relu_net(model)
    assert (net.width, net.tolerance, classify_net(net, D5).kind) == (240, 1e-5, "LEN")
    nets.assert_same_function(net, model, 2, 1e-5)
    nets.assert_same_function(to_len(net, D5), model, 2, 1e-5)


@pytest.mark.slow
def test_a_trained_len_gives_back_its_hidden_representation():
    rep = oracles.skewed(S3, np.random.default_rng(0))
    hidden = sum(S3.group.cosets(subgroup) for subgroup in S3.group.subgroups())
    model = trained(gq.nn.LEN(rep, [hidden], rep, rngs=nnx.Rngs(0)), lambda x: x, 3)
    net = to_relu_net(model)
    nets.assert_same_function(net, model, 3, 1e-5)
    recovered = classify_net(net, rep, rep).hidden
    # The two neurons of S3 / C3 are twins, so the swap that they were declared with is not seen.
    assert recovered.generators.on(np.arange(9)) == hidden.generators.on(np.arange(9))
    nets.assert_same_function(to_model(net, rep, rep), model, 3, 1e-5)


def test_neurons_that_decayed_to_the_edge_of_float32_stay_symmetric():
    model = gq.nn.GroupAveragedMLP(D5, 4, rngs=nnx.Rngs(0))
    model.w[...] = jnp.array([[1, 2], [2e-38, 1.5e-38], [0, 0], [2, 1]])
    model.a[...] = jnp.array([[1], [3e-38], [1], [0]])
    assert classify_net(to_relu_net(model), D5).kind == "LEN"


@pytest.mark.slow
def test_every_form_of_a_plain_mlp_is_read():
    rngs = nnx.Rngs(0)
    first = nnx.Linear(2, 5, bias_init=nnx.initializers.normal(1), rngs=rngs)
    second = nnx.Linear(5, 3, use_bias=False, rngs=rngs)
    model = nnx.Sequential(first, nnx.relu, second)
    pairs = [(first.kernel[...], first.bias[...]), (second.kernel[...], None)]
    for form in (model, [first, second], pairs):
        nets.assert_same_function(to_relu_net(form), model, 2, 1e-6)
    assert to_relu_net(model, tolerance=1e-3).tolerance == 1e-3
    linen = flax.linen.Sequential([flax.linen.Dense(4), jax.nn.relu, flax.linen.Dense(1)])
    variables = linen.init(jax.random.key(0), jnp.ones(2))
    net = to_relu_net(list(variables["params"].values()))
    nets.assert_same_function(net, lambda x: linen.apply(variables, x), 2, 1e-6)


@pytest.mark.parametrize("kind", ["len", "averaged"])
def test_to_model_keeps_the_function(kind, x64):
    rng = np.random.default_rng(0)
    rep_in, rep_out = oracles.skewed(S3, rng), oracles.skewed(S3 + S3.group.sign(), rng)
    net = nets.disguised(nets.random_len(rng, rep_in, rep_out), rng, spread=100)
    model = to_model(net, rep_in, rep_out, kind=kind, param_dtype=jnp.float64)
    assert model.neurons == {"len": 12, "averaged": 18}[kind]
    nets.assert_same_function(model, net, 3)
    nets.assert_same_function(to_relu_net(model), net, 3)


@pytest.mark.parametrize("kind", ["len", "averaged"])
@pytest.mark.slow
def test_to_model_takes_short_orbits_and_empty_nets(kind):
    nets.assert_same_function(to_model(to_len(HEXAGON, KLEIN), KLEIN, kind=kind), HEXAGON, 2, 1e-6)
    constant = ReluNet(np.zeros((0, 2)), np.zeros((0, 1)), output_bias=3)
    nets.assert_same_function(to_model(constant, KLEIN, kind=kind), constant, 2, 1e-6)


@pytest.mark.parametrize(
    ("widths", "activation"), [pytest.param([4], None, marks=pytest.mark.slow), ([4, 3, 5], "tanh")]
)
def test_lift_mlp_computes_the_group_average(widths, activation, x64):
    rng = np.random.default_rng(0)
    rep_in, rep_out = oracles.skewed(S3, rng), oracles.skewed(S3 + S3.group.sign(), rng)
    sizes = [3, *widths, 4]
    layers = [
        (rng.normal(size=sizes[i : i + 2]), rng.normal(size=n)) for i, n in enumerate(sizes[1:])
    ]

    def mlp(x):
        for matrix, bias in layers[:-1]:
            x = np.tanh(x @ matrix + bias) if activation else np.maximum(x @ matrix + bias, 0)
        return x @ layers[-1][0] + layers[-1][1]

    model = lift_mlp(layers, rep_in, rep_out, activation, param_dtype=jnp.float64)
    assert list(model.hidden) == [width * S3.group.regular() for width in widths]
    nets.assert_same_function(model, nets.average(mlp, rep_in, rep_out), 3)


@pytest.mark.slow
def test_lift_mlp_takes_the_activation_of_a_sequential():
    mlp = sequential(jax.nn.gelu, jax.nn.gelu)
    apply = jax.jit(lambda x: mlp(x))
    expected = nets.average(lambda x: np.asarray(apply(x)), D5, D5)
    nets.assert_same_function(lift_mlp(mlp, D5, D5), expected, 2, 1e-5)


PAIR = (np.ones((2, 2)), None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_relu_net([PAIR] * 3), "this model has 3"),
        (lambda: to_relu_net(sequential(jnp.tanh)), "activation is tanh"),
        (lambda: to_relu_net(gq.nn.LEN(S3, [S3], S3, "silu", rngs=nnx.Rngs(0))), "is silu"),
        (lambda: to_relu_net(np.sin), "Cannot read the layers"),
        (lambda: to_relu_net([PAIR, np.ones((2, 2))]), "not a linear layer"),
        (lambda: to_relu_net([PAIR, (np.ones((1, 2)), None)]), "transposed"),
        (lambda: to_relu_net([PAIR, (np.ones((2, 1)), np.ones(2))]), "Layer 1 must have"),
        (lambda: to_relu_net([PAIR, (np.full((2, 1), np.nan), None)]), "matrix holds NaN"),
        (lambda: to_model(HEXAGON, KLEIN), "not a LEN.*to_len"),
        (lambda: to_model(HEXAGON, KLEIN, kind="average"), "Did you mean 'averaged'"),
        (lambda: lift_mlp([PAIR], KLEIN), "at least two"),
        (lambda: lift_mlp([PAIR] * 2, S3), "there are 2 inputs"),
        (lambda: lift_mlp(sequential(jnp.tanh, nnx.relu), KLEIN), "one activation function"),
        (lambda: lift_mlp(sequential(nnx.Dropout(0.5)), KLEIN), "one activation function"),
        (lambda: lift_mlp(sequential(jnp.tanh), KLEIN, None, "relu"), "Leave out activation"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gq.InputError, match=message):
        call()
