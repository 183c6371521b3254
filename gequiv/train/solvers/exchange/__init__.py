"""The exchange solver, which finds the minimiser of a shallow net's penalised risk."""

from gequiv.train.solvers.exchange.polish import Polished
from gequiv.train.solvers.exchange.solver import Exchange

__all__ = ["Exchange", "Polished"]
