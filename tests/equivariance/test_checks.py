import jax
import numpy as np
import pytest

import gequiv as gq

S3 = gq.groups.symmetric(3).natural()
PAIR = gq.groups.symmetric(2).natural()


def test_the_error_is_relative_and_worst_over_the_generators():
    x = np.array([[1.0, 2.0, 4.0]])
    # The swap keeps x0 + x1 = 3. The shift makes it 5.
    error = gq.equivariance_error(lambda x: 1e9 * (x[:, 0] + x[:, 1]), S3, x=x)
    assert error == pytest.approx(2 / 3)


def test_assertion_names_the_generator():
    gq.assert_equivariant(lambda x: x**3, S3, S3)
    with pytest.raises(AssertionError, match="generator 1"):
        gq.assert_equivariant(lambda x: x[:, 2], S3)


def test_nan_never_passes_and_zero_does():
    with pytest.raises(AssertionError):
        gq.assert_equivariant(lambda x: x * np.nan, S3, S3)
    assert gq.equivariance_error(lambda x: 0 * x, S3, S3) == 0


def test_a_wrong_output_size_is_named():
    with pytest.raises(gq.InputError, match="rep_out has 3 features"):
        gq.equivariance_error(lambda x: x[:, :2], S3, S3)


def test_an_imaginary_part_that_breaks_the_symmetry_is_seen():
    def lopsided(x):
        return x.sum(-1, keepdims=True) + 1j * x[..., :1]

    x = np.random.default_rng(0).normal(size=(9, 2))
    wanted = np.linalg.norm(x[:, 0] - x[:, 1]) / np.linalg.norm(lopsided(x))
    assert gq.equivariance_error(lambda x: lopsided(np.asarray(x)), PAIR) > 0.5
    for rep_out in (None, PAIR.group.trivial()):
        assert gq.equivariance_error(lopsided, PAIR, rep_out, x) == pytest.approx(wanted)
    with pytest.raises(AssertionError):
        gq.assert_equivariant(lambda x: x[:, 0], PAIR, x=1 + 1j * x)
    gq.assert_equivariant(lambda x: 1j * x, PAIR, PAIR, x=1 + 1j * x)


@pytest.mark.parametrize("factor", [1.0, 1 + 0j])
def test_infinite_outputs_must_be_in_the_right_places(factor):
    turn = gq.groups.plane_rotations(3)
    rep = turn.group.regular() + turn

    def masked(x, cells):
        return np.where((np.arange(5) < cells) & (np.asarray(x) < 0), -np.inf, factor * np.array(x))

    assert gq.equivariance_error(lambda x: masked(x, 3), rep, rep) < 1e-6
    assert gq.equivariance_error(lambda x: masked(x, 1), rep, rep) == np.inf


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_error_does_not_depend_on_the_outputs_scale(scale):
    assert gq.equivariance_error(lambda x: scale * x[:, 0], PAIR, x=[[1.0, 3.0]]) == 2


def test_integers_and_booleans_are_compared_as_numbers():
    x = np.array([[1, 3]], np.uint8)
    assert gq.equivariance_error(lambda x: x[:, 1], PAIR, x=x) == pytest.approx(2 / 3)
    assert gq.equivariance_error(lambda x: x[:, 1] > 2, PAIR, x=x) == 1
    assert gq.equivariance_error(jax.jit(lambda x: x[:, 0]), PAIR, x=[[2**32, 0]]) == 1


def test_a_check_of_nothing_is_refused():
    with pytest.raises(gq.InputError, match="nothing to compare"):
        gq.assert_equivariant(lambda x: x[:, 0], PAIR, x=np.zeros((0, 2)))
    with pytest.raises(gq.InputError, match="nothing to compare"):
        gq.assert_equivariant(lambda x: None, PAIR)


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min])
def test_a_finite_mask_does_not_hide_the_other_outputs(mask):
    def logits(scales):
        return lambda x: np.where(np.asarray(x) > 0, np.asarray(x) * scales, mask)

    assert gq.equivariance_error(logits([1, 2]), PAIR, PAIR) > 0.5
    assert gq.equivariance_error(logits([2, 2]), PAIR, PAIR) == 0


def test_several_outputs_for_one_representation_are_refused():
    with pytest.raises(
        gq.InputError, match=r"rep_out has 2 features, but .*\(\(64, 2\), \(64,\)\)"
    ):
        gq.equivariance_error(lambda x: (x, x.sum(axis=-1)), PAIR, PAIR)
    with pytest.raises(gq.InputError, match="one array for each representation"):
        gq.equivariance_error(lambda x: (x, x), PAIR, PAIR)


@pytest.mark.parametrize("check", [gq.equivariance_error, gq.assert_equivariant])
def test_a_test_that_cannot_fail_is_refused(check):
    group = gq.groups.dihedral(4)
    with pytest.raises(gq.InputError, match=r"moves nothing.*Field"):
        check(np.cumsum, group.trivial(), x=np.arange(18.0).reshape(2, 3, 3, 1))
    with pytest.raises(gq.InputError, match="moves nothing in this x"):
        check(lambda x: x[..., 0], group.natural(), x=np.ones((3, 4)))
    assert gq.equivariance_error(lambda x: x, group.trivial(), group.sign([1, -1])) == 2


SQUARE = gq.groups.grid("square")
PLANE = gq.Field(SQUARE, SQUARE.group.trivial())


def test_the_error_on_a_rectangle_is_that_of_numpys_turns_and_flips():
    def ramp(x):
        return np.cumsum(x[..., 0], axis=1)[:, 1:-1, 1:-1]

    x = np.random.default_rng(0).normal(size=(2, 5, 7, 1))
    moves = (lambda x: np.rot90(x, -1, (1, 2)), lambda x: np.flip(x, 2))
    gaps = [np.linalg.norm(ramp(move(x)) - move(ramp(x))) for move in moves]
    wanted = max(gaps) / np.linalg.norm(ramp(x))
    assert gq.equivariance_error(ramp, PLANE, PLANE, x) == pytest.approx(wanted)
    gq.assert_equivariant(lambda x: x[:, 1:-1, 1:-1] ** 3, PLANE, PLANE, x)
    gq.assert_equivariant(lambda x: np.where(x > 0, x, -np.inf), PLANE, PLANE, x)
    gq.assert_equivariant(lambda x: x.max(axis=(1, 2, 3)), PLANE, PLANE.rep, x)
    assert gq.equivariance_error(lambda x: x[:, :3, :4], PLANE, PLANE, x) == np.inf


def test_no_size_of_grid_is_guessed():
    with pytest.raises(gq.InputError, match=r"Give x, of shape \(rows, side, side, 1\)"):
        gq.assert_equivariant(lambda x: x, PLANE, PLANE)
