import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import ReluNet, classify_net, search_gen, search_len
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import FLIP, HEXAGON, KLEIN, S3, SWAP

X = np.random.default_rng(0).normal(size=(60, 2))


def assert_equivariant(net, rep_in, rep_out=None):
    nets.assert_same_function(nets.average(net, rep_in, rep_out), net, rep_in.dim, 1e-9)


@pytest.mark.parametrize(
    ("inputs", "width", "gen", "layerwise"),
    [
        ("gaussian", 1, 2.4549296586, 2.4549296586),
        ("gaussian", 2, 0.1723576327, 0.1723576327),
        ("gaussian", 3, 0, 0.1723576327),
        ("uniform", 1, 5 / 6, 5 / 6),
        ("uniform", 2, 31 / 384, 31 / 384),  # a GN gets 0.0737
        ("uniform", 3, 0, 31 / 384),
        ("uniform", 4, 0, 0.0045051513),
    ],
)
def test_the_known_optima_of_example_5_1(inputs, width, gen, layerwise):
    x, weights = nets.gaussian_rule(), None
    if inputs == "uniform":  # the second moment along each ray of the square
        moments = np.pi / 2 / np.abs(x).max(axis=1) ** 4
        x, weights = x * (moments.mean() / 2) ** 0.5, moments
    fit = search_gen(x, HEXAGON(x), KLEIN, width, weights=weights, restarts=8)
    assert (fit.mse, fit.best_len.mse) == pytest.approx((gen, layerwise), rel=2e-3, abs=1e-20)
    assert fit.net.width <= width
    assert classify_net(fit.net, KLEIN).kind == ("LEN" if gen else "GEN")


def one_orbit(order):
    """The least error on the identity from one orbit of neurons, over a fine grid of its angle."""
    z, errors = X @ [1, 1j], []
    for angle in np.linspace(0, 1, 2000):
        normals = np.exp(2j * np.pi * (np.arange(order) + angle) / order)
        values = np.maximum((z[:, None] * normals.conj()).real, 0) @ normals
        errors.append(np.linalg.lstsq(values[:, None], z)[1][0] / X.size)
    return min(errors)


@pytest.mark.parametrize("order", [3, 5])
def test_the_identity_takes_four_neurons_and_a_len_two_for_each_rotation(order):
    turns = gq.groups.plane_rotations(order)
    fits = {m: search_gen(X, X, turns, m, turns, restarts=8) for m in (3, 4, 2 * order - 1)}
    assert fits[3].mse > 0.01
    nets.assert_same_function(fits[4].net, lambda x: x, 2)
    assert classify_net(fits[4].net, turns, turns).kind == "GEN"
    assert fits[2 * order - 1].best_len.mse == pytest.approx(one_orbit(order), rel=1e-3)
    assert search_len(X, X, turns, 2 * order, turns, restarts=8)[0].mse < 1e-20


# Each is equivariant with fewer neurons than any LEN needs. With them are rep_in and rep_out.
TEACHERS = {
    # A tent, 3 + relu(1 - |x|)
    "biases": (ReluNet([[1], [1], [1]], [1, 1, -2], [-1, 1, 0], [3]), FLIP, None),
    # x, clipped to [-1, 1]
    "odd output": (ReluNet([[1], [1]], [1, -1], [1, -1], [-1]), FLIP, FLIP),
    "three planes": (ReluNet([[1, -1, 0], [0, 1, -1], [-1, 0, 1]], [[1, -2]] * 3), S3, None),
    # |a - b| + 3 (a + b), with the slope carried by a pair that cancels
    "a linear part": (ReluNet([[1, -1], [2, 4], [-2, -4]], [2, 1, -1]), SWAP, None),
}


@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize("name", TEACHERS)
def test_a_teacher_that_no_len_of_its_width_matches_is_recovered(name, skew):
    (teacher, rep_in, rep_out), rng = TEACHERS[name], np.random.default_rng(1)
    if skew:
        change = np.eye(rep_in.dim) + 0.3 * rng.normal(size=(rep_in.dim, rep_in.dim))
        matrices = np.linalg.inv(change) @ rep_in.generator_matrices() @ change
        rep_in = gq.Rep.from_matrices(matrices, group=rep_in.group)
        teacher = ReluNet(teacher.alpha @ change, teacher.beta, teacher.bias, teacher.output_bias)
    assert_equivariant(teacher, rep_in, rep_out)
    x, options = 2 * rng.normal(size=(60, rep_in.dim)), {"use_bias": bool(teacher.bias.any())}
    fit = search_gen(x, teacher(x), rep_in, teacher.width, rep_out, restarts=8, **options)
    nets.assert_same_function(fit.net, teacher, rep_in.dim, 1e-9)
    assert classify_net(fit.net, rep_in, rep_out).kind == "GEN"
    assert fit.best_len.mse > 1e-4


@pytest.mark.parametrize("use_bias", [False, True])
def test_data_without_the_symmetry_still_give_an_equivariant_net_no_worse_than_a_len(use_bias):
    rng = np.random.default_rng(2)
    rep = oracles.skewed(KLEIN, rng)
    x, options = X + 0.5, {"use_bias": use_bias, "restarts": 4, "steps": 30}
    y = nets.random_net(rng, 5, 2, 1)(x)
    fit = search_gen(x, y, rep, 3, **options)
    assert_equivariant(fit.net, rep)
    assert fit.mse == pytest.approx(np.mean((fit.net(x) - y) ** 2))
    assert fit.mse <= fit.best_len.mse == search_len(x, y, rep, 3, **options)[0].mse


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    fit = search_gen(X * unit, HEXAGON(X) / unit, KLEIN, 3, restarts=8)
    nets.assert_same_function(lambda x: fit.net(x * unit) * unit, HEXAGON, 2, 1e-9)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: search_gen(X, X, KLEIN, 0), "width must be"),
        (lambda: search_gen(X, X[1:], KLEIN, 2), "x and y must have shapes"),
        (lambda: search_gen(X, X, S3, 2), "there are 2 inputs"),
        (lambda: search_gen(X, X, KLEIN, 2, restarts=0), "restarts must be"),
        (lambda: search_gen(X, X, KLEIN, 10**6), "up to a width of 64.*search_len"),
        (lambda: search_gen(X, X, KLEIN, 64), "more than 1,000 ways.*smaller width"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
