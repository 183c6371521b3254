"""Frozen models, beside plain ones whose weights are constants too. The small input is one row."""

from collections.abc import Callable
from functools import partial

import jax

import gequiv as gq
from benchmarks import policy
from benchmarks.survey.entries import Draw, Entry, Side, Timing, warm
from benchmarks.survey.forms import of_gequiv
from benchmarks.survey.grids import GRID_LAYERS
from benchmarks.survey.layers import Case, label, plain_mlp
from benchmarks.timing import require_close


def mirrored_policy(draw: Draw) -> Case:
    group = draw.rng("group").choice(list(policy.GROUPS.values()))
    net = policy.policy(group)
    ours = of_gequiv("LEN", net.rep_in, net.hidden, net.rep_out, net.activation)
    shape = draw.number("rows", (1, 1), policy.BATCHES), net.rep_in.dim
    plain = plain_mlp(jax.nn.silu, gq.to_dense(ours.nnx))
    return Case(label(f"order {group.order}", *shape), shape, ours, plain)


MODELS: dict[str, Callable[[Draw], Case]] = {
    "LEN, policy": mirrored_policy,
    "Conv": GRID_LAYERS["Conv"],
}


def checked_sides(draw: Draw) -> tuple[str, Side, Side]:
    case = MODELS[draw.feature](draw)
    x = draw.normal("x", *case.shape)
    ours = partial(gq.freeze(case.ours.nnx, x), x)
    plain = partial(jax.jit(partial(case.plain.pure, case.plain.params)), x)
    require_close(draw.feature, ours(), plain())
    return case.sizes, ours, plain


def measure(draw: Draw) -> Timing:
    return warm(*checked_sides(draw))


ENTRIES = [Entry(name, "freeze", measure) for name in MODELS]
