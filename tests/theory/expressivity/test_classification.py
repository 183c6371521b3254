import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import ReluNet, classify_net, is_admitted, symmetric_channels
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import FLIP, HEXAGON, HEXAGON_LEN, KLEIN, NON_ABELIAN, S3, SWAP


def assert_intertwines(hidden, net, rep_in, rep_out, tolerance=1e-11):
    """The definition of a LEN, for every element, and the relations of the group."""
    assert is_admitted(hidden)
    gq.Rep.from_matrices(hidden.generator_matrices(), group=rep_in.group)
    for rho, psi, phi in zip(*oracles.elements(rep_in, hidden, rep_out), strict=True):
        for left, right in [
            (psi @ net.alpha, net.alpha @ rho),
            ((psi @ net.bias)[:, None], net.bias[:, None]),
            (psi.T @ net.beta, net.beta @ phi.T),
        ]:
            assert (np.abs(left - right).max(axis=1) <= tolerance * np.abs(right).max(axis=1)).all()


def a_len(name, skew, seed=0):
    rng = np.random.default_rng(seed)
    rep_in = NON_ABELIAN[name]
    rep_out = rep_in + rep_in.group.natural().determinant() + rep_in.group.trivial()
    if skew:
        rep_in, rep_out = oracles.skewed(rep_in, rng), oracles.skewed(rep_out, rng)
    return nets.disguised(nets.random_len(rng, rep_in, rep_out), rng), rep_in, rep_out


@pytest.mark.parametrize(
    ("net", "rep_in", "rep_out", "kind", "reason"),
    [
        (ReluNet([[1, 0]], [1]), KLEIN, None, "GN", "hyperplanes are not closed"),
        (ReluNet([[1, 0], [0, 1]], [1, 2]), SWAP, None, "GN", "changes the jump in slope"),
        (ReluNet([[1]], [1]), FLIP, None, "GN", "changes its linear part"),
        (
            ReluNet([[1], [-1]], [1, -1], [1, -1]),
            FLIP,
            FLIP,
            "GN",
            "changes the net's constant part",
        ),
        (ReluNet([[1], [-1]], [1, 1], [1, 2]), FLIP, None, "GN", "not closed"),
        (HEXAGON, KLEIN, None, "GEN", "channel vectors are not closed"),
        (ReluNet([[1], [1], [-1]], [1, 2, 3]), FLIP, None, "GEN", "not aligned"),
        (ReluNet([[1], [1], [-1], [1]], [1, 1, 1, -1]), FLIP, None, "GEN", "neuron 3"),
        (ReluNet([[1], [1], [-1]], [0, 0, 0]), FLIP, None, "GEN", "occurs 2 time(s)"),
        (ReluNet([[1], [0]], [0, 1], [0, 1]), FLIP, None, "GEN", "neuron 0 to a direction"),
        (ReluNet([[0]], [1]), FLIP, FLIP, "GEN", "not aligned"),
        (ReluNet([[0]], [1], [1], -1), FLIP, FLIP, "GEN", "not aligned"),
    ],
)
def test_the_reason_names_what_fails(net, rep_in, rep_out, kind, reason):
    verdict = classify_net(net, rep_in, rep_out)
    assert (verdict.kind, verdict.hidden) == (kind, None)
    assert reason in verdict.reason


def test_the_hexagon_len_has_the_published_hidden_representation():
    verdict = classify_net(HEXAGON_LEN, KLEIN)
    assert (verdict.kind, verdict.reason) == ("LEN", None)
    expected = gq.Rep.from_permutations([[1, 0, 3, 2, 5, 4], [2, 3, 0, 1, 5, 4]], group=KLEIN.group)
    assert verdict.hidden == expected


@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize("name", ["S3", "D5", "Q8", "T+1"])
def test_hidden_representation_of_a_shuffled_and_rescaled_len(name, skew):
    net, rep_in, rep_out = a_len(name, skew)
    assert_intertwines(classify_net(net, rep_in, rep_out).hidden, net, rep_in, rep_out)
    single = nets.rounded(net)
    assert_intertwines(classify_net(single, rep_in, rep_out).hidden, single, rep_in, rep_out, 1e-5)


@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize("name", ["S3", "Q8"])
def test_one_weight_off_by_a_millionth_is_seen(name, part):
    net, rep_in, rep_out = a_len(name, skew=True)
    arrays = [np.array(array) for array in (net.alpha, net.beta, net.bias, net.output_bias)]
    arrays[part].flat[0] *= 1 + 1e-6
    assert classify_net(ReluNet(*arrays), rep_in, rep_out).kind == "GN"
    assert classify_net(ReluNet(*arrays, tolerance=1e-4), rep_in, rep_out).kind == "LEN"


def test_faults_that_sampling_would_miss():
    alpha, beta = np.vstack([HEXAGON_LEN.alpha, [1, 2]]), np.append(HEXAGON_LEN.beta, 1)
    far = ReluNet(alpha, beta, [0] * 6 + [-1e9])
    assert oracles.worst_error(far, KLEIN, KLEIN.group.trivial(), np.eye(2) * 1e3) < 1e-15
    faint = ReluNet(alpha, beta * ([1] * 6 + [1e-30]))
    small_output = ReluNet(np.eye(2), [[1e12, 1e-12], [1e12, 2e-12]])
    for net, rep in [(far, KLEIN), (faint, KLEIN), (small_output, SWAP)]:
        assert classify_net(net, rep).kind == "GN"


