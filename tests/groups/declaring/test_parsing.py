"""The forms in which people bring a group, and the slips that they make."""

import itertools
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from scipy import sparse
from scipy.spatial.transform import Rotation
from sympy.combinatorics import Cycle, Permutation, PermutationGroup
from sympy.combinatorics.named_groups import AlternatingGroup, DihedralGroup, SymmetricGroup

import gequiv as gq
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.declaration import synthetic_action
from tests import oracles

pytestmark = pytest.mark.filterwarnings("error")


def declared(dim, **table):
    return synthetic_action(SymmetryConfig.model_validate(table), dim)


def test_a_cycle_given_as_a_permutation_is_refused():
    with pytest.raises(gq.InputError, match="identity.*from_cycles"):
        gq.Rep.from_permutations([(0, 1, 2, 3)])
    with pytest.raises(gq.InputError, match=r"\[symmetry\] is the identity.*cycles ="):
        declared(3, generators=[{"perm": [0, 1, 2]}])


def test_identities_that_are_meant_are_taken():
    still = [[0, 1]]
    assert gq.Rep.from_permutations(still, order=1).is_trivial
    assert gq.Rep.from_permutations(still, group=gq.groups.cyclic(5)).is_trivial
    assert gq.Rep.from_permutations(still, [[1, -1]]).group.order == 2
    assert gq.Rep.from_permutations([*still, [1, 0]]).group.order == 2
    assert (
        gq.Rep.from_cycles([[]], dim=2)
        == gq.Rep.from_elements(still)
        == declared(2, generators=[{"perm": [0, 1]}], order=1)
    )


@pytest.mark.parametrize("cycles", [[(0, 2)], [(0, 1, 2, 3), (0, 2)], [[(0, 1), (2, 3)]]])
def test_cycles_that_are_no_permutations_point_to_from_cycles(cycles):
    with pytest.raises(gq.InputError, match="from_cycles"):
        gq.Rep.from_permutations(cycles)


def test_a_sign_that_would_miss_a_mirror_is_refused():
    legs = gq.Rep.from_permutations([[2, 3, 0, 1]]).group
    both = gq.Rep.from_permutations([[1, 0, 2, 3, 4, 5], [0, 1, 4, 5, 2, 3]]).group
    half_turn = gq.Rep.from_matrices([[[0, 2, 0], [0.5, 0, 0], [0, 0, -1]]]).group
    for group, number in [(legs, 0), (both, 1), (half_turn, 0), (gq.groups.cyclic(2) * legs, 1)]:
        with pytest.raises(
            gq.InputError, match=rf"Generator {number} .*sign\(signs\).*determinant"
        ):
            group.sign()
    assert legs.sign([-1]).act([2], 0) == -2
    assert legs.natural().determinant().is_trivial
    assert not gq.Rep.from_cycles([[(0, 1)], [(0, 1, 2)]]).group.sign().is_trivial


def test_a_trivial_sign_of_the_catalogue_warns():
    group = gq.groups.dihedral(5)
    with pytest.warns(UserWarning, match=r"trivial.*G\.sign\(signs\)") as caught:
        assert group.sign() == group.trivial()
    assert caught[0].filename == __file__


def test_a_mirror_of_the_catalogue_is_not_refused_in_a_subgroup():
    with pytest.warns(UserWarning, match="trivial"):
        assert gq.groups.klein().subgroup([[0]]).sign().is_trivial


def test_cycles_move_values_forward_as_in_a_config():
    rep = gq.Rep.from_cycles([[(0, 1, 2), (3, 4)], [(1, 2), (5,)]], dim=7, order=12)
    assert rep.act(np.arange(7), 0).tolist() == [2, 0, 1, 4, 3, 5, 6]
    first = {"cycles": [["x[0]", "x[1]", "x[2]"], ["x[3]", "x[4]"]]}
    assert rep == declared(7, generators=[first, {"cycles": [["x[1]", "x[2]"]]}])
    assert gq.Rep.from_cycles([[range(5)]]) == gq.groups.cyclic(5).natural()
    assert gq.Rep.from_cycles([[(0, 1)]], signs=[[1, -1]]).act([3, 4], 0).tolist() == [4, -3]
    with pytest.raises(gq.InputError, match="not a representation"):
        gq.Rep.from_cycles([[(0, 1, 2)]], group=gq.groups.cyclic(4))


@pytest.mark.parametrize(
    ("cycles", "dim", "message"),
    [
        ([(0, 1, 2, 3)], 4, "one list of cycles for each generator"),
        ([Permutation(0, 1)], 4, "SymPy.*from_permutations"),
        ([[Permutation(0, 2, 1)]], 4, "SymPy.*from_permutations"),
        ([[Cycle(0, 1)(2, 3)]], 4, "SymPy.*from_permutations"),
        ([[{2, 1, 0}]], 4, "no order"),
        ([], 4, "one list of cycles"),
        ([[(0, 1), (1, 2)]], 4, "point 1 more than once"),
        ([[(1, 2, 3, 4)]], 4, "counted from 1"),
        ([[(0, -1)]], 4, "at least 0"),
        ([[(0, 1.5)]], 4, "whole number"),
        ([[(0, 2**32 + 1)]], 4, "point 4294967297"),
        ([[(0, 2**70)]], None, "limit"),
        ([[(0, 1)]], 2.5, "dim"),
    ],
)
def test_bad_cycles(cycles, dim, message):
    with pytest.raises(gq.InputError, match=message):
        gq.Rep.from_cycles(cycles, dim=dim)


