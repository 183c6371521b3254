import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from tests import oracles


def test_signed_permutation_acts_as_numpy_indexing():
    perm, sign = [2, 0, 1], [1, -1, -1]
    rep = gq.Rep.from_permutations([perm], [sign])
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(rep.act(x, 0), x[..., perm] * sign)
    np.testing.assert_array_equal(x @ rep.generator_matrices()[0].T, x[..., perm] * sign)
    assert rep.act(jnp.asarray(x, jnp.bfloat16), 0).dtype == jnp.bfloat16


@pytest.mark.parametrize("seed", range(4))
def test_elements_are_numbered_breadth_first(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    for rep in (group.natural(), oracles.random_rep(group, rng)):
        (expected,) = oracles.elements(rep)
        x = rng.normal(size=(2, rep.dim))
        np.testing.assert_allclose(rep.matrices(), expected, atol=1e-12)
        np.testing.assert_allclose(rep.character(), np.einsum("gii->g", expected), atol=1e-12)
        np.testing.assert_allclose(rep.orbit(x), np.einsum("gij,nj->ngi", expected, x), atol=1e-12)
        np.testing.assert_allclose(jax.jit(rep.orbit)(x), rep.orbit(x), atol=1e-5)
    matrices = group.natural().matrices()
    products = matrices[:, None] @ matrices
    np.testing.assert_array_equal(matrices[group.multiplication_table()], products)


def test_order_check_catches_a_lone_sign():
    with pytest.raises(gq.InputError, match="order 4, not 2"):
        gq.Rep.from_permutations([[1, 0]], [[1, -1]], order=2)
    assert gq.Rep.from_permutations([[1, 0]], [[-1, -1]], order=2).group.order == 2


@pytest.mark.parametrize(
    ("perms", "signs", "message"),
    [
        ([[0, 0, 1]], None, "2 is missing"),
        ([[1, 2, 3]], None, "counted from 1"),
        ([[0.5, 1]], None, "not a permutation"),
        ([1, 0], None, r"as in \[\[1, 0, 2\]\]"),
        ([], None, "non-empty"),
        ([[1, 0], [0, 2, 1]], None, "differ in size"),
        ([[1, 0]], [[1, 1, 1]], "one sign for each"),
        ([[1, 0]], [[2, 1]], "1 or -1"),
    ],
)
def test_bad_permutations(perms, signs, message):
    with pytest.raises(gq.InputError, match=message):
        gq.Rep.from_permutations(perms, signs)


def test_images_that_break_a_relation_name_the_generator():
    with pytest.raises(gq.InputError, match=r"g0\^3 = identity.*generator 0"):
        gq.Rep.from_matrices([[[-1]]], group=gq.groups.cyclic(3))
    with pytest.raises(gq.InputError, match="generator 0 and generator 1"):
        gq.Rep.from_permutations([[0, 1, 2], [1, 2, 0]], group=gq.groups.symmetric(3))
    with pytest.raises(gq.InputError, match="generator 0"):
        gq.Rep.from_matrices([oracles.rotation(np.pi / 4)], group=gq.groups.cyclic(3))
    with pytest.raises(gq.InputError, match="takes a Group"):
        gq.Rep.from_matrices([[[1]]], group="S3")
    with pytest.raises(gq.InputError, match="2 generator.*1 image"):
        gq.Rep.from_matrices([[[1]]], group=gq.groups.symmetric(3))


def test_equality_follows_the_generators():
    shift = gq.Rep.from_permutations([[3, 0, 1, 2]])
    same = gq.Rep.from_matrices(np.eye(4, dtype=np.float32)[np.int32([[3, 0, 1, 2]])])
    assert shift == same == gq.groups.cyclic(4).natural() == gq.groups.cyclic(4).regular()
    assert len({shift, same, pickle.loads(pickle.dumps(shift)), copy.deepcopy(shift)}) == 1
    assert shift + shift == 2 * shift == np.int64(2) * shift == sum([shift, shift])
    assert shift != gq.Rep.from_permutations([[1, 2, 3, 0]])
    with pytest.raises(AttributeError):
        shift.dim = 3


def test_a_group_too_large_to_list_works_from_generators():
    rep = gq.Rep.from_permutations([np.r_[1, 0, 2:100], np.r_[1:100, 0]])
    group = rep.group
    assert gq.intertwiner_dim(rep, rep + group.sign() + group.trivial()) == 3
    assert group.cosets(rep.stabilizer(3)).dim == 100
    assert [len(orbit) for orbit in rep.restrict(rep.stabilizer(3)).orbits()] == [99, 1]
    assert group.order == gq.groups.symmetric(100).order
    with pytest.raises(gq.LimitError, match="LENLinear and LEN need only the generators"):
        group.regular()
    with pytest.raises(gq.LimitError, match="check=False"):
        group.sign([-1, -1])
    assert group.sign([-1, -1], check=False) == group.sign()


def test_a_stabiliser_in_an_unlisted_group_keeps_the_changes_of_sign():
    rep = gq.groups.signed_permutations(12).natural()
    kept = rep.restrict(rep.stabilizer(3))
    assert [len(orbit) for orbit in kept.orbits()] == [11, 1]
    assert gq.intertwiner_dim(kept, kept.group.trivial()) == 0  # every feature can be negated


def test_order_of_an_unlisted_signed_group():
    matrices = gq.groups.signed_permutations(8).natural().generator_matrices()
    assert gq.Rep.from_matrices(matrices).group.order == 2**8 * 40320
