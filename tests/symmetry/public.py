"""The public tables, with their columns shuffled and renamed, and the groups that they obey."""

import tomllib

import numpy as np
import pandas as pd

from gequiv.api.finding import symmetry_of
from gequiv.config.reading import read_config
from tests.datasets import helpers
from tests.symmetry.made_up import elements

VELOCITIES = {"sign": [1] * 6 + [-1] * 6, "output_sign": [-1] * 6}
FRONT_TO_BACK = {"sign": [1, -1, -1] * 4, "output_sign": [-1, 1, 1, 1, -1, -1]}


def bolt(folder):
    file = np.load(folder / "bolt_momentum/val.npz")
    x, y = (pd.DataFrame(file[name]).add_prefix(name) for name in "XY")
    return x, y, {}, {"generators": [helpers.BOLT_GENERATOR, VELOCITIES]}


def grid(folder):
    """The powers hardly matter, so no table can show where they go."""
    table = pd.read_csv(folder / "grid_stability/Data_for_UCI_named.csv")
    cycles = [
        [[f"{name}{node}" for node in nodes] for name in ("tau", "g")] for nodes in ("23", "234")
    ]
    return table.iloc[:, :12], table[["stab"]], {}, {"generators": [{"cycles": c} for c in cycles]}


def tic_tac_toe(folder):
    table = pd.read_csv(folder / "tic_tac_toe/tic-tac-toe.data")
    return table.iloc[:, :9], table.iloc[:, 9:], {"task": "classification"}, {"group": "board3x3"}


def poker(folder):
    table = pd.read_csv(folder / "poker_hand/poker-hand-training-true.data")
    settings = {"task": "classification", "categorical": helpers.CARDS[::2]}
    return table[helpers.CARDS], table[["class"]], settings, helpers.POKER_SYMMETRY


def searched(problem, folder, seed):
    """What `gequiv find` prints under the true names, and whether that is the true group."""
    x, y, settings, truth = problem
    table = pd.concat([x, y], axis=1)
    shuffled = np.random.default_rng(seed).permutation(table.columns)
    aliases = {name: f"c{at:02}" for at, name in enumerate(shuffled)}
    table[shuffled].rename(columns=aliases).to_csv(folder / "table.csv", index=False)
    data = settings | {
        "path": folder / "table.csv",
        "targets": [aliases[name] for name in shuffled if name in y],
    }
    data |= {"seed": seed, "categorical": [aliases[name] for name in data.get("categorical", ())]}
    text = symmetry_of(read_config({"data": data}))
    for name, alias in aliases.items():
        text = text.replace(f'"{alias}"', f'"{name}"').replace(f"'{alias}'", f"'{name}'")
    found = tomllib.loads(text).get("symmetry")
    return text, group_of(problem, found) == group_of(problem, truth)


def group_of(problem, symmetry):
    """Its elements, on the coded inputs and targets together."""
    x, y, settings, _ = problem
    data = helpers.whole(pd.concat([x, y], axis=1), symmetry, targets=list(y), **settings)
    matrices = (data.rep_in + data.rep_out).generator_matrices()
    return {(element @ np.arange(1, len(element) + 1)).tobytes() for element in elements(matrices)}