def test_repeated_silent_constant_and_zero_neurons():
    alpha = [*np.eye(3), *(2 * np.eye(3)), *(1 - np.eye(3)), *np.zeros((8, 3))]
    beta = [
        *np.eye(3),
        *(np.eye(3) / 2),
        *np.zeros((3, 3)),
        *np.diag([1, 2, 3]),
        *np.diag([6, 3, 2]),
    ]
    bias = [0] * 12 + [-1, -2, -3, 0, 4]
    net = ReluNet(alpha, [*beta, [0, 0, 0], [1, 1, 1]], bias)
    hidden = classify_net(net, S3, S3).hidden
    assert [len(orbit) for orbit in hidden.orbits()] == [3, 3, 3, 3, 3, 1, 1]
    assert_intertwines(hidden, net, S3, S3)
    rewritten = symmetric_channels(net, S3, S3)
    nets.assert_closed(rewritten, S3, S3)
    nets.assert_same_function(rewritten, net, 3)


def test_a_net_without_neurons_is_a_len():
    empty = ReluNet(np.zeros((0, 1)), np.zeros((0, 1)), output_bias=2)
    verdict = classify_net(empty, FLIP)
    assert (verdict.kind, verdict.hidden) == ("LEN", None)
    assert symmetric_channels(empty, FLIP)([5]) == 2
    assert classify_net(empty, FLIP, FLIP).kind == "GN"
    with pytest.raises(gq.InputError, match="changes the output bias"):
        symmetric_channels(empty, FLIP, FLIP)


def test_extreme_scales_within_an_orbit():
    net = nets.disguised(HEXAGON_LEN, np.random.default_rng(0), spread=200)
    verdict = classify_net(net, KLEIN)
    assert verdict.kind == "LEN"
    with pytest.raises(gq.LimitError, match="symmetric_channels"):
        _ = verdict.hidden
    assert classify_net(symmetric_channels(net, KLEIN), KLEIN).hidden.is_permutation


def test_a_group_too_large_to_list():
    rep = gq.groups.symmetric(60).natural()
    assert classify_net(ReluNet(np.eye(60) + 0.3, np.ones(60)), rep).hidden == rep
    assert classify_net(ReluNet(np.eye(60)[1:], np.ones(59)), rep).kind == "GN"


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, 1], [1, 0]],
        [[0, 2], [0.5, 0]],
        [[0, -1], [-1, 0]],
        [[1, 4], [0, -1]],
        [[0, -1], [1, -1]],
    ],
)
def test_admitted_means_commuting_with_relu(matrix):
    x, matrix = np.random.default_rng(0).normal(size=(2, 50)), np.array(matrix)
    commutes = np.allclose(np.maximum(matrix @ x, 0), matrix @ np.maximum(x, 0))
    assert is_admitted(gq.Rep.from_matrices([matrix])) == commutes


@pytest.mark.parametrize("rep", [gq.groups.plane_rotations(3), gq.groups.plane_rotations(4), S3])
def test_symmetric_channels_of_an_invariant_len(rep):
    """The paper's own formula gives the zero function for C3 and C4, and a wrong one for S3."""
    rng = np.random.default_rng(0)
    net = nets.disguised(nets.random_len(rng, rep, rep.group.trivial(2)), rng)
    rewritten = symmetric_channels(net, rep)
    lengths = np.linalg.norm(net.beta, axis=1, keepdims=True)
    np.testing.assert_allclose(rewritten.alpha, net.alpha * lengths, atol=1e-12)
    np.testing.assert_allclose(rewritten.beta, net.beta / lengths, atol=1e-12)
    nets.assert_same_function(rewritten, net, rep.dim)
    for orbit in classify_net(net, rep).hidden.orbits():
        assert np.ptp(rewritten.beta[orbit], axis=0).max() < 1e-14


@pytest.mark.parametrize("name", ["S3", "D5", "Q8"])
def test_symmetric_channels_removes_rounding(name):
    net, rep_in, rep_out = a_len(name, skew=True)
    rewritten = symmetric_channels(nets.rounded(net), rep_in, rep_out)
    nets.assert_closed(rewritten, rep_in, rep_out)
    nets.assert_same_function(rewritten, net, rep_in.dim, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: symmetric_channels(HEXAGON, KLEIN), "not a LEN. Generator 0 .* to_len"),
        (lambda: classify_net(HEXAGON, S3), "acts on 3 features, but there are 2 inputs"),
        (lambda: classify_net(HEXAGON, KLEIN, KLEIN), "but there are 1 outputs"),
        (lambda: classify_net(HEXAGON, KLEIN, FLIP), "different groups"),
        (lambda: classify_net(HEXAGON, KLEIN.group), "Expected a representation"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gq.InputError, match=message):
        call()
