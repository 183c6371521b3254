"""What the theory promises for one trained model, once its assumptions have been checked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.barron import BarronTarget
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, non_negative
from gequiv.theory.barron.bounds import MAX_NOISE, THEORY_PENALTY_WARNING, BarronBounds, Bound
from gequiv.theory.barron.estimates import as_rows, reach
from gequiv.theory.barron.networks import AveragedNeurons, Training, read_model


@dataclass(frozen=True)
class Guarantee:
    """The bounds for one model, in the units that it was trained in.

    `guarantee` returns one. Print it for a summary, and read `is_vacuous` before relying on it.

    Attributes:
        bounds: The setting, as a `BarronBounds`, from which every other bound can be had.
        path_norm: The model's path norm P. A LEN's output bias counts as one more neuron.
        output: Lemma 4's `Bound` on `|f(x)|`.
        risk: Proposition 3's `Bound` on the mean squared error on new rows.
        excess_risk: Theorem 2's `Bound` on the mean squared difference from the target, or None.
        withheld: If `excess_risk` is None, the condition of Theorem 2 that is not met.
        zero_error: The training error of predicting zero, for comparison.
        assumed: What the bounds rest on that could not be checked, as a tuple of statements.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.0)
        >>> target = gq.theory.BarronTarget(corner.symmetrized(gq.groups.plane_rotations(4)))
        >>> net = gq.theory.sample_network(target, 8)
        >>> promise = gq.theory.guarantee(net, target, target.sample(100))
        >>> list(promise.risk.terms)
        ['training error', 'complexity', 'confidence']
        >>> promise.withheld
        'It needs the penalty used in training: pass penalty=.'
    """

    bounds: BarronBounds
    path_norm: float
    output: Bound
    risk: Bound
    excess_risk: Bound | None
    withheld: str | None
    zero_error: float
    assumed: tuple[str, ...]

    @property
    def is_vacuous(self) -> bool:
        """Whether the bounds promise less than predicting zero achieves."""
        best = self.risk.total
        if self.excess_risk is not None:
            best = min(best, self.excess_risk.total + self.bounds.noise**2)
        return best >= self.zero_error

    def __str__(self) -> str:
        constants = "repaired" if self.bounds.repaired else "printed"
        excess = f"<= {self.excess_risk}" if self.excess_risk else f"withheld. {self.withheld}"
        lines = [
            f"Path norm {self.path_norm:.4g}, {self.bounds.samples:,} rows, {constants} constants, "
            f"probability {1 - self.bounds.failure:.4g}.",
            f"Lemma 4: |f(x)| <= {self.output}",
            f"Proposition 3: risk <= {self.risk}",
            f"Theorem 2: excess risk {excess}",
            *(f"Assumed: {assumption}." for assumption in self.assumed),
        ]
        if self.is_vacuous:
            lines.append(f"Vacuous: predicting zero has an error of {self.zero_error:.4g}.")
        if self.excess_risk:
            lines.append(THEORY_PENALTY_WARNING)
        return "\n".join(lines)


def guarantee(
    model: object,
    target: Target | None = None,
    rows: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    penalty: float | None = None,
    barron_norm: float | None = None,
    noise: float | None = None,
    delta: float = 1.0,
    failure: float = 0.05,
    repaired: bool = False,
) -> Guarantee:
    """The bounds that hold for a trained model, once their assumptions have been checked.

    Use it to see what the theory promises, which at practical sample sizes is very little.
    Proposition 3 holds however the model was trained. Theorem 2 is about an exact minimiser, which
    no optimiser certifies. Its proof needs only that the objective and the path norm are as small
    as Proposition 4 makes a minimiser's, so those are checked in its place.

    Args:
        model: A two-layer `GroupAveragedMLP` or `LEN` with one invariant output, or a model from
            `gq.load`, whose config then supplies the arguments that are left out.
        target: The `Target` that the rows came from, if known. It supplies `barron_norm` and
            `noise`.
        rows: The training rows (x, y), of shapes (n, dim) and (n, 1) or (n,), before any scaling.
            Only a loaded model can do without them.
        penalty: The penalty that the model was trained with. Theorem 2 is withheld without it.
        barron_norm: A bound on the target's Barron norm for the model's activation, after scaling.
            Default: the target's own, if it holds for that activation and those units.
        noise: The noise's standard deviation, after scaling, for rows that have no target. Theorem
            2 needs it.
        delta: The factor that symmetry gains, from 0 to 1; see the function `delta`. Default: 1.0.
        failure: The probability, over training sets, with which a bound may fail. Default: 0.05.
        repaired: Whether to use the larger constants that the proofs support in place of the
            printed ones; see `BarronBounds`. Default: False.

    Returns:
        A `Guarantee`, with each bound term by term.

    Raises:
        InputError: If the model or its data break an assumption. The message names each one.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.0)
        >>> measure = corner.symmetrized(gq.groups.plane_rotations(4))
        >>> target = gq.theory.BarronTarget(measure, noise=0.1)
        >>> net = gq.theory.sample_network(target, 8)
        >>> promise = gq.theory.guarantee(net, target, target.sample(1000))
        >>> promise.path_norm, round(promise.risk.total), promise.is_vacuous
        (4.0, 1205, True)
    """
    net = read_model(model)
    if target is not None and not isinstance(target, Target):
        raise InputError(f"target must be a Target, not {type(target).__name__}. Use rows=(x, y).")
    given = Training(target, rows, penalty, barron_norm)
    training = net.run.training(given) if net.run else given
    x, y = _scaled_rows(net, training)
    unmet: list[str] = []
    assumed = [] if training.target else ["the rows are independent draws of one distribution"]
    _check_inputs(net, training, x, unmet, assumed)
    noise = _noise(net, training, noise, unmet, assumed)
    norm = _barron_norm(net, training, unmet, assumed)
    _refuse(unmet)
    bounds = BarronBounds(
        net.activation,
        barron_norm=norm,
        dim=net.rep.dim,
        samples=len(x),
        width=len(net.neurons.a),
        delta=delta,
        noise=noise or 0.0,
        failure=failure,
        repaired=repaired,
    )
    if np.abs(y).max() >= (largest := bounds.output(norm).total + 1):
        message = (
            f"Assumption 3: a target of Barron norm {norm:.4g} with noise below 1 stays below "
            f"{largest:.4g}, and y reaches {np.abs(y).max():.4g}. Raise barron_norm."
        )
        _refuse([message])
    neurons = net.without_offset()
    function = BarronTarget(neurons.symmetrized(net.rep), activation=net.activation)
    error = float(np.mean((function(x) - y) ** 2))
    withheld = _theorem_2_obstacle(bounds, training.penalty, noise, error, neurons.norm)
    return Guarantee(
        bounds=bounds,
        path_norm=neurons.norm,
        output=bounds.output(neurons.norm),
        risk=Bound({"training error": error, **bounds.gap(neurons.norm).terms}),
        excess_risk=None if withheld else bounds.excess_risk(training.penalty),
        withheld=withheld,
        zero_error=float(np.mean(y**2)),
        assumed=tuple(assumed),
    )


def _refuse(unmet: list[str]) -> None:
    if unmet:
        raise InputError("No bound holds for this model and its data. " + " ".join(unmet))


def _scaled_rows(net: AveragedNeurons, training: Training) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(training.rows, tuple | list) or len(training.rows) != 2:
        raise InputError("The bounds are about the training rows. Pass them as rows=(x, y).")
    inputs, outputs = training.rows
    x = as_rows("x", net.run.by_name(inputs) if net.run else inputs, net.rep.dim)
    y = as_rows("y", outputs, 1)
    if len(x) != len(y):
        raise InputError(f"x has {len(x):,} rows and y has {len(y):,}. Pass one y for each x.")
    if (target := training.target) is not None:
        gaps = np.abs(y - target(x)) - 1e-5 * np.abs(y).max()
        if gaps.max() > target.noise / MAX_NOISE:
            raise InputError(
                f"These rows do not come from the target {target.name!r}: they differ from it by "
                "more than its noise. Pass the target that they were drawn from, or none."
            )
    return (net.run.scaled_inputs(x), net.run.scaled_outputs(y)) if net.run else (x, y)


def _check_inputs(
    net: AveragedNeurons, training: Training, x: np.ndarray, unmet: list[str], assumed: list[str]
) -> None:
    """Assumption 1, and that the target and its domain have the model's symmetry."""
    target = training.target
    largest = reach(net.rep, x)
    if largest > 1 + 1e-9 or (target is not None and target.domain.name == "gaussian"):
        reason = f"a coordinate reaches {largest:.4g}" if largest > 1 else "the domain is unbounded"
        unmet.append(
            f"Assumption 1: the inputs and their images must lie in the unit cube, and {reason}. "
            'Use a bounded domain and shrink it; in a config, scale = "unit".'
        )
    if net.is_scaled:
        assumed.append("the scaling was fixed before the rows were drawn")
    if target is None or target.domain.name == "custom" or net.is_scaled:
        assumed.append("new inputs and their images stay in the unit cube")
    if target is None:
        assumed.append("the target is invariant under the model's group")
    elif target.rep_in != net.rep or not isinstance(target, BarronTarget):
        try:
            Target(target, net.rep, domain=target.domain, name=target.name)
        except InputError as error:
            unmet.append(f"Invariance: {error}")


