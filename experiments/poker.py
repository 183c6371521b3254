"""Classify poker hands under S5 x S4, the 2,880 reorderings of cards and renamings of suits.

A regular hidden orbit would have 2,880 neurons. These orbits have 1, 4, 5 or 20.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from flax import nnx

import gequiv as gq

TEST_ROWS, VALIDATION_ROWS, CLASSES = 5010, 1000, 10

S5, S4 = gq.groups.symmetric(5), gq.groups.symmetric(4)
G = S5 * S4
CARDS, SUITS = G.lift(S5.natural()), G.lift(S4.natural())
HAND = CARDS.tensor(SUITS + G.trivial(13))  # for each card, its suit and its rank, one-hot


def read_hands(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The published file has no header, and some copies have one."""
    table = pd.read_csv(path, header=None, dtype=str).apply(pd.to_numeric, errors="coerce")
    rows = table.dropna().to_numpy(int)
    suits, ranks = np.eye(4)[rows[:, 0:10:2] - 1], np.eye(13)[rows[:, 1:10:2] - 1]
    return np.concatenate([suits, ranks], axis=2).reshape(len(rows), -1), rows[:, 10]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = Path(os.environ.get("GEQUIV_DATA", "data"), "poker_hand")
    parser.add_argument("--data", type=Path, default=folder / "poker-hand-training-true.data")
    parser.add_argument("--quick", action="store_true", help="a few steps, to see that it runs")
    arguments = parser.parse_args()
    if not arguments.data.is_file():
        parser.error(f"{arguments.data} does not exist. Set GEQUIV_DATA, or give --data.")

    x, labels = read_hands(arguments.data)
    cuts = [-TEST_ROWS - VALIDATION_ROWS, -TEST_ROWS]
    training, validation, test = zip(np.split(x, cuts), np.split(labels, cuts), strict=True)
    first = 32 * CARDS + 4 * SUITS + 2 * CARDS.tensor(SUITS) + G.trivial(32)
    net = gq.nn.LEN(HAND, [first, G.trivial(64)], G.trivial(CLASSES), rngs=nnx.Rngs(0))
    began = time.perf_counter()
    model = gq.fit(
        net,
        *training,
        optimizer="adamw",
        weight_decay=0.05,
        steps=50 if arguments.quick else 12_000,
        batch_size=256,
        loss="cross_entropy",
    ).model
    weights = sum(leaf.size for layer in model.layers for leaf in layer.params.values())
    print(f"Order {G.order}, {weights:,} parameters, {time.perf_counter() - began:.0f} s")
    for name, (inputs, wanted) in (("Validation", validation), ("Test", test)):
        print(f"{name} accuracy: {np.mean(model(inputs).argmax(axis=1) == wanted):.2%}")
    print(f"Equivariance error: {gq.equivariance_error(model, HAND, x=test[0]):.1e}")


if __name__ == "__main__":
    main()
