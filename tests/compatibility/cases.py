"""The work behind the fixtures in `fixtures/format-1/stopped`, which commit d6f8bc3 wrote.

Each was stopped by SIGTERM after a few steps. `expected.json` holds what that commit gave when it
was left to finish. Never change a case, and never regenerate a fixture.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx

import gequiv as gq

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
STOPPED = FIXTURES / "stopped"
SWAP = {"cycles": [["left", "right"]]}


def table(name):
    frame = pd.read_csv(FIXTURES / "table.csv")
    if name != "classifier":
        return frame
    winner = np.where(frame["left"] > frame["right"], "L", "R")
    return frame.drop(columns="energy").assign(winner=winner)


def _config(model=(), train=(), data=(), generator=SWAP, **sweep):
    split = {"split": "tail", "test": 30, "validation": 20}
    return {
        "data": {"targets": ["energy"], **split, **dict(data)},
        "symmetry": {"generators": [generator]},
        "model": {"width": 3, "activation": "silu", **dict(model)},
        "train": {"steps": 24, "penalty": 1e-4, "checkpoint_every": 0, **dict(train)},
        "sweep": sweep,
    }


SWEEPS = {
    "adam": _config(train={"batch_size": 8, "patience": 12}, width=[2, 3]),
    "lbfgs": _config(train={"optimizer": "lbfgs", "steps": 8}, width=[2, 3]),
    "lm": _config(train={"optimizer": "lm", "steps": 8}, width=[2, 3]),
    "orbits": _config(
        {"kind": "len", "depth": 2, "orbits": [{"count": 2}, {"count": 1, "stabilizer": [[0]]}]},
        {"optimizer": "adamw"},
        seed=[0, 1],
    ),
    "classifier": _config(
        {"depth": 2},
        {"optimizer": "sgd"},
        {"targets": ["winner"], "task": "classification"},
        SWAP | {"classes": [["L", "R"]]},
    ),
    # It starts from the finished "adam" sweep, which is no longer where the config says.
    "init_from": _config(train={"init_from": "/tmp/adam", "init_run": "r3839546856"}),
}

REP = gq.groups.symmetric(3).natural()
X, X_HELD_OUT = np.random.RandomState(0).normal(size=(2, 40, 3)).astype(np.float32)
Y, Y_HELD_OUT = (np.round(np.sin(x).sum(axis=1), 3) for x in (X, X_HELD_OUT))


def _averaged():
    return gq.nn.GroupAveragedMLP(REP, 3, activation="silu", rngs=nnx.Rngs(0))


def _len():
    return gq.nn.LEN(REP, [2 * REP], activation="tanh", rngs=nnx.Rngs(0))


def _stateful():
    rngs = nnx.Rngs(0)
    first = nnx.Linear(3, 4, use_bias=False, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), jnp.tanh
    return nnx.Sequential(*first, nnx.Dropout(0.1, rngs=rngs), nnx.Linear(4, 1, rngs=rngs))


HELD_OUT = {"validation": (X_HELD_OUT, Y_HELD_OUT)}
FITS = {
    "fit-auto": (_averaged, {"steps": 24, "penalty": "auto", "patience": 12, **HELD_OUT}),
    "fit-module": (_stateful, {"steps": 24, "batch_size": 8, "optimizer": optax.rmsprop(0.01)}),
    "fit-lbfgs": (_len, {"steps": 8, "optimizer": "lbfgs", "penalty": 1e-4}),
    "fit-lm": (_averaged, {"steps": 8, "optimizer": "lm", **HELD_OUT}),
    # This one was not stopped. Its expected values are those of a fit of twice the steps.
    "fit-finished": (_averaged, {"steps": 20, "batch_size": 8, "schedule": "constant"}),
}


def fit(name, **changes):
    model, options = FITS[name]
    result = gq.fit(model(), X, Y, **options | changes)
    result.model.eval()
    return result
