"""The options that XLA gets with each of gequiv's own programs. No setting of JAX is changed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

from gequiv.device.platform import platform

ONE_GRAPH: dict[str, Any] = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}
"""A whole loop is one CUDA graph. Its steps never wait for the host, and small kernels overlap."""

GPU_OPTIONS = ONE_GRAPH | {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_deterministic_ops": True,
    "xla_disable_hlo_passes": "scatter_determinism_expander,scatter_expander,triton-gemm-rewriter",
}
"""No kernel is picked by a timing, which differs between processes, and no library adds atomically.

Scatters stay as they are. Of XLA's two repeatable forms, one is wrong for a subtraction and for a
sum under `vmap`, and the other takes the indices one by one. Matrix products go to cuBLAS, since
Triton's can be far slower untuned. Turning Triton off would also stop XLA from splitting long sums.
"""

MAX_OVERLAPPED_BYTES = 2**28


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


def compile_thriftily(lowered: jax.stages.Lowered, is_for_gpu: bool) -> jax.stages.Compiled:
    """Kernels that overlap cannot share buffers, so large ones, which fill a GPU, take turns."""
    compiled = lowered.compile()
    usage = compiled.memory_analysis() if is_for_gpu else None
    if usage and usage.temp_size_in_bytes > MAX_OVERLAPPED_BYTES:
        return lowered.compile({"xla_gpu_command_buffer_scheduling_mode": "LHS"})
    return compiled
