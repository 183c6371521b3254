import jax
import pytest

from gequiv.symmetry import probe

# The check's networks train for thousands of steps, three times as fast with LLVM's optimiser.
# Turning it on for this one program spares clearing JAX's caches, as the fixture `optimised` must.
OPTIMISED_DESCENT = jax.jit(
    probe._descend.__wrapped__,
    compiler_options={
        "xla_backend_optimization_level": 3,
        "xla_llvm_disable_expensive_passes": False,
    },
)


@pytest.fixture(autouse=True)
def _optimised_descent(monkeypatch):
    monkeypatch.setattr(probe, "_descend", OPTIMISED_DESCENT)
