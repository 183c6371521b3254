import numpy as np
import pytest

import gequiv as gq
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
        ([rotation(1.0)], "57.2958 degrees.*infinite"),
        (np.float32([rotation(1.0)]), "infinite"),
        ([rotation(1.0).round(4)], "infinite"),
        ([MIRROR, rotation(1.0) @ MIRROR], "Generator 0 times generator 1.*infinite"),
        ([2 * np.eye(2)], "scales a direction by 2.*infinite"),
        ([[[1, 1], [0, 1]]], "shears.*infinite"),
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


def test_an_infinite_group_whose_pairs_are_finite():
    roots = 2 * np.eye(3) - (1 - np.eye(3))
    mirrors = [np.eye(3) - np.outer(np.eye(3)[i], roots[i]) for i in range(3)]
    with pytest.raises(gq.InputError, match="infinite"):
        gq.Rep.from_matrices(mirrors)
