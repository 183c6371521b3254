"""Compile gequiv's own programs with the profile's options. No setting of JAX is changed."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jax

from gequiv.device.profile import profile

MAX_OVERLAPPED_BYTES = 2**28
NEWER_GENERATOR = "xla_cpu_use_fusion_emitters"
_SMOOTH = re.compile(r"hlo\.(erf\b|exponential|logistic|tanh)")

_temporary_bytes: WeakKeyDictionary[jax.stages.Compiled, int] = WeakKeyDictionary()


def repeatable_jit(function: Callable, **options: Any) -> jax.stages.Wrapped:
    """`jit` for a whole program, which then rounds alike in every process. It cannot be nested."""
    older = {NEWER_GENERATOR: False} if _can_choose_generator() else {}
    return jax.jit(function, compiler_options={**profile().xla_options, **older} or None, **options)


def _can_choose_generator() -> bool:
    return profile().has_two_generators and _xla_knows_the_option()


@cache
def _xla_knows_the_option() -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({NEWER_GENERATOR: False})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compile_for_rows(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compile a pass of a model. The older generator can leave a smooth activation unvectorised."""
    is_smooth = _can_choose_generator() and _SMOOTH.search(lowered.as_text())
    return lowered.compile({NEWER_GENERATOR: True} if is_smooth else None)


def compile_thriftily(lowered: jax.stages.Lowered, overlaps_kernels: bool) -> jax.stages.Compiled:
    """Compile a training loop, whose speed and memory are worth a longer compilation."""
    compiled = compile_for_rows(lowered)
    # Kernels that overlap cannot share buffers, so large ones, which fill a GPU, take turns.
    if overlaps_kernels and temporary_bytes(compiled) > MAX_OVERLAPPED_BYTES:
        return lowered.compile({"xla_gpu_command_buffer_scheduling_mode": "LHS"})
    return compiled


def temporary_bytes(compiled: jax.stages.Compiled) -> int:
    """What a call needs beside its arguments and results, or 0. XLA takes milliseconds to say."""
    if compiled not in _temporary_bytes:
        usage = compiled.memory_analysis()
        _temporary_bytes[compiled] = usage.temp_size_in_bytes if usage else 0
    return _temporary_bytes[compiled]
