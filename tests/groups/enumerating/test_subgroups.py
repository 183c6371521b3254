import numpy as np
import pytest

import gequiv as gq


# Published counts of conjugacy classes of subgroups.
@pytest.mark.parametrize(
    ("name", "classes"),
    [("C12", 6), ("D4", 8), ("Klein", 5), ("A4", 5), ("S4", 11), ("I", 9), ("S5", 19), ("Oh", 33)],
)
def test_number_of_classes(name, classes):
    group = gq.groups.named(name)
    subgroups = group.subgroups()
    assert len(subgroups) == classes
    for subgroup in subgroups:
        assert subgroup.order == len(subgroup.natural().matrices())
        assert group.cosets(subgroup).dim * subgroup.order == group.order


def test_cosets_are_an_action_whose_first_point_the_subgroup_fixes():
    group = gq.groups.symmetric(4)
    for subgroup in group.subgroups():
        cosets = group.cosets(subgroup)
        assert gq.Rep.from_matrices(cosets.generator_matrices(), group=group) == cosets
        assert (cosets.restrict(subgroup).generator_matrices()[:, 0, 0] == 1).all()
        assert group.cosets(cosets.stabilizer(0)) == cosets
    assert group.cosets(group.subgroups()[0]) == group.regular()
    assert group.cosets(group) == group.trivial()


def test_a_subgroup_built_apart_is_recognised():
    group = gq.groups.symmetric(4)
    assert group.cosets(gq.groups.cyclic(4)).dim == 6
    assert group.natural().restrict(gq.groups.klein()) == gq.groups.klein().natural()
    with pytest.raises(gq.InputError, match="not a subgroup"):
        gq.groups.alternating(4).cosets(gq.groups.cyclic(4))


@pytest.mark.parametrize("name", ["O", "I"])
def test_a_subgroup_of_signs_or_matrices_built_apart_is_recognised(name):
    group = gq.groups.named(name)
    turns = gq.Rep.from_matrices(group.natural().matrices()[[5, 11]])
    assert group.natural().restrict(turns.group) == turns
    with pytest.raises(gq.InputError, match="not a subgroup"):
        group.cosets(gq.groups.sign_flips(3))


@pytest.mark.parametrize(("words", "message"), [([[0, 2]], "0 to 1"), ([0, 1], "list of words")])
def test_bad_words(words, message):
    with pytest.raises(gq.InputError, match=message):
        gq.groups.dihedral(4).subgroup(words)


def test_orbits_and_stabilisers_of_a_board():
    cells = gq.groups.board(3).natural()
    assert [orbit.tolist() for orbit in cells.orbits()] == [[0, 2, 6, 8], [1, 3, 5, 7], [4]]
    assert [cells.stabilizer(cell).order for cell in (0, 1, 4)] == [2, 2, 8]
    fixed = cells.restrict(cells.stabilizer(1)).generator_matrices()[:, 1, 1]
    np.testing.assert_array_equal(fixed, 1)


@pytest.mark.parametrize("name", ["S7", "flips9"])
def test_a_hopeless_search_is_refused(name):
    with pytest.raises(gq.LimitError, match="G.subgroup"):
        gq.groups.named(name).subgroups()
