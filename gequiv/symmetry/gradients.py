"""Test the sign and the size of given gradients against the targets.

The surrogate is fitted to the gradients alone, which fixes it up to a constant. If they are right,
the targets then follow it with a slope of 1. Otherwise the slope is the factor that they lack.
"""

from dataclasses import dataclass, replace

import numpy as np

from gequiv.config.molecule import MoleculeConfig
from gequiv.datasets.encoding import Encoding
from gequiv.datasets.molecules.units import likely_mistake
from gequiv.datasets.rows import CodedRows
from gequiv.datasets.scaling import column_scaling
from gequiv.symmetry.judge import Outcome
from gequiv.symmetry.surrogate.fitting import Surrogate, one_thread
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.trial import MIN_ROWS, SIGNIFICANT

MAX_ROWS = 2000
MAX_INPUTS = 1000
SLOPES = 24_000
SLOPE_VALUES = 2**22
STEP = 1e-5
RECIPE = NetRecipe(steps=400, lasso=2e-4)
MIN_CORRELATION = 0.6
"""Between the model and the targets. Below it, nothing is concluded."""
BIAS = 1.5
"""The logarithm of the slope may be off by so many times the share of the targets' variance that
the model misses."""
OUTLYING = 0.3
"""How far off one row may be, in that logarithm, though the model seems to follow the targets."""
CENTRAL = 0.9
TOLERANCE = 1.1
NEAREST_MISTAKE = 1.88
"""The least factor between two usual units: an angstrom over a bohr."""


@dataclass(frozen=True)
class GradientVerdict:
    outcome: Outcome
    text: str
    factor: float = 1.0
    """What the gradients should be multiplied by, if they disagree. The sign is always known."""
    subject: str = "gradients"
    """What the config calls them."""

    def __str__(self) -> str:
        return f"{self.subject.capitalize()}: {self.outcome}. {self.text}"


def check_gradients(
    rows: CodedRows, encoding: Encoding, molecule: MoleculeConfig | None = None
) -> GradientVerdict:
    """For at most `MAX_ROWS` rows. With `molecule`, the advice is about its keys and its units."""
    subject = "forces" if molecule and molecule.forces else "gradients"
    return replace(_judged(rows, encoding, molecule), subject=subject)


def _judged(
    rows: CodedRows, encoding: Encoding, molecule: MoleculeConfig | None
) -> GradientVerdict:
    if len(rows.x) < MIN_ROWS or encoding.inputs(rows.x[:1]).size > MAX_INPUTS:
        return GradientVerdict(
            "cannot tell", f"The check needs {MIN_ROWS} rows, and at most {MAX_INPUTS:,} inputs."
        )
    y, model = _central(rows.y, _integrated(rows, encoding))
    power, cross, model_power = np.sum(y * y), np.sum(y * model), np.sum(model * model)
    correlation = abs(cross) / np.sqrt(power * model_power) if cross else 0.0
    if correlation < MIN_CORRELATION:
        return GradientVerdict(
            "cannot tell",
            "A model fitted to them does not follow the targets. The function may be too rough for "
            "so few rows; if not, check that they belong to these rows, in this order.",
        )
    # Errors in the targets and in the model bias the two regressions in opposite directions.
    missed = np.sqrt(max(0, 1 - correlation**2))
    doubt = np.exp(BIAS * missed**2 + (SIGNIFICANT * missed + OUTLYING) / len(y) ** 0.5)
    low, high = abs(cross) / model_power / doubt, power / abs(cross) * doubt
    is_sized = low / TOLERANCE <= 1 <= high * TOLERANCE
    if cross < 0 or not is_sized:
        return _disagreement(cross > 0, None if is_sized else (low, high), molecule)
    text = f"The targets change by {low:.2f} to {high:.2f} times what they predict."
    if max(high, 1 / low) < NEAREST_MISTAKE:
        return GradientVerdict("agrees", text)
    return GradientVerdict("cannot tell", f"Their sign is right, but their size is unclear. {text}")


def _disagreement(
    is_signed: bool, span: tuple[float, float] | None, molecule: MoleculeConfig | None
) -> GradientVerdict:
    sentences, size = [], 1.0
    if not is_signed:
        sentences.append(f"Their sign is wrong: {_sign_advice(molecule)}")
    if span:
        size = float(np.sqrt(span[0] * span[1]))
        sentences.append(f"The targets change by {size:.3g} times what they predict.")
        if molecule is None:
            sentences.append("Give them in the targets' units over the inputs' units.")
        else:
            given = molecule.force_factor or 1
            mistake = likely_mistake(given * span[0], given * span[1])
            sentences.append(_unit_advice(given * size, mistake))
    return GradientVerdict("disagrees", " ".join(sentences), size if is_signed else -size)


def _sign_advice(molecule: MoleculeConfig | None) -> str:
    if molecule is None:
        return "the targets fall where they say that they rise. If they are forces, negate them."
    said, meant = ("forces", "gradients") if molecule.forces else ("gradients", "forces")
    return (
        f"{molecule.vectors!r} holds {meant}, not {said}. Under [molecule], change the key {said} "
        f"to {meant}."
    )


def _unit_advice(factor: float, mistake: tuple[float, str] | None) -> str:
    if 1 / TOLERANCE < factor < TOLERANCE:
        return "Remove molecule.force_factor."
    if mistake is None:
        return (
            "Check their units. To bring them to the energies' unit over the positions' unit, set "
            "molecule.force_factor."
        )
    exact, cause = mistake
    return f"That fits {cause}. If so, set molecule.force_factor = {exact:.10g}."


def _central(y: np.ndarray, model: np.ndarray) -> list[np.ndarray]:
    """Both, standardised alike, less the outlying rows, at which the model overshoots."""
    scale = column_scaling(y)[1]
    distances = np.square((model - np.median(model, axis=0)) / scale).sum(axis=1)
    kept = distances <= np.quantile(distances, CENTRAL)
    return [(values[kept] - values[kept].mean(axis=0)) / scale for values in (y, model)]


def _integrated(rows: CodedRows, encoding: Encoding) -> np.ndarray:
    """(rows, outputs), up to a constant, from the slopes along random directions at each row."""
    assert rows.gradients is not None
    x = encoding.inputs(rows.x)
    count = max(1, min(SLOPES // len(x), SLOPE_VALUES // x.size, 2 * rows.x.shape[1]))
    random = np.random.RandomState(0)
    directions = random.normal(size=(count, *rows.x.shape)) * column_scaling(rows.x)[1]
    along = [(encoding.inputs(rows.x + STEP * direction) - x) / STEP for direction in directions]
    slopes = np.vstack(np.vecdot(rows.gradients, directions[:, :, None]))
    units = random.permutation(len(slopes))
    with one_thread():
        surrogate = Surrogate.fit_slopes(
            np.tile(x, (count, 1)), np.vstack(along), slopes, units, RECIPE
        )
        return surrogate.each(x).mean(axis=0)
