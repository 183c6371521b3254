"""The options that XLA gets with each of gequiv's own programs. No setting of JAX is changed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

from gequiv.ops.platform import platform

GPU_OPTIONS: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
}
"""No kernel is picked by a timing, which differs between processes.

`xla_gpu_deterministic_ops` must stay off: under it, on an H100 with jax 0.11.2, the exchange learns
nothing. gequiv's own layers have no atomic sums for it to remove.
"""


@cache
def _cpu_options() -> dict[str, Any]:
    """The older code generator, which compiles a third faster.

    Its code is as fast for ReLU. It can leave a smooth activation unvectorised, and so be slower.
    """
    options: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: 0).lower().compile(options)
    except jax.errors.JaxRuntimeError:  # this XLA no longer has the option
        return {}
    return options


def repeatable_jit(function: Callable, **options: Any) -> jax.stages.Wrapped:
    """`jit` for a whole program, which then rounds alike in every process. It cannot be nested."""
    own = _cpu_options() if platform() == "cpu" else GPU_OPTIONS if platform() == "gpu" else {}
    return jax.jit(function, compiler_options=own or None, **options)