def test_sympy_permutations_keep_sympys_matrices_and_products():
    p, q = Permutation(0, 1, 2, size=4), Permutation(2, 3)
    a, b, product = gq.Rep.from_permutations([p, q, p * q]).generator_matrices()
    np.testing.assert_array_equal(a, np.array(sympy.PermutationMatrix(p).as_explicit(), float))
    np.testing.assert_array_equal(a @ b, product)
    expected = gq.Rep.from_permutations([p.array_form, q.array_form])
    for form in (
        [Permutation(0, 1, 2), q],
        [Permutation(0, 1, 2), q.array_form],
        [Cycle(0, 1, 2), Cycle(2, 3)],
        PermutationGroup(p, q),
    ):
        assert gq.Rep.from_permutations(form) == expected
    assert gq.Rep.from_permutations(p).act([5, 6, 7, 8], 0).tolist() == p([5, 6, 7, 8])
    assert gq.Rep.from_cycles([p.cyclic_form], dim=4) == gq.Rep.from_permutations(~p)


@pytest.mark.parametrize("group", [DihedralGroup(6), AlternatingGroup(5)])
def test_sympy_groups(group):
    for rep in (
        gq.Rep.from_permutations(group),
        gq.Rep.from_elements(group),
        gq.Rep.from_elements(set(group.elements)),
        gq.Rep.from_elements(group.generate()),
    ):
        assert (rep.dim, rep.group.order) == (group.degree, group.order())
    assert gq.Rep.from_elements(SymmetricGroup(60)).group.order == sympy.factorial(60)


def test_other_containers():
    turns = Rotation.create_group("I")
    assert gq.Rep.from_elements(turns) == gq.Rep.from_elements(turns.as_matrix())
    assert gq.Rep.from_matrices(turns[7]) == gq.Rep.from_matrices([turns[7]])
    swap = gq.Rep.from_permutations([[1, 0]])
    assert gq.Rep.from_elements({"e": [0, 1], "s": [1, 0]}.values()) == swap
    assert gq.Rep.from_cycles(jnp.array([[[0, 1]]])) == gq.Rep.from_cycles([[{0, 1}]]) == swap


def test_numbers_of_other_types():
    quarter = np.array([[0, -1], [1, 0]])
    forms = [
        quarter + 0j,
        quarter * Fraction(1),
        sparse.csr_array(quarter),
        jnp.asarray(quarter, jnp.bfloat16),
        sympy.Matrix(quarter),
    ]
    assert {gq.Rep.from_matrices([form]) for form in forms} == {gq.Rep.from_matrices([quarter])}
    root = sympy.sqrt(3) / 2
    third = gq.Rep.from_matrices([sympy.Matrix([[-0.5, -root], [root, -0.5]])])
    np.testing.assert_allclose(third.generator_matrices()[0], oracles.rotation(2 * np.pi / 3))
    swap = gq.Rep.from_permutations([[1, 0]])
    assert gq.Rep.from_matrices([np.eye(2, dtype=bool)[::-1]]) == swap
    for dtype in (np.uint8, np.uint64, np.float32, object):
        assert gq.Rep.from_permutations(np.array([[1, 0]], dtype)) == swap


@pytest.mark.parametrize("bad", [1j, np.nan, np.inf, 0.3, 2**32, 2**64, 10**400, None, "0"])
def test_entries_that_would_change_on_a_cast_are_refused(bad):
    calls = [
        lambda: gq.Rep.from_permutations([[1, bad]]),
        lambda: gq.Rep.from_permutations([[1, 0]], [[1, bad]]),
        lambda: gq.Rep.from_elements([[bad, 1], [1, 0]]),
        lambda: gq.Rep.from_elements([[[1]], [[bad]]]),
        lambda: gq.Rep.from_cycles([[(1, bad)]], dim=2),
        lambda: gq.Rep.from_matrices([[[1, bad], [0, 1]]]),
        lambda: gq.Rep.from_matrices([[[bad]]], group=gq.groups.cyclic(4)),
        lambda: gq.groups.cyclic(4).sign([bad]),
    ]
    for call in calls:
        with pytest.raises(gq.InputError):
            call()


def test_complex_matrices_are_told_their_real_form():
    with pytest.raises(gq.InputError, match=r"complex.*\[\[A, -B\], \[B, A\]\]"):
        gq.Rep.from_matrices([[[0, 1j], [1j, 0]]])


def test_generators_need_an_order_and_an_end():
    with pytest.raises(gq.InputError, match="set has no order"):
        gq.Rep.from_permutations({(1, 0, 2), (0, 2, 1)})
    with pytest.raises(gq.LimitError, match="100,000"):
        gq.Rep.from_elements(itertools.permutations(range(20)))
