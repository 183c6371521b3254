"""The contract of every implementation. A new entry in a table is tested with no more work."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.device.profile import GPU
from gequiv.ops.implementations import Implementation
from gequiv.ops.linear import implementations as linear
from gequiv.ops.two_layer import implementations as two_layer
from gequiv.ops.two_layer import pallas
from tests import oracles
from tests.devices import abstract_device, pretend
from tests.ops.layers import random_params, value_and_gradients

RING = gq.groups.dihedral(5)
SITES, REGULAR, SIGN = RING.natural(), RING.regular(), RING.sign([1, -1])
PLANE = gq.groups.plane_rotations(6)
NODES = gq.groups.symmetric(4).natural()
ONE = NODES.group.trivial()
ONE_HIDDEN_LAYER = [
    gq.pure.GroupAveragedMLP(2 * SITES, 7),
    gq.pure.GroupAveragedMLP(SITES, 7, SITES + SIGN, "silu"),
    gq.pure.GroupAveragedMLP(PLANE, 7, PLANE, "tanh"),
    gq.pure.LEN(SITES + SIGN, [2 * REGULAR + SITES], SITES, "gelu"),
]
LINEAR = [
    gq.pure.LENLinear(2 * SITES + SIGN, REGULAR + SITES),
    gq.pure.LEN(SITES + SIGN, [2 * REGULAR + SITES, 3 * SITES], SITES, "tanh"),
    gq.pure.LEN(NODES.tensor(NODES), [2 * NODES.tensor(NODES) + ONE], NODES + ONE, "tanh"),
]
SMALL_LINEAR = [
    gq.pure.LEN(SITES, [SITES + RING.trivial()], SITES),
    gq.pure.LEN(NODES, [NODES.tensor(NODES)], ONE),
]
"""With less to compile. Each entry must take one of them."""
ENTRIES = [(name, ONE_HIDDEN_LAYER, "reference") for name in two_layer.IMPLEMENTATIONS]
ENTRIES += [(name, LINEAR, "dense") for name in linear.IMPLEMENTATIONS]


@partial(jax.jit, static_argnums=0)
def curvature(net, params, x):
    """A product with the Hessian in the parameters and inputs, forward over reverse."""
    gradient = jax.grad(lambda *given: jnp.sin(net.apply(*given)).sum(), (0, 1))
    return jax.jvp(gradient, (params, x), (params, x))[1]


@partial(jax.jit, static_argnums=0)
def in_a_pack(net, params, x):
    pack = jax.tree.map(lambda leaf: jnp.stack([leaf, -leaf]), (params, x))
    return jax.vmap(partial(value_and_gradients, net))(*pack)


def distance(got, wanted):
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True)
    return np.linalg.norm(
        [np.linalg.norm(oracles.doubled(a) - oracles.doubled(b)) for a, b in pairs]
    )


def each_entry(but=()):
    chosen = [entry for entry in ENTRIES if entry[0] not in (entry[2], *but)]
    ids = [entry[0] for entry in chosen]
    return pytest.mark.parametrize(("name", "nets", "reference"), chosen, ids=ids)


@pytest.fixture
def compare(monkeypatch):
    """Hold one implementation of a net against the reference. The result is its refusal, if any."""

    def compared(results, net, name, reference):
        rng = np.random.default_rng(0)
        params = random_params(net, rng)
        x = 2 * oracles.random_like(np.zeros((70, net.rep_in.dim), net.param_dtype), rng)
        try:
            got = results(replace(net, implementation=name), params, x)
        except gq.InputError as error:
            return str(error)
        wanted = results(replace(net, implementation=reference, dtype=None), params, x)
        if net.dtype is None:
            return oracles.assert_close(got, wanted, 2e-5)
        rounded = results(replace(net, implementation=reference), params, x)
        assert distance(got, wanted) < 3 * distance(rounded, wanted)  # the reference's own rounding
        return None

    if jax.default_backend() != "gpu":
        pretend(monkeypatch, runs_pallas=True, max_fused_operations=GPU.max_fused_operations)
        monkeypatch.setattr(pallas, "kernel", partial(pallas.kernel, interpret=True))
        monkeypatch.setattr(pallas, "MAX_UNROLLED", 1)  # which is far quicker to interpret
    monkeypatch.setattr(linear, "STANDS_FOR", {})  # no entry stands for another
    return compared


@pytest.mark.costly
@each_entry()
def test_it_matches_the_reference_or_refuses(name, nets, reference, compare):
    outcomes = [compare(value_and_gradients, net, name, reference) for net in nets]
    refusals = list(filter(None, outcomes))
    assert len(refusals) < len(nets)
    assert all(f"{name!r} needs" in refusal for refusal in refusals)


@pytest.mark.costly
@each_entry(but=["pallas"])  # which has first derivatives in float32 alone
def test_it_takes_every_transformation_and_kind_of_number(name, nets, reference, compare):
    def first_that_runs(results, candidates):
        smooth = (replace(net, activation="tanh") for net in candidates)
        return next(net for net in smooth if compare(results, net, name, reference) is None)

    small = first_that_runs(curvature, SMALL_LINEAR if nets is LINEAR else nets[1:])
    assert compare(in_a_pack, small, name, reference) is None
    on_complex = replace(small, param_dtype=jnp.complex64, activation="sigmoid")
    assert compare(value_and_gradients, on_complex, name, reference) is None
    # Only a larger net has enough roundings for two implementations' totals to be alike.
    net = first_that_runs(value_and_gradients, nets[1:]) if nets is LINEAR else small
    for dtype in (jnp.bfloat16, jnp.float16):
        assert compare(value_and_gradients, replace(net, dtype=dtype), name, reference) is None


def test_the_fourier_implementation_slices_no_bfloat16_on_a_cpu():
    """On some CPUs, jaxlib 0.12.1 aborts the process when it compiles such a slice."""
    layer = gq.pure.LENLinear(
        2 * REGULAR + SITES, 2 * REGULAR, implementation="fourier", dtype=jnp.bfloat16
    )
    params = jax.eval_shape(layer.init, jax.random.key(0))
    gradient = jax.jit(jax.grad(lambda params, x: layer.apply(params, x).sum(), argnums=(0, 1)))
    with jax.default_device("cpu"):
        program = gradient.lower(params, np.ones((7, layer.rep_in.dim), np.float32)).as_text()
    slices = [line for line in program.splitlines() if "stablehlo.slice" in line]
    assert slices
    assert not any("bf16" in line for line in slices)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_auto_follows_the_device(platform):
    with abstract_device(platform):
        assert {net.implementation_for() for net in ONE_HIDDEN_LAYER} == {"xla"}


@pytest.mark.parametrize(
    ("platform", "options", "implementation"),
    [
        ("cuda", {}, "fourier"),
        ("cuda", {"precision": "default"}, "dense"),
        ("cuda", {"dtype": "bfloat16"}, "dense"),
        ("tpu", {}, "dense"),
    ],
)
def test_the_fourier_implementation_gives_way_where_products_are_cheap(
    platform, options, implementation
):
    rep = 64 * gq.groups.symmetric(4).regular()
    layer = gq.pure.LENLinear(rep, rep, **options)
    with abstract_device(platform):
        assert layer.implementation_for() == implementation


def test_one_new_entry_is_named_chosen_and_refused(monkeypatch):
    def needs(case):
        return None if case.outputs == 1 else "one output"

    entry = Implementation(two_layer.IMPLEMENTATIONS["xla"].build, lambda case: 0.1, needs)
    monkeypatch.setitem(two_layer.IMPLEMENTATIONS, "mine", entry)
    scalar, vector = ONE_HIDDEN_LAYER[:2]
    assert scalar.implementation_for() == "mine" != vector.implementation_for()
    named = replace(vector, implementation="mine")
    with pytest.raises(gq.InputError, match="'mine' needs one output"):
        named.apply(random_params(named, np.random.default_rng(0)), np.ones(5))
