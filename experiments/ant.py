"""Brax's ant learns to run under PPO, with a mirror-symmetric policy and with a plain one.

It needs the extras `brax` and `onnx`. docs/tutorials/robot.md explains it, and docs/results.md
has its figures. Training amplifies rounding, so another kind of CPU gives other returns.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import onnxruntime
from brax import envs
from brax.training.agents.ppo import checkpoint, networks, train

import gequiv as gq
from gequiv.interop.brax import make_ppo_networks, network_factory
from gequiv.interop.mujoco import mirror

SIZES = {"policy_hidden_layer_sizes": (64, 64), "value_hidden_layer_sizes": (64, 64)}
PPO = {
    "episode_length": 300,
    "num_envs": 256,
    "unroll_length": 10,
    "num_eval_envs": 128,
    "batch_size": 128,
    "num_minibatches": 8,
    "num_updates_per_batch": 4,
    "learning_rate": 1e-3,
    "entropy_cost": 1e-3,
    "discounting": 0.97,
    "normalize_observations": True,
    "num_evals": 1,
}
QUICK = {"episode_length": 20, "num_envs": 8, "batch_size": 1, "num_eval_envs": 4}
TOLERANCE = 1e-5


def actions_of(policy: Callable) -> Callable:
    return jax.jit(lambda observations: policy(observations, jax.random.key(0))[0])


def stored_forms(folder: Path, example: np.ndarray) -> list[Callable]:
    """The symmetric policy from Brax's last checkpoint, and that one as an ONNX model."""
    loaded = actions_of(checkpoint.load_policy(max(folder.iterdir()), make_ppo_networks))
    gq.export(loaded, folder / "policy.onnx", example=example)
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return [loaded, lambda observations: session.run(None, {"x": np.float32(observations)})[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few steps of one symmetric policy")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600_000)
    options = parser.parse_args()

    env = envs.get_environment("ant", backend="spring")
    robot = mirror(env)
    observations = robot.positions.select(slice(2, None)) + robot.velocities  # all but x and y
    symmetric = network_factory(observations, robot.actuators, **SIZES)
    plain = partial(networks.make_ppo_networks, **SIZES)
    error = partial(gq.equivariance_error, rep_in=observations, rep_out=robot.actuators)

    if options.quick:
        kinds = {"symmetric": symmetric}
        settings = PPO | QUICK | {"num_timesteps": 160}
    else:
        kinds = {"symmetric": symmetric, "plain": plain}
        settings = PPO | {"num_timesteps": options.steps}
    returns: dict[str, list[float]] = {kind: [] for kind in kinds}
    print("| policy | seed | return | error | after a checkpoint | in ONNX |")
    print("|---" * 6 + "|")
    for seed in range(1 if options.quick else options.seeds):
        for kind, factory in kinds.items():
            with tempfile.TemporaryDirectory() as folder:
                make_policy, params, metrics = train.train(
                    env, network_factory=factory, seed=seed, save_checkpoint_path=folder, **settings
                )
                seen = params[0]  # the normaliser's statistics
                x = np.float32(
                    np.random.default_rng(0).normal(seen.mean, seen.std, (256, observations.dim))
                )
                act = actions_of(make_policy(params, deterministic=True))
                forms = [act, *(stored_forms(Path(folder), x) if factory is symmetric else [])]
                errors = [error(form, x=x) for form in forms]
                if not all(np.allclose(form(x), act(x), atol=1e-4) for form in forms):
                    raise SystemExit("The checkpoint or the ONNX model holds another policy.")
            returns[kind].append(float(metrics["eval/episode_reward"]))
            cells = f"{returns[kind][-1]:.0f}", *(f"{gap:.1e}" for gap in errors)
            print(f"| {kind}", seed, *cells, sep=" | ", end=" |\n", flush=True)
            if kind == "symmetric" and max(errors) > TOLERANCE:
                raise SystemExit(f"The policy's equivariance error is above {TOLERANCE}.")
    for kind, by_seed in returns.items():
        spread = f"from {min(by_seed):.0f} to {max(by_seed):.0f}"
        print(f"{kind}: mean return {np.mean(by_seed):.0f}, {spread}")


if __name__ == "__main__":
    main()
