"""The work behind the fixtures in `fixtures/release-0.2`, which commit 3535b45 wrote.

They hold each stored form that release 0.2 added, on made-up data. Each case in `stopped` got
SIGTERM midway, and keeps its last checkpoint only. `finished` holds what that commit gave when it
was left to finish, and `expected.json` its outputs and the libraries' versions. In text files, the
folder that they were written in reads `/nowhere`. Commit 26ac013 wrote the pickles. Never change
a case, and never regenerate a fixture.
"""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import gequiv as gq

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.2"
SWAP = {"cycles": [["left", "right"]]}
PAIR = ["left", "right"]


def expected(name):
    return json.loads((FIXTURES / "expected.json").read_text())[name]


def _table(data, generator, model, train, **sweep):
    """table.csv has semicolons, decimal commas, a comment, and both 01 and 1 as codes."""
    return {
        "data": {"path": "table.csv", "test": 8, "validation": 8, **data},
        "symmetry": {"generators": [generator]},
        "model": {"width": 3, "activation": "silu", **model},
        "train": {"steps": 24, "checkpoint_every": 0, **train},
        "sweep": sweep,
    }


SLOPES = {"inputs": PAIR, "targets": ["energy"], "gradients": ["d_left", "d_right"]}
CODED = {"inputs": [*PAIR, "code"], "categorical": ["code"]}
SWEEPS = {
    "molecule": {
        "data": {"path": "water.xyz", "test": 4, "validation": 4},
        "molecule": {"forces": "forces"},
        "model": {"width": 3},
        "train": {"steps": 8, "checkpoint_every": 0},
    },
    # `gq.tune` wrote tuning.json for it, and `Tuning.record` then put in a choice with no nulls.
    "tuned-residual": _table(
        CODED | {"targets": ["energy", "turn"], "weight": "weight", "split": "shuffle"},
        SWAP | {"negate": ["turn"]},
        {"kind": "residual"},
        {"batch_size": 8, "residual_penalty": 0.01, "tuning": "tuning.json"},
        seed=[0, 1],
    ),
    "exchange": _table(
        SLOPES | {"weight": "weight"},
        SWAP,
        {},
        {"optimizer": "exchange", "steps": 40, "penalty": 1e-4},
    ),
    "polished": _table(
        {"inputs": PAIR, "targets": ["energy"]},
        SWAP,
        {},
        {"optimizer": "exchange+lm", "steps": 20, "penalty": 1e-4},
    ),
    "own": _table(
        CODED | {"targets": ["winner"], "task": "classification"},
        SWAP | {"classes": [["L", "R"]]},
        {"kind": "normed"},
        {"batch_size": 8},
    ),
}


def _normed(rep_in, rep_out, run, rngs):
    """Its statistics and its random stream are stored beside the weights."""
    hidden = run.width * rep_in.group.regular()
    return nnx.Sequential(
        gq.nn.LENLinear(rep_in, hidden, use_bias=False, rngs=rngs),
        gq.nn.BatchNorm(hidden, momentum=0.8),
        jnp.tanh,
        gq.nn.Dropout(hidden, 0.1, rngs=rngs),
        gq.nn.LENLinear(hidden, rep_out, rngs=rngs),
    )


MODELS = {"normed": _normed}


def made_up(*shape):
    """Multiples of 1/64, which are the same on every machine."""
    return np.float32(np.random.RandomState(sum(shape)).randint(-96, 97, shape) / 64)


GEOMETRIES = np.array([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]]) + made_up(2, 3, 3) / 16


class Energy(nnx.Module):
    def __init__(self, rngs):
        rep = gq.groups.symmetric(3).natural()
        self.potential = gq.nn.LEN(rep, [2 * rep], activation="tanh", rngs=rngs)

    def __call__(self, state):
        return self.potential(state["q"])[:, 0] + state["v"]


STATES = {"q": made_up(24, 3), "v": made_up(24)}


def _energy(state):
    return np.square(state["q"]).sum(axis=1) + state["v"]


def _terms(predicted, energy):
    return {"square": (predicted - energy) ** 2, "size": 0.125 * predicted**2}


def fit(**changes):
    """Trees, row weights, gradients, named terms, and a loss and an optimiser of the user's."""
    held_out = {"q": made_up(16, 3), "v": made_up(16)}
    options = {
        "sample_weight": 2 + made_up(24),
        "gradients": {"q": 2 * STATES["q"], "v": None},
        "gradient_weight": 0.25,
        "validation": (held_out, _energy(held_out)),
        "loss": _terms,
        "optimizer": optax.adam(0.01),
        "steps": 24,
        "batch_size": 8,
        "patience": 12,
    }
    return gq.fit(Energy(nnx.Rngs(0)), STATES, _energy(STATES), **options | changes)


class Layers(nnx.Module):
    """Each new layer on its own. The saved arrays are random, so that their order shows."""

    def __init__(self, rngs):
        space, ring = gq.groups.grid("square"), gq.groups.cyclic(4)
        square, sites = space.group, ring.natural()
        signed = gq.Rep.from_permutations([[1, 0, 2]], [[1, 1, -1]])
        phase = ring.character([1j])
        near = np.isin((np.arange(4)[:, None] - np.arange(8)[None]) % 4, [0, 1])
        hexagonal = gq.groups.grid("hexagonal")
        cell = hexagonal.group.trivial()
        self.conv = gq.nn.Conv(space, square.trivial() + space, square.regular(), 3, rngs=rngs)
        self.hexagonal = gq.nn.Conv(hexagonal, cell, 2 * cell, 3, padding="CIRCULAR", rngs=rngs)
        self.sets = gq.nn.SetLinear(2, 3, rngs=rngs)
        self.masked = gq.nn.LENLinear(sites, 2 * sites, mask=near, rngs=rngs)
        self.attention = gq.nn.MultiHeadAttention(2 * signed, 2, rngs=rngs)
        self.norm = gq.nn.BatchNorm(2 * signed, use_running_average=True)
        self.character = gq.nn.LENLinear(sites + phase, 2 * phase + ring.trivial(), rngs=rngs)

    def outputs(self):
        shapes = {
            "conv": (1, 3, 3, 3),
            "hexagonal": (1, 3, 3, 1),
            "sets": (1, 3, 2),
            "masked": (2, 4),
            "attention": (1, 3, 6),
            "norm": (2, 6),
            "character": (2, 5),
        }
        found = {name: getattr(self, name)(made_up(*shape)) for name, shape in shapes.items()}
        return {name: jnp.stack([out.real, out.imag]) for name, out in found.items()}


def representations():
    """One for each way in which JSON holds generators."""
    triangle, ring = gq.groups.dihedral(3), gq.groups.cyclic(4)
    return {
        "permutations": triangle.natural() + triangle.trivial(),
        "signs": triangle.natural().tensor(triangle.sign()),
        "matrices": gq.Rep.from_matrices([[[0, -1], [1, -1]], [[0, 1], [1, 0]]], group=triangle),
        "rotations": gq.groups.plane_rotations(3, reflections=True),
        "character": ring.character([1j]) + ring.natural(),
    }


# Brax 0.14 saved a policy for these, from `network_factory` with `BRAX_OPTIONS`.
ACTIONS = gq.Rep.from_permutations([[1, 0, 2]], [[-1, -1, -1]])
OBSERVATIONS = {"state": ACTIONS + ACTIONS.group.trivial(), "privileged": 2 * ACTIONS}
BRAX_OPTIONS = {
    "policy_hidden_layer_sizes": (3,),
    "value_hidden_layer_sizes": (2,),
    "value_obs_key": "privileged",
    "distribution_type": "normal",
}
