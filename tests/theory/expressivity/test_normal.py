import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import ReluNet, classify_net, normal_form
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import HEXAGON, HEXAGON_LEN, KLEIN, NON_ABELIAN, SWAP

REPS = {**NON_ABELIAN, "C3": gq.groups.plane_rotations(3), "C4": gq.groups.plane_rotations(4)}


@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize("name", REPS)
def test_the_form_is_the_same_net_with_one_direction_to_an_orbit(name, skew):
    rng = np.random.default_rng(0)
    rep = oracles.skewed(REPS[name], rng) if skew else REPS[name]
    net = nets.disguised(nets.random_len(rng, rep, rep.group.trivial(3)), rng)
    form, size = normal_form(net, rep), rep.group.order
    nets.assert_same_function(form.net, net, rep.dim)

    assert [sorted(orbit) for orbit in form.hidden.orbits()] == [
        list(range(size)),
        list(range(size, 2 * size)),
    ]
    np.testing.assert_allclose(np.linalg.norm(form.directions, axis=1), 1)
    np.testing.assert_allclose(form.net.beta, np.repeat(form.directions, size, axis=0))
    scales = form.scales[:, None]
    np.testing.assert_allclose(net.beta[form.permutation], scales * form.net.beta)
    np.testing.assert_allclose(net.alpha[form.permutation] * scales, form.net.alpha, atol=1e-10)

    given, even = np.column_stack([net.alpha, net.bias])[form.permutation], form.net
    for g, p in zip(*oracles.elements(rep, form.hidden), strict=True):
        assert set(p.ravel()) == {0, 1}
        np.testing.assert_allclose(even.alpha @ g, p @ even.alpha, atol=1e-10)
        moved = np.column_stack([given[:, :-1] @ g, given[:, -1]])
        np.testing.assert_allclose(moved, p * scales.T / scales @ given, atol=1e-9)


def test_orbits_with_equal_directions_stay_apart():
    form = normal_form(nets.disguised(HEXAGON_LEN, np.random.default_rng(0)), KLEIN)
    assert sorted(map(len, form.hidden.orbits())) == [2, 4]
    np.testing.assert_allclose(form.directions, [[1], [1]])
    nets.assert_same_function(form.net, HEXAGON, 2)


def test_silent_constant_and_repeated_neurons_are_kept():
    alpha = [[1, 0], [1, 1], [0, 0], [0, 2], [2, 2]]
    net = ReluNet(alpha, [0, 2, -3, 0, 1], [0, 0, 2, 0, 0], [7])
    form = normal_form(net, SWAP)
    assert form.permutation.tolist() == [0, 3, 1, 2, 4]
    np.testing.assert_allclose(form.directions[:, 0], [0, 1, -1, 1])
    nets.assert_same_function(form.net, net, 2)


def test_rounded_weights_give_an_exact_len():
    rng = np.random.default_rng(1)
    rep = NON_ABELIAN["D5"]
    net = nets.rounded(nets.disguised(nets.random_len(rng, rep, rep.group.trivial(2)), rng))
    form = normal_form(net, rep)
    nets.assert_closed(form.net, rep)
    nets.assert_same_function(form.net, net, 2, 1e-6)
    assert classify_net(form.net, rep).kind == "LEN"


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (HEXAGON, "not a LEN.*to_len"),
        (ReluNet(np.zeros((0, 2)), np.zeros(0)), "no neurons"),
        (ReluNet([[1, 1, 1]], [1]), "there are 3 inputs"),
        (np.eye(2), "Expected a ReluNet"),
    ],
)
def test_refusals(net, words):
    with pytest.raises(gq.InputError, match=words):
        normal_form(net, KLEIN)
