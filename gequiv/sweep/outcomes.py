"""What is kept of a finished run, and its form in a pack's last checkpoint."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from gequiv.data.scaling import Scaling
from gequiv.train.storage import Arrays


@dataclass(frozen=True)
class Outcome:
    status: str
    metrics: dict[str, float]
    history: list[list[float]]
    """Rows of step, training loss and validation loss."""


@dataclass(frozen=True)
class Weights:
    """A trained model: its parameters, flattened in tree order, and its scaling."""

    flat: np.ndarray
    scaling: Scaling


def stored(weights: list[Weights]) -> Arrays:
    """A few large arrays, since Orbax pays for each one."""
    scalings = zip(*(astuple(own.scaling) for own in weights), strict=True)
    return {
        "weights": np.concatenate([own.flat for own in weights]),
        "sizes": np.array([own.flat.size for own in weights], np.int64),
        **dict(zip(_SCALING, map(np.stack, scalings), strict=True)),
    }


def weights_at(arrays: Arrays, position: int) -> Weights:
    start = arrays["sizes"][:position].sum()
    flat = arrays["weights"][start : start + arrays["sizes"][position]]
    return Weights(flat, Scaling(*(arrays[name][position] for name in _SCALING)))


def outcomes_in(note: dict[str, Any]) -> dict[str, Outcome]:
    """By run id; empty if the checkpoint is not a pack's last."""
    return {name: Outcome(**outcome) for name, outcome in note.get("outcomes", {}).items()}


_SCALING = ("x_shift", "x_scale", "y_shift", "y_scale")
