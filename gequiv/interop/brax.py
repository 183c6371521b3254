"""Networks for Brax's PPO: an equivariant Gaussian policy and an invariant critic."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from gequiv.errors import InputError, import_extra, suggest, whole_number
from gequiv.groups import Rep
from gequiv.groups.averages import orbit_numbers
from gequiv.groups.group import require_real
from gequiv.ops.activations import Activation, canonical
from gequiv.ops.moments import symmetrize_moments
from gequiv.ops.types import Params, PyTree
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
    """What to give Brax's `ppo.train` as its `network_factory`.

    The networks symmetrise the statistics of Brax's normaliser as they read them, so
    `normalize_observations=True` keeps the symmetry. The representations go into Brax's checkpoint:
    `checkpoint.load_policy(path, make_ppo_networks)` needs nothing else.

    Args:
        observations: The group's action on an observation, or on those entries of a dict that the
            policy and the critic read. A window of n observations has `n * rep`.
        actions: Its action on the actions, by signed permutations.
        options: Those of `make_ppo_networks`, such as `policy_hidden_layer_sizes`.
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
    """Brax's `PPONetworks`. Call it through `network_factory`, or give it to `load_policy`.

    The arguments that Brax's function of this name has too mean the same, and have its defaults.
    A layer's size is rounded up to a multiple of the group's order.

    Args:
        symmetry: The representations as text, which `network_factory` writes.
        distribution_type: "tanh_normal", whose deviations depend on the observation; or "normal",
            with one learnt deviation for each orbit of actions, which starts at `init_noise_std`.
        output_scale: A factor on the first weights of the policy's last layer, such as 0.01.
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
        order, regular = rep.group.order, rep.group.regular()
        hidden = [-(-whole_number("A layer's size", size) // order) * regular for size in sizes]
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
    policy = actor(actions + actions.unsigned())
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
    name = next((key for key, own in known.items() if own is activation), activation)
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
