"""Short ways to load data in tests."""

import numpy as np
import pandas as pd

from gequiv.config.data import DataConfig
from gequiv.config.reading import read_config
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.dataset import load_dataset
from gequiv.sweep.planning.plan import plan


def load(source, symmetry=None, **data):
    """A dataset from a path or from data in memory. A list stands for `generators`."""
    if isinstance(symmetry, list):
        symmetry = {"generators": symmetry}
    if not isinstance(source, tuple | dict | pd.DataFrame):
        source, data = None, data | {"path": source}
    return load_dataset(DataConfig(**data), SymmetryConfig(**symmetry or {}), source)


def whole(source, symmetry=None, **data):
    """As `load`, with no rows held out."""
    return load(source, symmetry, test=0, validation=0, **data)


def configured(tables, source=None):
    """The dataset of a whole config."""
    config = read_config(tables)
    return load_dataset(config.data, config.symmetry, source, molecule=config.molecule)


def planned(tables, source=None):
    """A config's sweep, whose runs are checked against its data."""
    return plan(read_config(tables), source)


def numbers(columns, rows=40):
    """Random floats under the names in a space-separated string."""
    names = columns.split()
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, len(names))), columns=names)


def serials():
    """A rising ticket number, beside classes that come in blocks."""
    steps = np.random.default_rng(0).integers(1, 9, 60)
    return numbers("a b", 60).assign(ticket=steps.cumsum(), y=np.repeat(["p", "q", "p"], 20))


GRID_GENERATORS = [
    {"cycles": [["tau2", "tau3"], ["p2", "p3"], ["g2", "g3"]]},
    {"perm": [0, 2, 3, 1, 4, 6, 7, 5, 8, 10, 11, 9]},
]
BOLT_GENERATOR = {
    "perm": [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8],
    "sign": [-1, 1, 1] * 4,
    "output_sign": [1, -1, 1, -1, 1, -1],
}
CARDS = [f"d{number}" for number in range(1, 11)]
POKER_SYMMETRY = {
    "group": "S5 x S4",
    "actions": [
        {"factor": 0, "columns": CARDS},
        {"factor": 1, "columns": CARDS[::2], "values": [1, 2, 3, 4]},
    ],
}


def grid(folder, symmetry=GRID_GENERATORS, **data):
    path = folder / "grid_stability/Data_for_UCI_named.csv"
    return load(path, symmetry, targets=["stab"], ignore=["stabf"], **data)


def bolt(folder, generator=BOLT_GENERATOR):
    files = folder / "bolt_momentum"
    return load(files / "val.npz", [generator], test_path=files / "test.npz", targets=["Y"])


def tic_tac_toe(folder, symmetry=None):
    path = folder / "tic_tac_toe/tic-tac-toe.data"
    return load(path, symmetry or {"group": "board3x3"}, targets=["result"], task="classification")


def poker(folder, symmetry=POKER_SYMMETRY):
    path = folder / "poker_hand/poker-hand-training-true.data"
    return load(path, symmetry, targets=["class"], task="classification", categorical=CARDS)
