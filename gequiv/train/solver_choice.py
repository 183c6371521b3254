"""What `optimizer = "auto"` means. It is decided from sizes, and never from a clock."""

from typing import Any

from gequiv.errors import InputError
from gequiv.train.settings import check_device
from gequiv.train.solvers import SOLVERS
from gequiv.train.solvers.base import Cost, Demand

MAX_COST_RATIO = 30


def leaves_choice(penalty: float | str, *adams_settings: object) -> bool:
    """Whether a penalty names a minimiser, and no setting that only Adam takes is given."""
    return bool(penalty) and all(setting is None for setting in adams_settings)


def chosen_solver(demand: Demand, rows: int) -> str:
    """The exchange, if it takes this penalised problem and is not much dearer than Adam."""
    exchange = SOLVERS["exchange"]
    try:
        check_device(exchange, "exchange", is_model_wide=False)
        exchange.check(demand)
    except InputError:
        return "adam"
    one_pass = rows * _shallow_row_seconds(demand.network)
    ratio = exchange.cost(demand).seconds(one_pass, 8) / Cost().seconds(one_pass, 4)
    return "exchange" if ratio <= MAX_COST_RATIO else "adam"


def row_seconds(multiplications: int, neurons: int, activation: object) -> float:
    """Roughly, for one row's value and gradient in float32 on a CPU."""
    per_neuron = 5e-10 if activation == "relu" else 3e-9
    return 1e-10 * multiplications + neurons * per_neuron + 1e-7


def _shallow_row_seconds(net: Any) -> float:
    multiplications = net.neurons * (net.rep_in.dim + net.rep_out.dim)
    return row_seconds(multiplications, net.neurons, net.activation)
