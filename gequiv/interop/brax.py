"""Networks for Brax's PPO: an equivariant Gaussian policy and an invariant critic.

This module needs the extra `brax`, which `pip install "gequiv[brax]"` installs. Brax's trainers
need JAX 0.9, so give that extra an environment of its own.
"""

import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from gequiv.errors import InputError, import_extra, suggest, whole_number
from gequiv.groups import Rep
from gequiv.groups.bases.averages import orbit_numbers
from gequiv.groups.group import require_real
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.activations import Activation, canonical
from gequiv.ops.statistics.moments import symmetrize_moments
from gequiv.pure import LEN

_PURPOSE = "The Brax adapter"
ppo = import_extra("brax.training.agents.ppo.networks", "brax", _PURPOSE)
networks = import_extra("brax.training.networks", "brax", _PURPOSE)
distribution = import_extra("brax.training.distribution", "brax", _PURPOSE)
types = import_extra("brax.training.types", "brax", _PURPOSE)

__all__ = ["make_ppo_networks", "network_factory"]

DISTRIBUTIONS = ("tanh_normal", "normal")


def network_factory(
    observations: Rep | Mapping[str, Rep], actions: Rep, **options: Any
) -> Callable:
    """Make a `network_factory` for Brax's `ppo.train` whose networks obey a symmetry.

    The policy then answers a mirrored observation with the mirrored action, and the critic gives
    both the same value. `gequiv.interop.mujoco.mirror` derives a robot's representations.

    The networks symmetrise the statistics of Brax's normaliser as they read them, so
    `normalize_observations=True` keeps the symmetry. The representations go into Brax's checkpoint:
    `checkpoint.load_policy(path, make_ppo_networks)` needs nothing else.

    Args:
        observations: The group's action on an observation. If observations are dicts, give a dict
            of representations, for those entries that the policy and the critic read. A window of n
            observations has `n * rep`.
        actions: The group's action on the actions, which may only permute and negate them.
        **options: The arguments of `make_ppo_networks` from `policy_hidden_layer_sizes` on.

    Returns:
        `make_ppo_networks`, with the symmetry and the options filled in. Brax calls it with the
        sizes of the observations and of the actions.

    Raises:
        InputError: If the group mixes the actions, or an option is unknown or wrong.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import gequiv as gq
        >>> from gequiv.interop.brax import network_factory
        >>> legs = gq.Rep.from_permutations([[1, 0]])  # the mirror swaps left and right
        >>> factory = network_factory(2 * legs, legs, policy_hidden_layer_sizes=[8])
        >>> nets = factory(4, 2)  # as ppo.train(env, network_factory=factory, ...) does
        >>> params = nets.policy_network.init(jax.random.key(0))
        >>> x = np.array([[1.0, 2.0, 3.0, 4.0], [2.0, 1.0, 4.0, 3.0]])
        >>> logits = nets.policy_network.apply(None, params, x)
        >>> action, mirrored = nets.parametric_action_distribution.mode(logits)
        >>> np.allclose(mirrored, action[::-1], atol=1e-5)
        True
    """
    parts = dict(observations) if isinstance(observations, Mapping) else {"": observations}
    require_real(actions, *parts.values())
    if not actions.is_signed_permutation:
        raise InputError(
            "A policy draws and bounds each action separately, so the group may permute and negate "
            "the actions, but not mix them. Give their action as signed permutations."
        )
    known = list(inspect.signature(make_ppo_networks).parameters)[4:]
    for name in options.keys() - known:
        raise InputError(
            f"network_factory has no option {name!r}. Choose from: {', '.join(known)}."
        )
    if "activation" in options:
        options["activation"] = _registered(options["activation"])
    texts = {key: rep.to_json() for key, rep in parts.items()}
    symmetry = json.dumps({"observations": texts, "actions": actions.to_json()})
    factory = partial(make_ppo_networks, symmetry=symmetry, **options)
    factory(observation_size=None, action_size=actions.dim)  # refuses bad options at once
    return factory


