"""A traced program as a value, which equals that of another only if the two compile alike."""

import dataclasses
import hashlib
from collections.abc import Hashable, Mapping
from types import FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from gequiv.jax_tools.keys import plain

MAX_CONSTANT = 2**18
"""The entries of the largest array that a program with an identity may close over."""

_WITH_RULES = {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call"}
"""Their rules serve transformations, and a whole program meets no more of those."""
_LIBRARIES = {"builtins", "gequiv", "jax", "jaxlib", "numpy"}


class _OpaqueError(Exception):
    pass


def identity_of(traced: jax.stages.Traced) -> Hashable:
    """None if it calls back, or holds a reference, a large constant or an object of a user's."""
    jaxpr: Any = traced.jaxpr
    if len(jaxpr.in_avals) != len(jax.tree.leaves(traced.args_info)):
        return None  # JAX passes something as an argument of its own
    try:
        return _value(jaxpr), traced.out_tree
    except _OpaqueError:
        return None


def _value(value: Any) -> Hashable:
    kind: type = type(value)
    if value is None or kind in (int, str):
        return value
    if isinstance(value, tuple | list):
        return kind.__name__, *map(_value, value)
    if isinstance(value, ClosedJaxpr | Jaxpr):
        return _program(value)
    if isinstance(value, float | complex | np.generic | np.ndarray | jax.Array):
        return kind, _constant(value)
    if isinstance(value, Mapping):
        return _value(list(value.items()))
    if isinstance(value, FunctionType | MethodType):
        if value.__closure__ or not value.__module__.startswith("jax."):
            raise _OpaqueError
        return value
    if kind.__module__.partition(".")[0] not in _LIBRARIES:
        raise _OpaqueError
    if dataclasses.is_dataclass(kind):
        return kind, *(_value(getattr(value, field.name)) for field in dataclasses.fields(kind))
    if isinstance(value, jax.Ref) or not isinstance(value, Hashable):
        raise _OpaqueError
    return kind, value


def _constant(value: Any) -> Hashable:
    if np.size(value) > MAX_CONSTANT:
        raise _OpaqueError
    array = np.asarray(plain(value) if isinstance(value, jax.Array) else value)
    digest = hashlib.sha256(array.tobytes()).digest()
    return array.dtype, array.shape, getattr(value, "sharding", None), digest


def _program(program: Any) -> Hashable:
    jaxpr = getattr(program, "jaxpr", program)
    numbers: dict[object, int] = {}

    def new(variables: list) -> tuple:
        for variable in variables:
            numbers.setdefault(variable, len(numbers))
        return tuple(variable.aval for variable in variables)

    def read(atoms: list) -> tuple:
        return tuple(
            (atom.aval, _constant(atom.val)) if isinstance(atom, Literal) else numbers[atom]
            for atom in atoms
        )

    inputs = _value(getattr(program, "consts", ())), new(jaxpr.constvars), new(jaxpr.invars)
    steps = tuple((_step(step), read(step.invars), new(step.outvars)) for step in jaxpr.eqns)
    return inputs, steps, read(jaxpr.outvars)


def _step(step: JaxprEqn) -> Hashable:
    name, params = step.primitive.name, step.params
    if "callback" in name:
        raise _OpaqueError
    if name in _WITH_RULES:
        params = {"body": params.get("call") or params["call_jaxpr"]}
    elif "policy" in params:  # of `jax.checkpoint`, which is such a rule too
        params = params | {"policy": None}
    return step.primitive, step.ctx, tuple(params), *map(_value, params.values())
