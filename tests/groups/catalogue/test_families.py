import numpy as np
import pytest

import gequiv as gq

ORDERS = {
    "C1": 1,
    "C8": 8,
    "D3": 6,
    "D4": 8,
    "Klein": 4,
    "S1": 1,
    "S2": 2,
    "S5": 120,
    "A3": 3,
    "A4": 12,
    "A5": 60,
    "A6": 360,
    "flips3": 8,
    "B1": 2,
    "B3": 48,
    "T": 12,
    "Td": 24,
    "Th": 24,
    "O": 24,
    "Oh": 48,
    "I": 60,
    "Ih": 120,
    "board3": 8,
    "board2x3": 4,
    "torus4x3": 12,
    "lattice5": 10,
    "lattice4x4": 128,
    "lattice2x2": 8,
    "lattice3x4x3": 576,
    "triangular3x3": 108,
    "triangular4x4": 192,
    "S5 x S4": 2880,
    "Z2xZ2xtorus2x3": 24,
}


@pytest.mark.parametrize("name", ORDERS)
def test_stated_order_is_the_generated_one(name):
    group = gq.groups.named(name)
    rebuilt = gq.Rep.from_matrices(group.natural().generator_matrices()).group
    assert group.order == rebuilt.order == ORDERS[name]
    assert group == rebuilt
    assert gq.groups.named(group.name) == group


def test_rotation_groups_keep_orientation():
    for name in ("T", "O", "I"):
        assert gq.groups.named(name).natural().determinant().is_trivial
    for name in ("Td", "Oh", "Ih"):
        assert not gq.groups.named(name).sign().is_trivial
    corner = [0, 1, (1 + 5**0.5) / 2]
    images = gq.groups.icosahedral().natural().orbit(corner)
    assert len(np.unique(images.round(6) + 0.0, axis=0)) == 12


def test_triangular_lattice_keeps_neighbours():
    i, j = np.indices((5, 5))
    bonds = np.zeros((25, 25))
    for di, dj in [(1, 0), (0, 1), (1, -1)]:
        bonds[5 * i + j, 5 * ((i + di) % 5) + (j + dj) % 5] = 1
    bonds += bonds.T
    for matrix in gq.groups.named("triangular5x5").natural().generator_matrices():
        np.testing.assert_array_equal(matrix @ bonds @ matrix.T, bonds)


def test_named_actions():
    turned = gq.groups.named_action("C4", 2).act([1.0, 0.0], 0)
    np.testing.assert_array_equal(turned, [0, 1])
    runs = gq.groups.named_action("S2", 4).act(np.arange(4), 0)
    np.testing.assert_array_equal(runs, [2, 3, 0, 1])
    assert gq.groups.named_action("O", 6) == 2 * gq.groups.octahedral().natural()
    for name in ("D2", "D5"):
        plane = gq.groups.named_action(name, 2)
        assert gq.Rep.from_matrices(plane.generator_matrices(), group=plane.group) == plane
    with pytest.raises(gq.InputError, match="acts on 5 features, and there are 7"):
        gq.groups.named_action("S5", 7)
    with pytest.raises(gq.InputError, match="Unknown group"):
        gq.groups.named("SO3")
    with pytest.raises(gq.LimitError):
        gq.groups.named("S99999999999")


def test_lifts_of_different_factors_commute():
    s3 = gq.groups.symmetric(3)
    product = s3 * s3
    rep = product.lift(s3.natural(), 0).tensor(product.lift(s3.natural(), 1))
    assert gq.Rep.from_matrices(rep.generator_matrices(), group=product) == rep
    assert gq.intertwiner_dim(rep, rep) == 4
    with pytest.raises(gq.InputError, match="factor="):
        product.lift(s3.natural())
    with pytest.raises(gq.InputError, match="any factor"):
        product.lift(gq.groups.cyclic(3).natural())
