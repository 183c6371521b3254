import itertools

import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import LENArchitecture, classify_net, len_architectures, search_len
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import HEXAGON, KLEIN, NON_ABELIAN, S3, gaussian_rule


@pytest.mark.parametrize(("name", "width"), [("S3", 7), ("D4", 5), ("Q8", 4), ("T+1", 1)])
def test_every_multiset_of_orbits_is_listed_once(name, width):
    rep = NON_ABELIAN[name]
    subgroups = rep.group.subgroups()
    expected = [
        chosen
        for count in range(1, width + 1)
        for chosen in itertools.combinations_with_replacement(subgroups, count)
        if sum(rep.group.order // subgroup.order for subgroup in chosen) == width
    ]
    listed = [architecture.stabilizers for architecture in len_architectures(rep, width)]
    assert len(listed) == len(expected)
    assert set(listed) == set(expected)


def test_parameter_counts_match_the_characters():
    rep_in, trivial = oracles.skewed(S3, np.random.default_rng(0)), S3.group.trivial()
    rep_out = S3 + S3.group.sign()
    architectures = list(len_architectures(rep_in, 6, rep_out, use_bias=True))
    assert len(architectures) == 8  # the ways to make 6 from orbits of 1, 2, 3 and 6 neurons
    for architecture in architectures:
        hidden = architecture.hidden
        maps = [(rep_in + trivial, hidden), (hidden + trivial, rep_out)]
        assert hidden.dim == 6
        assert architecture.parameters == sum(oracles.character_count(*pair) for pair in maps)


def test_dead_orbits_of_the_klein_group():
    assert sorted(a.dead_orbits for a in len_architectures(KLEIN, 2)) == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("width", "best"), [(1, 2.4549296586), (2, 0.1723576327), (3, 0.1723576327), (4, 0.0143239406)]
)
def test_search_finds_the_known_optima(width, best):
    x = gaussian_rule()
    fits = search_len(x, HEXAGON(x), KLEIN, width, restarts=8)
    assert fits[0].mse == pytest.approx(best, rel=2e-3)
    assert [fit.mse for fit in fits] == sorted(fit.mse for fit in fits)
    assert {(fit.net.width, classify_net(fit.net, KLEIN).kind) for fit in fits} == {(width, "LEN")}


def test_search_finds_the_five_parameter_len():
    x = gaussian_rule(72)
    best = search_len(x, HEXAGON(x), KLEIN, 6, restarts=8)[0]
    assert (best.architecture.orbit_sizes, best.architecture.parameters) == ((4, 2), 5)
    nets.assert_same_function(best.net, HEXAGON, 2)


def test_the_trivial_group_gives_a_net_without_constraints():
    x = gaussian_rule()
    (fit,) = search_len(x, HEXAGON(x), gq.groups.cyclic(1).trivial(2), 1)
    assert fit.architecture.parameters == 3
    assert fit.mse == pytest.approx(1.3136436456, rel=1e-3)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_fit_recovers_a_teacher_with_biases_and_moving_outputs(unit):
    rng = np.random.default_rng(1)
    rep_in, rep_out = oracles.skewed(S3, rng), oracles.skewed(S3, rng)
    teacher, x = nets.random_len(rng, rep_in, rep_out, orbits=1), rng.normal(size=(80, 3))
    architecture = LENArchitecture(rep_in, S3.group.subgroups()[:1], rep_out, use_bias=True)
    fit = architecture.fit(x * unit, teacher(x) / unit, restarts=16)
    nets.assert_same_function(lambda v: fit.net(v * unit) * unit, teacher, 3, 1e-9)


def test_weights_count_as_repeated_rows():
    x = np.random.default_rng(0).normal(size=(30, 2))
    counts, architecture = np.arange(30) % 3, len_architectures(KLEIN, 4)[0]
    repeated = np.repeat(x, counts, axis=0)
    weighted = architecture.fit(x, HEXAGON(x), weights=counts)
    assert weighted.mse == pytest.approx(architecture.fit(repeated, HEXAGON(repeated)).mse)
    assert weighted.mse != pytest.approx(architecture.fit(x, HEXAGON(x)).mse)


def test_degenerate_problems_give_the_zero_net():
    x = gaussian_rule(8)
    assert search_len(x, np.zeros(8), KLEIN, 2)[0].mse == 0
    assert search_len(0 * x, np.ones(8), KLEIN, 2)[0].mse == 1
    assert search_len(x, np.ones(8), KLEIN, 1, KLEIN.determinant())[0].mse == 1


X = np.ones((4, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: len_architectures(KLEIN, 0), "width must be"),
        (lambda: len_architectures(KLEIN, 200), "more than 10,000 architectures"),
        (lambda: LENArchitecture(KLEIN, [], KLEIN), "one or more subgroups"),
        (lambda: search_len(X, np.ones(3), KLEIN, 2), "x and y must have shapes"),
        (lambda: search_len(X, X * np.inf, KLEIN, 2), "y holds NaN"),
        (lambda: search_len(X, X, S3, 2), "there are 2 inputs"),
        (lambda: search_len(X, X, KLEIN, 2, weights=[1, 1, 1, -1]), "none negative"),
        (lambda: search_len(X, X, KLEIN, 2, restarts=0), "restarts must be"),
        (lambda: search_len(X, X, gq.groups.cyclic(1).trivial(2), 600), "gequiv.fit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gq.InputError, match=message):
        call()