def make_ppo_networks(
    observation_size: PyTree,
    action_size: int,
    preprocess_observations_fn: Callable = types.identity_observation_preprocessor,
    symmetry: str | None = None,
    policy_hidden_layer_sizes: Sequence[int] = (32,) * 4,
    value_hidden_layer_sizes: Sequence[int] = (256,) * 5,
    activation: Activation = "swish",
    policy_obs_key: str = "state",
    value_obs_key: str = "state",
    distribution_type: str = "tanh_normal",
    init_noise_std: float = 1.0,
    output_scale: float = 1.0,
) -> Any:
    """Build the symmetric policy and critic, as Brax's `PPONetworks`.

    To train, call it through `network_factory`. To load a trained policy, give it to Brax's
    `checkpoint.load_policy(path, make_ppo_networks)`, which finds its arguments in the checkpoint.
    The arguments that Brax's function of this name has too mean the same, and have its defaults.

    Args:
        observation_size: The size of an observation, as Brax passes it. It is not used, since the
            representations give the sizes.
        action_size: The number of actions, which must be the dimension of their representation.
        preprocess_observations_fn: A function of an observation and the normaliser's statistics,
            which both networks apply first. The default changes nothing.
        symmetry: The representations as text, which `network_factory` writes. It must be given.
        policy_hidden_layer_sizes: The neurons in each hidden layer of the policy, by default four
            layers of 32. A layer's size is rounded up to a multiple of the group's order.
        value_hidden_layer_sizes: The same for the critic, by default five layers of 256.
        activation: An elementwise activation that Brax's checkpoints know, as a name or as the
            function. The default is "swish".
        policy_obs_key: The entry of a dict of observations that the policy reads, by default
            "state".
        value_obs_key: The entry that the critic reads, by default "state".
        distribution_type: "tanh_normal" (the default), whose deviations depend on the observation;
            or "normal", with one learnt deviation for each orbit of actions.
        init_noise_std: The deviation at which "normal" starts, 1 by default.
        output_scale: A factor on the first weights of the policy's last layer, 1 by default. A
            small one, such as 0.01, starts the policy near zero.

    Returns:
        A `PPONetworks`. Its `value_network` maps observations (..., features) to values (...,). Its
        `policy_network` maps them to (..., 2 * actions) under "tanh_normal", and under "normal" to
        means and deviations, each of shape (..., actions).

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import gequiv as gq
        >>> from gequiv.interop.brax import make_ppo_networks, network_factory
        >>> legs = gq.Rep.from_permutations([[1, 0]])
        >>> stored = network_factory(2 * legs, legs, value_hidden_layer_sizes=[8]).keywords
        >>> critic = make_ppo_networks(4, 2, **stored).value_network  # as load_policy builds it
        >>> x = np.array([[1.0, 2.0, 3.0, 4.0], [2.0, 1.0, 4.0, 3.0]])
        >>> values = critic.apply(None, critic.init(jax.random.key(0)), x)
        >>> values.shape, np.allclose(values[0], values[1], atol=1e-5)
        ((2,), True)
    """
    observations, actions = _read(symmetry)
    if action_size != actions.dim:
        raise InputError(
            f"The environment has {action_size} actions, and their representation {actions.dim}. "
            "Give one feature for each action."
        )
    if distribution_type not in DISTRIBUTIONS:
        advice = suggest(distribution_type, DISTRIBUTIONS)
        raise InputError(f"Unknown distribution_type {distribution_type!r}. {advice}")
    sigma = networks.ACTIVATION[_registered(activation)]

    def network(key: str, sizes: Sequence[int], rep_out: Rep | None, gain: float) -> Any:
        if (rep := observations.get("", observations.get(key))) is None:
            raise InputError(
                f"The observations' representations have no {key!r}. {suggest(key, observations)} "
                "policy_obs_key and value_obs_key say which the networks read."
            )
        if not isinstance(sizes, list | tuple):
            raise InputError(f"List the hidden layers' sizes, as in (64, 64); got {sizes!r}.")
        copies = [
            math.ceil(whole_number("A layer's size", size) / rep.group.order) for size in sizes
        ]
        hidden = [count * rep.group.regular() for count in copies]
        last = jax.nn.initializers.variance_scaling(gain**2, "fan_in", "normal")
        net = LEN(rep, hidden, rep_out, sigma, kernel_init=[*[None] * len(hidden), last])  # type: ignore[arg-type]

        def apply(statistics: Any, params: Params, observation: PyTree) -> jax.Array:
            x, statistics = _selected(observation, statistics, key, rep)
            return net.apply(params, preprocess_observations_fn(x, statistics))

        return networks.FeedForwardNetwork(net.init, apply)

    critic = network(value_obs_key, value_hidden_layer_sizes, None, 1.0)
    value = networks.FeedForwardNetwork(critic.init, lambda *given: critic.apply(*given)[..., 0])
    actor = partial(network, policy_obs_key, policy_hidden_layer_sizes, gain=output_scale)
    if distribution_type == "normal":
        policy = _with_deviations(actor(actions), actions, init_noise_std)
        return ppo.PPONetworks(policy, value, distribution.NormalDistribution(actions.dim))
    policy = actor(actions + actions.unsigned())  # a deviation never changes sign
    return ppo.PPONetworks(policy, value, distribution.NormalTanhDistribution(actions.dim))


