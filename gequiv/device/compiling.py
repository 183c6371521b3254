"""Compile gequiv's own programs with the profile's options. No setting of JAX is changed."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jax

from gequiv.device.profile import profile

MAX_OVERLAPPED_BYTES = 2**28

_temporary_bytes: WeakKeyDictionary[jax.stages.Compiled, int] = WeakKeyDictionary()


def repeatable_jit(function: Callable, **options: Any) -> jax.stages.Wrapped:
    """`jit` for a whole program, which then rounds alike in every process. It cannot be nested."""
    device = profile()
    known = dict(option for option in device.optional_xla_options.items() if _is_known(*option))
    return jax.jit(function, compiler_options={**device.xla_options, **known} or None, **options)


@cache
def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compile_thriftily(lowered: jax.stages.Lowered, overlaps_kernels: bool) -> jax.stages.Compiled:
    """Kernels that overlap cannot share buffers, so large ones, which fill a GPU, take turns."""
    compiled = lowered.compile()
    if overlaps_kernels and temporary_bytes(compiled) > MAX_OVERLAPPED_BYTES:
        return lowered.compile({"xla_gpu_command_buffer_scheduling_mode": "LHS"})
    return compiled


def temporary_bytes(compiled: jax.stages.Compiled) -> int:
    """What a call needs beside its arguments and results, or 0. XLA takes milliseconds to say."""
    if compiled not in _temporary_bytes:
        usage = compiled.memory_analysis()
        _temporary_bytes[compiled] = usage.temp_size_in_bytes if usage else 0
    return _temporary_bytes[compiled]
