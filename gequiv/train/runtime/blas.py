"""How many threads may factor a solver's matrices on a CPU."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from threadpoolctl import threadpool_limits

from gequiv.device.profile import profile
from gequiv.train.solvers.base import Cost

MAX_LONE_ORDER = 1024


def blas_threads(costs: Iterable[Cost]) -> AbstractContextManager:
    """One thread while all matrices are small.

    JAX factors with SciPy's BLAS, whose threads go on spinning after each call. They then take
    the cores from the rest of the step, which costs more than they save on a small matrix.
    """
    if profile().uses_host_memory and 0 < max(cost.factored for cost in costs) <= MAX_LONE_ORDER:
        import_module("scipy.linalg")  # a limit holds only for the libraries that are loaded
        return threadpool_limits(1, "blas")
    return nullcontext()
