"""What is kept of a finished run, and its form in a pack's last checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.files import Json

_SCALING = ("x_shift", "x_scale", "y_shift", "y_scale")


@dataclass(frozen=True)
class Outcome:
    status: str
    metrics: dict[str, float]
    history: list[list[float]]
    """Rows of step, training loss and validation loss."""
    parity: dict[str, list[list[float]]] = field(default_factory=dict)
    """For "target" and "gradient", if the run has them: some true values, and their predictions."""


class Trained(NamedTuple):
    """A finished model's numbers."""

    params: np.ndarray
    """Flattened in tree order."""
    state: Sequence[np.ndarray]
    """The model's other arrays that are not empty, in tree order."""
    scaling: Sequence[np.ndarray]
    """The shift and scale of the inputs, and then of the outputs."""
    calibration: np.ndarray | None = None
    """(levels, 1 + outputs): a coverage, and each output's half-width for it, in scaled units."""


def trained_arrays(models: Sequence[Trained]) -> Arrays:
    """A few large arrays, since Orbax pays for each one."""
    scalings = zip(*(model.scaling for model in models), strict=True)
    states = zip(*(model.state for model in models), strict=True)
    arrays = {
        "weights": np.concatenate([model.params for model in models]),
        "sizes": np.array([model.params.size for model in models], np.int64),
        **dict(zip(_SCALING, map(np.stack, scalings), strict=True)),
        **{f"rest.{number}": np.stack(leaves) for number, leaves in enumerate(states)},
    }
    tables = [model.calibration for model in models]
    if known := [table for table in tables if table is not None]:  # a diverged run has none
        blank = np.zeros_like(known[0])
        arrays["calibration"] = np.stack([blank if table is None else table for table in tables])
    return arrays


def trained_at(arrays: Arrays, position: int) -> Trained:
    start = arrays["sizes"][:position].sum()
    leaves = sum(k.startswith("rest.") for k in arrays)
    return Trained(
        arrays["weights"][start : start + arrays["sizes"][position]],
        [arrays[f"rest.{number}"][position] for number in range(leaves)],
        [arrays[name][position] for name in _SCALING],
        arrays["calibration"][position] if "calibration" in arrays else None,
    )


def outcomes_note(outcomes: Mapping[str, Outcome]) -> Json:
    return {
        "outcomes": {
            run: {"status": outcome.status, "metrics": outcome.metrics, "history": outcome.history}
            | ({"parity": outcome.parity} if outcome.parity else {})
            for run, outcome in outcomes.items()
        }
    }


def outcomes_in(note: Json) -> dict[str, Outcome]:
    """By run id; empty if the checkpoint is not a pack's last."""
    return {run: Outcome(**saved) for run, saved in note.get("outcomes", {}).items()}
