"""The scaling of arrays with more than two axes."""

import numpy as np
import pytest

import gequiv as gq
from gequiv.data import Scaling

X = np.random.default_rng(0).normal([1, 20, -300], [1, 2, 30], size=(50, 4, 3))
PLACES = np.arange(12).reshape(4, 3)
TURN = np.array([[-0.5, -(0.75**0.5), 0], [0.75**0.5, -0.5, 0], [0, 0, 1]])
REPS = {
    "none": gq.groups.cyclic(1).trivial(12),
    "places": gq.Rep.from_permutations([PLACES[::-1].ravel()]),
    "channels": gq.Rep.from_permutations([PLACES[:, [1, 0, 2]].ravel()]),
    "mirror": gq.Rep.from_permutations([PLACES[::-1].ravel()], signs=[[-1, 1, 1] * 4]),
    "turn": gq.Rep.from_matrices([np.kron(np.eye(4), TURN)]),
}
POOLS = {"channels": [[0, 1], [2]], "turn": [[0, 1], [2]]}


@pytest.mark.parametrize("name", REPS)
def test_each_channel_is_standardised_with_all_its_images(name):
    rep = REPS[name]
    scaling = Scaling.fit(X, X, rep, rep)
    images = np.einsum("gij,nj->gni", rep.matrices(), X.reshape(50, 12)).reshape(-1, 3)
    shift, scale = np.empty(3), np.empty(3)
    for pool in POOLS.get(name, [[0], [1], [2]]):
        shift[pool], scale[pool] = images[:, pool].mean(), images[:, pool].std()
    for got in ((scaling.x_shift, scaling.x_scale), (scaling.y_shift, scaling.y_scale)):
        np.testing.assert_allclose(got, np.tile([shift, scale], 4), atol=1e-12)


def test_unit_scaling_takes_each_channels_range():
    scaling = Scaling.fit(X, X[:, 0, 0], REPS["places"], REPS["places"].group.trivial(), "unit")
    np.testing.assert_array_equal(scaling.x_shift, np.tile(X.min(axis=(0, 1)), 4))
    np.testing.assert_allclose(scaling.x_scale, np.tile(np.ptp(X, axis=(0, 1)), 4))


@pytest.mark.parametrize("mode", ["standard", "unit"])
def test_a_group_that_treats_places_unalike_still_commutes(mode):
    rep = gq.Rep.from_permutations([[4, 1, 2, 3, 0, *range(5, 12)]], signs=[[1] * 11 + [-1]])
    scaling, x = Scaling.fit(X, X[:, 0, 0], rep, rep.group.trivial(), mode), X.reshape(50, 12)
    gq.assert_equivariant(
        lambda x: (x - scaling.x_shift) / scaling.x_scale, rep, rep, x, tolerance=1e-14
    )


def test_a_rare_pixel_and_a_constant_channel_stay_small():
    images = np.zeros((500, 3, 3, 2))
    images[:, 1, 1, 0], images[0, 0, 0, 0], images[..., 1] = np.arange(500) % 2, 1, 0.1
    rep = gq.groups.cyclic(1).trivial(18)
    scaling = Scaling.fit(images, images[:, 1, 1, 0], rep, rep.group.trivial())
    scaled = ((images.reshape(500, -1) - scaling.x_shift) / scaling.x_scale).reshape(-1, 2)
    assert scaled[:, 0].max() < 5
    assert not scaled[:, 1].any()
