"""Predictions from plain matrices. As a script, it takes the weights, a table and an output."""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd


def load(path: Path | str) -> dict[str, jax.Array]:
    with np.load(path) as stored:
        return jax.device_put({name: np.float32(stored[name]) for name in ("W0", "b0", "W1", "b1")})


@jax.jit
def net(weights: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # as gequiv's products are
        return jax.nn.relu(x @ weights["W0"] + weights["b0"]) @ weights["W1"] + weights["b1"]


def predict(weights: dict[str, jax.Array], table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(np.asarray(net(weights, table.to_numpy())), table.index, ["y"])


if __name__ == "__main__":
    _, stored, rows, out = sys.argv
    predict(load(stored), pd.read_csv(rows)).to_csv(out, index=False)
