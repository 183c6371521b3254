"""The table of solvers. `fit`, configs and the planning of sweeps all read it."""

import optax

from gequiv.errors import InputError, suggest
from gequiv.train.solvers.base import Solver
from gequiv.train.solvers.exchange import Exchange, Polished
from gequiv.train.solvers.gradient import Gradient
from gequiv.train.solvers.lbfgs import Lbfgs
from gequiv.train.solvers.levenberg import LevenbergMarquardt

SOLVERS: dict[str, Solver] = {
    "adam": Gradient(lambda rate, _: optax.adam(rate)),
    "adamw": Gradient(
        lambda rate, decay: optax.adamw(rate, weight_decay=decay), has_weight_decay=True
    ),
    # A change of variable would make its steps grow by the square.
    "sgd": Gradient(
        lambda rate, _: optax.sgd(rate, momentum=0.9), output_gain=1, rate_grows_with_width=True
    ),
    "lbfgs": Lbfgs(),
    "lm": LevenbergMarquardt(),
    "exchange": Exchange(),
    "exchange+lm": Polished(),
}


def solver_for(optimizer: str | optax.GradientTransformation) -> Solver:
    """An entry of the table, or a user's own Optax optimiser."""
    if isinstance(optimizer, str):
        if optimizer not in SOLVERS:
            advice = suggest(optimizer, ["auto", *SOLVERS])
            raise InputError(f"Unknown optimizer {optimizer!r}. {advice}")
        return SOLVERS[optimizer]
    if not hasattr(optimizer, "update"):
        raise InputError("optimizer is a name, or an Optax optimiser such as optax.adam(1e-3).")
    return Gradient(lambda *_: optimizer, has_learning_rate=False, output_gain=1)
