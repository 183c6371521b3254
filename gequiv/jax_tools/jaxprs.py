"""Walk a traced program, with values of one's own in place of arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

Value = TypeVar("Value")

_CALLS = {
    "jit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vmap_call",
    "remat2",
    "checkpoint",
}
_IDENTITIES = {"copy", "device_put", "mesh_cast", "name", "reshard", "sharding_constraint"}


def equations(program: ClosedJaxpr | Jaxpr) -> Iterator[JaxprEqn]:
    """Every step in order, with those inside a call, a loop or a branch in the place of that."""
    for equation in cast(Jaxpr, getattr(program, "jaxpr", program)).eqns:
        values = jax.tree.leaves(list(equation.params.values()))
        if bodies := [value for value in values if isinstance(value, ClosedJaxpr | Jaxpr)]:
            for body in bodies:
                yield from equations(body)
        else:
            yield equation


def bound(equation: JaxprEqn, operands: Sequence[Any]) -> Sequence[Any]:
    """The results of one step."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def propagate(
    program: ClosedJaxpr | Jaxpr,
    inputs: Sequence[Value],
    constant: Callable[[object], Value],
    rule: Callable[[JaxprEqn, list[Value]], Sequence[Value]],
) -> list[Value]:
    """Run a program on values of any kind. `rule` sees no calls, and no moves between devices."""
    jaxpr = cast(Jaxpr, getattr(program, "jaxpr", program))
    known = dict(zip(jaxpr.constvars, map(constant, getattr(program, "consts", ())), strict=True))
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(atoms: Sequence) -> list[Value]:
        return [constant(atom.val) if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        name, values = equation.primitive.name, read(equation.invars)
        if name in _CALLS:
            params = equation.params
            inner = params.get("jaxpr") or params.get("call") or params["call_jaxpr"]
            values = propagate(inner, values, constant, rule)
        elif name == "cond" and isinstance(index := values[0], np.ndarray):  # a known branch
            values = propagate(equation.params["branches"][index], values[1:], constant, rule)
        elif name not in _IDENTITIES:
            values = list(rule(equation, values))
        known.update(zip(equation.outvars, values, strict=True))
    return read(jaxpr.outvars)