def _noise(
    net: AveragedNeurons,
    training: Training,
    given: float | None,
    unmet: list[str],
    assumed: list[str],
) -> float | None:
    if training.target is None:
        assumed.append("the noise has mean 0 at every input and stays below 1")
        return None if given is None else non_negative("noise", given)
    if given is not None:
        raise InputError("The target knows its own noise. Leave out noise=.")
    noise = training.target.noise / (net.run.output_scale if net.run else 1)
    if noise > MAX_NOISE:
        unmet.append(
            f"Assumption 3: the noise must stay below 1, and it reaches {noise / MAX_NOISE:.4g}. "
            "Divide the target and its noise by that."
        )
    return noise


def _barron_norm(
    net: AveragedNeurons, training: Training, unmet: list[str], assumed: list[str]
) -> float:
    target = training.target
    if training.barron_norm is not None:
        norm = non_negative("barron_norm", training.barron_norm)
        assumed.append(f"the target's Barron norm is at most {norm:.4g}")
        return norm
    known = target.barron_norm if target and target.activation == net.activation else None
    if known is not None and not net.is_scaled:
        return known
    unmet.append("Barron norm: none is known for this activation and scaling. Pass barron_norm=.")
    return np.inf


def _theorem_2_obstacle(
    bounds: BarronBounds, penalty: float | None, noise: float | None, error: float, norm: float
) -> str | None:
    if penalty is None or noise is None:
        missing = "penalty used in training" if penalty is None else "noise's standard deviation"
        return f"It needs the {missing}: pass {'penalty' if penalty is None else 'noise'}=."
    non_negative("penalty", penalty)
    try:
        bounds.excess_risk(penalty)
    except InputError as refusal:
        return str(refusal)
    objective = error + penalty * (norm**2 + 1)
    most = bounds.objective(penalty).total
    # This also bounds P^2 as Eq. 30 does, which is all else that the proof needs.
    if objective > most:
        return (
            f"The model does not minimise the penalised error: its objective is {objective:.4g}, "
            f"and a minimiser's is at most {most:.4g}. Train it longer, with this penalty."
        )
    return None