def _read(symmetry: object) -> tuple[dict[str, Rep], Rep]:
    """The observations' representations by key, which is "" for a lone array, and the actions'."""
    try:
        texts = json.loads(symmetry)  # type: ignore[arg-type]
        observations, actions = dict(texts["observations"]), texts["actions"]
    except (TypeError, ValueError, KeyError):
        raise InputError(
            "make_ppo_networks lacks the symmetry. To train, give Brax "
            "gequiv.interop.brax.network_factory(observations, actions). To load, use a checkpoint "
            "that was trained so."
        ) from None
    return {key: Rep.from_json(text) for key, text in observations.items()}, Rep.from_json(actions)


def _registered(activation: Activation) -> str:
    """The name by which Brax's checkpoints know it."""
    known = networks.ACTIVATION
    name = next((key for key, function in known.items() if function is activation), activation)
    if not isinstance(name, str) or name not in known:
        raise InputError(
            f"Brax's checkpoints cannot hold the activation {activation!r}. {suggest(name, known)}"
        )
    canonical("identity" if name == "linear" else name)  # refuses those that mix their entries
    return name


def _selected(observation: PyTree, statistics: Any, key: str, rep: Rep) -> tuple[jax.Array, Any]:
    """The array that a network reads, and the statistics of its rows and all their images."""
    if isinstance(observation, Mapping):
        if key not in observation:
            raise InputError(f"The observation has no {key!r}. {suggest(key, observation)}")
        observation = observation[key]
        statistics = statistics and networks.normalizer_select(statistics, key)
    if observation.shape[-1:] != (rep.dim,):
        raise InputError(
            f"An observation has shape {observation.shape}, and its representation {rep.dim} "
            "features. Describe all of its entries, in order."
        )
    if not statistics:
        return observation, statistics
    mean, variance = symmetrize_moments(rep, statistics.mean, jnp.square(statistics.std))
    return observation, statistics.replace(mean=mean, std=jnp.sqrt(variance))


def _with_deviations(means: Any, actions: Rep, first: float) -> Any:
    """A policy that gives the means, and deviations that do not depend on the observation."""
    if not first > 0:
        raise InputError(f"init_noise_std must be above 0, not {first!r}.")
    orbits = orbit_numbers(actions)

    def init(key: jax.Array) -> Params:
        return {
            "mean": means.init(key),
            "log_std": jnp.log(jnp.full(orbits.max() + 1, first, float)),
        }

    def apply(statistics: Any, params: Params, observation: PyTree) -> tuple[jax.Array, jax.Array]:
        mean = means.apply(statistics, params["mean"], observation)
        return mean, jnp.broadcast_to(jnp.exp(params["log_std"])[orbits], mean.shape)

    return networks.FeedForwardNetwork(init, apply)
