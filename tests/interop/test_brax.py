"""`scripts/check-brax` runs these, in an environment with the older JAX that Brax needs."""

import jax
import numpy as np
import pytest

import gequiv as gq
from tests import oracles
from tests.interop.examples import assert_examples_pass

pytest.importorskip("brax")
from brax.training.acme import running_statistics
from brax.training.agents.ppo import checkpoint, networks

from gequiv.interop import brax as adapter
from gequiv.interop.brax import make_ppo_networks, network_factory

ACTIONS = gq.Rep.from_permutations([[1, 0, 2]], [[-1, -1, -1]])
STATE = 2 * ACTIONS + ACTIONS.group.trivial()
REPS = {"state": STATE, "privileged": STATE + ACTIONS.unsigned()}
SMALL = {"policy_hidden_layer_sizes": (7,), "value_hidden_layer_sizes": (8,)}
KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def usual_promotion():
    """Brax relies on it."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def agent(reps, **options):
    """Networks, and parameters whose statistics come from lopsided rows."""
    rng = np.random.default_rng(0)
    x = jax.tree.map(
        lambda rep: np.float32(
            rng.normal(size=(50, rep.dim)) * rng.uniform(1, 3, rep.dim) + rng.normal(size=rep.dim)
        ),
        reps,
    )
    factory = network_factory(reps, ACTIONS, **SMALL, **options)
    nets = factory(jax.tree.map(lambda rep: (rep.dim,), reps), 3, running_statistics.normalize)
    statistics = running_statistics.update(
        running_statistics.init_state(jax.tree.map(lambda rows: rows[0], x)), x
    )
    shapes = [jax.eval_shape(net.init, KEY) for net in (nets.policy_network, nets.value_network)]
    weights = oracles.random_like(shapes, rng)
    return factory, nets, (statistics, *weights), x


@pytest.mark.parametrize("kind", ["tanh_normal", "normal"])
@pytest.mark.parametrize("reps", [STATE, REPS], ids=["array", "dict"])
def test_the_policy_and_the_critic_are_symmetric_and_survive_a_checkpoint(reps, kind, tmp_path):
    options = {"distribution_type": kind, "value_obs_key": "privileged", "activation": jax.nn.elu}
    factory, nets, params, x = agent(reps, **options)
    moved = jax.tree.map(lambda rep, rows: rep.act(rows, 0), reps, x)
    actions = np.random.default_rng(1).normal(size=(50, 3))
    distribution = nets.parametric_action_distribution
    chances = [
        distribution.log_prob(nets.policy_network.apply(*params[:2], given), taken)
        for given, taken in ((x, actions), (moved, ACTIONS.act(actions, 0)), (moved, actions))
    ]
    oracles.assert_close(chances[1], chances[0], 1e-5)
    assert np.abs(chances[2] - chances[0]).max() > 1
    values = [nets.value_network.apply(params[0], params[2], rows) for rows in (x, moved)]
    assert values[0].shape == (50,)
    oracles.assert_close(*values, 1e-5)

    checkpoint.save(tmp_path, 1, params, checkpoint.network_config((7,), 3, True, factory))
    wanted = networks.make_inference_fn(nets)(params, deterministic=True)(x, KEY)[0]
    for loader in (make_ppo_networks, factory):
        got = checkpoint.load_policy(tmp_path / f"{1:012d}", loader)(x, KEY)[0]
        oracles.assert_close(got, wanted, 1e-6)


def test_the_normaliser_is_that_of_the_rows_and_their_images():
    factory, nets, (statistics, weights, _), x = agent(STATE)
    both = np.vstack([x, STATE.act(x, 0)])
    raw = factory((7,), 3).policy_network.apply(None, weights, (x - both.mean(0)) / both.std(0))
    oracles.assert_close(nets.policy_network.apply(statistics, weights, x), raw, 1e-5)


def test_the_last_layer_and_the_noise_start_as_asked():
    def first(**options):
        factory = network_factory(STATE, ACTIONS, distribution_type="normal", **SMALL, **options)
        net = factory((7,), 3).policy_network
        return net.apply(None, net.init(KEY), np.arange(7.0))

    mean, deviation = first(output_scale=0.01, init_noise_std=0.3)
    oracles.assert_close((mean, deviation), (0.01 * first()[0], np.full(3, 0.3)), 1e-5)


def test_mistakes_are_named():
    turns = gq.groups.plane_rotations(3)
    critic = network_factory(STATE, ACTIONS)((9,), 3).value_network
    for build, message in [
        (lambda: network_factory(STATE, ACTIONS)((7,), 4), "has 4 actions"),
        (lambda: network_factory(turns, turns), "not mix them"),
        (lambda: network_factory({"legs": STATE}, ACTIONS), "have no 'state'"),
        (lambda: network_factory(STATE, ACTIONS, activation=np.sin), "cannot hold the activation"),
        (lambda: network_factory(STATE, ACTIONS, activation="softmax"), "mixes the hidden"),
        (lambda: network_factory(STATE, ACTIONS, distribution_type="beta"), "Unknown distribution"),
        (lambda: network_factory(STATE, ACTIONS, noise_std_type="log"), "has no option"),
        (lambda: network_factory(STATE, ACTIONS, value_hidden_layer_sizes=8), r"as in \(64, 64\)"),
        (lambda: make_ppo_networks((7,), 3), "lacks the symmetry"),
        (lambda: critic.apply(None, {}, np.ones(9)), r"shape \(9,\)"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            build()


def test_the_examples_in_the_docstrings():
    assert_examples_pass(adapter)
