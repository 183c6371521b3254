from functools import partial

import numpy as np
import pytest

import gequiv as gq
from gequiv.datasets.synthetic.barron import BarronMeasure, BarronTarget
from gequiv.datasets.synthetic.catalogue import TARGETS, make_target
from tests import oracles

FINGERPRINTS = {
    "hexagon": "a2e23ae9a8426a4b",
    "atoms": "c1d49744dd871cd5",
    "example_5_1": "928ba537625382bf",
    "swirl": "ebff06e7108394ce",
    "barron": "16e4f7b0df447a97",
}


def declaring(group):
    return partial(gq.groups.named_action, group)


@pytest.mark.parametrize("name", TARGETS)
def test_fingerprints_never_change(name):
    assert make_target(name, noise=0.1).fingerprint == FINGERPRINTS[name]


@pytest.mark.parametrize(
    ("name", "order", "outputs"),
    [("hexagon", 12, 1), ("atoms", 24, 1), ("example_5_1", 4, 1), ("swirl", 4, 2)],
)
def test_built_in_symmetries(name, order, outputs):
    target = make_target(name)
    x, y = target.sample(100)
    assert len(np.unique(oracles.elements(target.rep_in)[0].round(6), axis=0)) == order
    assert y.shape == (100, outputs)
    assert y.std() > 0.3
    assert oracles.worst_error(target, target.rep_in, target.rep_out, x) < 1e-12


def test_the_molecule_has_invariant_inputs_and_three_body_terms():
    target = make_target("atoms")
    x = target.domain.sample(20_000)
    for generator in range(2):
        np.testing.assert_allclose(
            np.cov(target.rep_in.act(x, generator).T), np.cov(x.T), atol=2e-3
        )
    bond, across = 0.1 * np.eye(10)[[0, 4]]
    mixed = (
        target(x[0] + bond + across) - target(x[0] + bond) - target(x[0] + across) + target(x[0])
    )
    assert abs(mixed) > 1e-3  # a sum of pair terms gives 0


def test_example_5_1_has_the_known_second_moments():
    for domain, moment in (("cube", 5 / 6), ("gaussian", 1.5 + 3 / np.pi)):
        y = make_target("example_5_1", options={"domain": domain}).sample(50_000)[1]
        assert np.mean(y**2) == pytest.approx(moment, rel=0.015)


def test_the_hexagons_norm_is_reached_by_a_relu_measure():
    target = make_target("hexagon")
    kinks = np.tile((np.arange(500) + 0.5) / 500, 6)
    angles = np.repeat(np.arange(6) * np.pi / 3, 500)
    w = np.vstack([np.stack([np.cos(angles), np.sin(angles)], axis=1), [0, 0]])
    a, b = np.append(-36 * np.cos(6 * kinks) / 500, 3), np.append(-kinks, 1)
    mass = np.abs(a) * (np.abs(w).sum(axis=1) + np.abs(b))
    measure = BarronMeasure(a * mass.sum() / mass / 1e6, 1e6 * w, 1e6 * b, mass)
    x = target.domain.sample(50)
    np.testing.assert_allclose(BarronTarget(measure)(x), target(x), atol=1e-3)
    assert target.barron_norm - 1 < measure.norm <= target.barron_norm


@pytest.mark.parametrize(
    ("group", "options"),
    [
        ("C8", {}),
        ("S4", {"dim": 4, "activation": "tanh", "domain": "positive_cube"}),
        ("Oh", {"dim": 3, "activation": "silu", "atoms": 5, "domain": "ball"}),
    ],
)
def test_a_random_barron_target_has_the_declared_group_and_varies(group, options):
    target = make_target("barron", options=options, declare=declaring(group))
    x, y = target.sample(2000)
    assert target.rep_in == gq.groups.named_action(group, options.get("dim", 2))
    assert target.activation == options.get("activation", "relu")
    assert oracles.worst_error(target, target.rep_in, target.rep_out, x[:20]) < 1e-10
    assert y.std() == pytest.approx(1, abs=0.15)
    other = make_target("barron", options=options | {"seed": 1}, declare=declaring(group))
    assert other.fingerprint != target.fingerprint


def test_neurons_near_the_rim_overlap_fewer_of_their_images():
    wide, narrow = (
        make_target("barron", options={"domain": "disk", "rim": rim}, declare=declaring("C4"))
        for rim in (0, 0.9)
    )
    np.testing.assert_array_equal(narrow.measure.w, wide.measure.w)
    x, y = narrow.sample(20_000)
    active = (x @ narrow.measure.w.T + narrow.measure.b > 0).reshape(len(x), -1, 4)
    assert active.any(axis=0).all()
    assert active.sum(axis=2).max() == 1
    assert y.std() == pytest.approx(1, abs=0.25)
    assert gq.theory.delta(narrow).mean.value == pytest.approx(1 / 4)
    assert gq.theory.delta(wide).mean.value > 0.4


def test_a_subgroup_may_be_declared():
    assert make_target("hexagon", declare=declaring("C3")).rep_in.group.order == 3


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("hexagone", {}, "Did you mean 'hexagon'"),
        ("hexagon", {"declare": declaring("C4")}, "does not have the declared symmetry"),
        ("swirl", {"declare": declaring("D4")}, "does not have the declared symmetry"),
        ("hexagon", {"options": {"dim": 3}}, "takes none"),
        ("barron", {"options": {"atom": 3}}, "Did you mean 'atoms'"),
        ("barron", {"options": {"noise": 3}}, "no option 'noise'"),
        ("barron", {"options": {"dim": 10**9}}, "too large"),
        ("barron", {"options": {"atoms": 0}}, "atoms must be"),
        ("barron", {"options": {"rim": 1}}, "rim must be below 1"),
        ("barron", {"options": {"rim": -0.1}}, "rim must be"),
        ("barron", {"options": {"rim": "far"}}, "rim must be"),
        ("barron", {"options": {"activation": ["relu"]}}, "Unknown activation"),
        ("barron", {"declare": declaring("Oh")}, r"`dim` in \[data.options\]"),
        ("barron", {"declare": declaring("C8"), "options": {"domain": "cube"}}, "not preserve"),
    ],
)
def test_refusals(name, arguments, words):
    with pytest.raises(gq.InputError, match=words):
        make_target(name, **arguments)
