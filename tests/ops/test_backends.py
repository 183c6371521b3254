"""The contract of every back end. An entry added to a table is tested here with no more work."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import gequiv as gq
from gequiv.ops.backends import Backend
from gequiv.ops.linear import backends as linear
from gequiv.ops.two_layer import backends as two_layer
from gequiv.ops.two_layer import pallas
from tests import oracles
from tests.devices import abstract_device

RING = gq.groups.dihedral(5)
SITES, REGULAR, SIGN = RING.natural(), RING.regular(), RING.sign()
PLANE = gq.groups.plane_rotations(6)
ONE_HIDDEN_LAYER = [
    gq.pure.GroupAveragedMLP(2 * SITES, 7),
    gq.pure.GroupAveragedMLP(SITES, 7, SITES + SIGN, "silu"),
    gq.pure.GroupAveragedMLP(PLANE, 7, PLANE, "tanh"),
    gq.pure.LEN(SITES + SIGN, [2 * REGULAR + SITES], SITES, "gelu"),
]
LINEAR = [
    gq.pure.LENLinear(2 * SITES + SIGN, REGULAR + SITES),
    gq.pure.LEN(SITES + SIGN, [2 * REGULAR + SITES, 3 * SITES], SITES, "tanh"),
]
ENTRIES = [(name, ONE_HIDDEN_LAYER, "reference") for name in two_layer.BACKENDS]
ENTRIES += [(name, LINEAR, "dense") for name in linear.BACKENDS]


def outputs_and_gradients(net, params, x):
    out, pull_back = jax.vjp(net.apply, params, x)
    return out, pull_back(out)


@pytest.mark.parametrize(
    ("name", "nets", "reference"),
    [pytest.param(*entry, id=entry[0]) for entry in ENTRIES if entry[0] != entry[2]],
)
def test_it_matches_the_reference_or_refuses(name, nets, reference, monkeypatch):
    if jax.default_backend() != "gpu":
        monkeypatch.setattr(two_layer, "platform", lambda: "gpu")
        monkeypatch.setattr(pallas, "kernel", partial(pallas.kernel, interpret=True))
    rng, refusals = np.random.default_rng(0), []
    results = jax.jit(outputs_and_gradients, static_argnums=0)
    for net in nets:
        params = oracles.random_like(jax.eval_shape(net.init, jax.random.key(0)), rng)
        x = rng.normal(size=(70, net.rep_in.dim))
        try:
            got = results(replace(net, implementation=name), params, x)
        except gq.InputError as error:
            refusals.append(str(error))
        else:
            wanted = results(replace(net, implementation=reference), params, x)
            oracles.assert_close(got, wanted, 2e-5)
    jax.clear_caches()  # what was traced for a pretended GPU must serve no other test
    assert len(refusals) < len(nets)
    assert all(f"{name!r} needs" in refusal for refusal in refusals)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_auto_follows_the_device(platform):
    with abstract_device(platform):
        assert {net.implementation_for() for net in ONE_HIDDEN_LAYER} == {"xla"}


@pytest.mark.parametrize(
    ("platform", "options", "route"),
    [
        ("cuda", {}, "fourier"),
        ("cuda", {"precision": "default"}, "dense"),
        ("cuda", {"dtype": "bfloat16"}, "dense"),
        ("tpu", {}, "dense"),
    ],
)
def test_the_fourier_route_gives_way_where_products_are_cheap(platform, options, route):
    rep = 64 * gq.groups.symmetric(4).regular()
    layer = gq.pure.LENLinear(rep, rep, **options)
    with abstract_device(platform):
        assert layer.implementation_for() == route


def test_one_new_entry_is_named_chosen_and_refused(monkeypatch):
    def needs(case):
        return None if case.outputs == 1 else "one output"

    entry = Backend(two_layer.BACKENDS["xla"].build, lambda case: 0.1, needs)
    monkeypatch.setitem(two_layer.BACKENDS, "mine", entry)
    scalar, vector = ONE_HIDDEN_LAYER[:2]
    assert scalar.implementation_for() == "mine" != vector.implementation_for()
    named = replace(vector, implementation="mine")
    with pytest.raises(gq.InputError, match="'mine' needs one output"):
        named.apply(named.init(jax.random.key(0)), np.ones(5))
