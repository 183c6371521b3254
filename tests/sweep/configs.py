"""Small configs, and data for them."""

import numpy as np
import pandas as pd

from gequiv.report import summarize

SWAP = {"generators": [{"cycles": [["left", "right"]]}]}
LEFT, RIGHT = np.random.default_rng(0).normal(size=(2, 500))
INPUTS = pd.DataFrame({"left": LEFT, "right": RIGHT})


def config(data=(), model=(), train=(), **sweep):
    sizes = {"samples": 40, "test_samples": 100, "validation_samples": 50}
    return {
        "data": {"target": "swirl", "noise": 0.1, **sizes, **dict(data)},
        "model": {"width": 4, "activation": "silu", **dict(model)},
        "train": {"steps": 20, **dict(train)},
        "sweep": sweep,
    }


def table(rows=120):
    """Two exchangeable columns, a text column, and a target with a large offset."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(50, 10, (2, rows))
    mood = rng.choice(["calm", "wild"], rows)
    energy = 1e7 + left * right / 100 + 3 * (mood == "wild")
    return pd.DataFrame({"left": left, "mood": mood, "right": right, "energy": energy})


def table_config(path=None, **sweep):
    source = {} if path is None else {"path": str(path)}
    return {
        "data": {**source, "targets": ["energy"], "split": "tail", "test": 30, "validation": 20},
        "symmetry": SWAP,
        "model": {"width": 4, "activation": "silu"},
        "train": {"steps": 200},
        "sweep": sweep,
    }


def pair_config(targets, train=(), **data):
    """For targets that are added to `INPUTS`."""
    return {
        "data": {"targets": targets, "split": "tail", "test": 200, "validation": 50, **data},
        "symmetry": SWAP,
        "model": {"width": 4},
        "train": {"steps": 100, **dict(train)},
    }


def shown(folder):
    """The summary and the page, each on one line."""
    texts = summarize(folder), (folder / "report.html").read_text("utf-8")
    return [" ".join(text.split()) for text in texts]
