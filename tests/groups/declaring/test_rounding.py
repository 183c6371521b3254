import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gequiv as gq
from gequiv.groups.enumerating.search import MatrixElements
from tests.oracles import rotation

MIRROR = np.diag([1.0, -1.0])
EXACT = {
    "C3": [rotation(2 * np.pi / 3)],
    "C4": [rotation(np.pi / 2)],
    "C8": [rotation(np.pi / 4)],
    "D6": [rotation(np.pi / 3), MIRROR],
    "two mirrors": [MIRROR, rotation(2 * np.pi / 3) @ MIRROR],
    "Ih": gq.groups.icosahedral(reflections=True).natural().generator_matrices(),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(
    "typed",
    [
        lambda m: np.round(m, 3),
        lambda m: np.round(m, 4),
        lambda m: np.round(m, 8),
        np.float32,
        lambda m: np.float32(np.round(m, 4)),
    ],
)
def test_rounded_matrices_give_the_exact_group(name, typed):
    exact = gq.Rep.from_matrices(EXACT[name])
    rep = gq.Rep.from_matrices(typed(EXACT[name]))
    np.testing.assert_allclose(rep.generator_matrices(), EXACT[name], atol=1e-12)
    assert rep == exact
    assert gq.Rep.from_matrices(typed(EXACT[name]), group=exact.group) == exact


@pytest.mark.parametrize("n", [5, 7, 32, 100, 360])
def test_fine_rotations_in_float32(n):
    assert gq.Rep.from_matrices(np.float32([rotation(2 * np.pi / n)])).group.order == n


def test_rounded_matrices_that_are_not_orthogonal():
    change = np.array([[1.0, 0.3], [0.0, 1.7]])
    matrices = change @ EXACT["D6"] @ np.linalg.inv(change)
    rep = gq.Rep.from_matrices(matrices.round(5), order=12)
    sixth_power = np.linalg.matrix_power(rep.generator_matrices()[0], 6)
    np.testing.assert_allclose(sixth_power, np.eye(2), atol=1e-12)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        ([rotation(1.0)], "Generator 0 never.*infinite"),
        (np.float32([rotation(1.0)]), "infinite"),
        ([rotation(1.0).round(4)], "infinite"),
        ([MIRROR, rotation(1.0) @ MIRROR], "Generator 0 times generator 1.*infinite"),
        ([2 * np.eye(2)], "infinite"),
        ([[[1, 1], [0, 1]]], "infinite"),
        ([[[-1, 1], [0, 1]], [[-1, 0], [0, 1]]], "infinite"),
        ([rotation(np.pi / 3).round(2)], "rounding"),
        ([[[1, 0], [0, 0]]], "singular"),
        ([[[np.nan]]], "NaN"),
        ([[[1, 0]]], "square"),
        ([[[1j]]], "real"),
    ],
)
def test_refusals_name_the_cause(matrices, message):
    with pytest.raises(gq.InputError, match=message):
        gq.Rep.from_matrices(matrices)


@pytest.fixture
def short_search(monkeypatch):
    """An infinite group is listed until the search gives up."""
    monkeypatch.setattr(MatrixElements, "max_order", 1000)


def test_an_infinite_group_whose_pairs_are_finite(short_search):
    roots = 2 * np.eye(3) - (1 - np.eye(3))
    mirrors = [np.eye(3) - np.outer(np.eye(3)[i], roots[i]) for i in range(3)]
    with pytest.raises(gq.InputError, match="infinite"):
        gq.Rep.from_matrices(mirrors)


def tilted_third_turn(tilt):
    axis = np.array([0, np.sin(tilt), np.cos(tilt)])
    return [Rotation.from_rotvec(2 * np.pi / 3 * axis).as_matrix(), np.diag([1.0, -1, 1])]


def assert_exact(rep, given, order, tolerance):
    assert rep.group.order == order
    matrices = rep.matrices()
    products = matrices[:, None] @ matrices
    np.testing.assert_allclose(matrices[rep.group.multiplication_table()], products, atol=1e-12)
    np.testing.assert_allclose(rep.generator_matrices(), given, atol=tolerance)


@pytest.mark.parametrize("tilt", [1e-12, 1e-9, 1e-8, 1e-7, 1e-6])
def test_a_turn_about_a_slightly_tilted_axis_with_a_mirror(tilt):
    given = tilted_third_turn(tilt)
    assert_exact(gq.Rep.from_matrices(given), given, 6, 3 * tilt)
    assert_exact(gq.Rep.from_matrices(given, group=gq.groups.dihedral(3)), given, 6, 3 * tilt)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(
    "computed",
    [
        lambda m, noise: m + 1e-8 * noise,
        lambda m, noise: m + 1e-6 * noise,
        lambda m, noise: np.round(m + 1e-7 * noise, 8),
        lambda m, noise: np.float32(m) * (1 + 1e-15 * noise),
        lambda m, noise: np.round(m, 6) + 1e-16 * noise,
        lambda m, noise: np.concatenate([np.round(m[:1], 4), m[1:]]),
        lambda m, noise: np.float16(m),
    ],
)
def test_errors_of_computation_are_removed(name, computed):
    exact = np.array(EXACT[name])
    given = computed(exact, np.random.default_rng(0).uniform(-1, 1, exact.shape))
    order = gq.Rep.from_matrices(exact).group.order
    assert_exact(
        gq.Rep.from_matrices(given), exact, order, 10 * np.abs(given - exact).max() + 1e-12
    )


@pytest.mark.parametrize("noise", [-0.0, 1e-15, 1e-8, 3e-6])
def test_nearly_permutation_matrices_become_permutations(noise):
    exact = gq.groups.signed_permutations(4).natural()
    matrices = exact.generator_matrices()
    errors = noise * np.random.default_rng(0).uniform(size=matrices.shape)
    given = np.where(matrices == 0, errors, matrices - errors)
    for rep in (gq.Rep.from_matrices(given), gq.Rep.from_matrices(given, group=exact.group)):
        assert rep.is_signed_permutation
        assert rep.fingerprint == exact.fingerprint


@pytest.mark.parametrize(
    "matrices",
    [
        tilted_third_turn(1e-4),
        tilted_third_turn(1e-2),
        [rotation(2 * np.pi / 3 + 1e-4)],
        [rotation(1e-6)],
        [rotation(np.pi * 2**0.5)],
        [1.0001 * rotation(np.pi / 3)],
        [[[1, 1e-7], [1, 0]]],
        [*gq.groups.octahedral().natural().matrices(), tilted_third_turn(0.3)[0]],
    ],
)
def test_groups_that_are_infinite_by_more_than_rounding(matrices, short_search):
    with pytest.raises(gq.InputError, match="infinite"):
        gq.Rep.from_matrices(matrices)


def test_a_whole_list_with_one_bad_element_names_it(short_search):
    listed = gq.groups.icosahedral().natural().matrices()
    listed[40] *= 1.01
    with pytest.raises(gq.InputError, match="Generator 40 never returns"):
        gq.Rep.from_matrices(listed)


@pytest.mark.parametrize("order", [11, 24, 60, 90])
def test_a_computed_turn_by_whole_degrees_or_of_small_order(order):
    noise = np.random.default_rng(order).uniform(-1e-6, 1e-6, (2, 2))
    given = np.array([rotation(2 * np.pi / order) + noise])
    assert_exact(gq.Rep.from_matrices(given), given, order, 1e-5)
