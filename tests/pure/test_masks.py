from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.groups.rebuilding import rebuilding
from tests import oracles
from tests.ops.layers import random_params

RING = gq.groups.dihedral(8)
SITES = RING.natural()
NEAR = np.isin(np.subtract.outer(range(8), range(8)) % 8, (0, 1, 7))
PLANE = gq.groups.plane_rotations(8, reflections=True)
CASES = {
    "channels of their own": (
        2 * SITES,
        2 * SITES,
        np.block([[NEAR, ~NEAR], [NEAR & False, NEAR]]),
    ),
    "signs": (SITES.tensor(RING.sign([1, -1])), SITES, NEAR),
    "vectors": (SITES.tensor(PLANE), SITES, np.kron(NEAR, np.ones((2, 1), bool))),
    "vectors on both sides": (*[SITES.tensor(PLANE)] * 2, np.kron(NEAR, np.ones((2, 2), bool))),
}


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("rep_in", "rep_out", "mask"), CASES.values(), ids=CASES)
def test_a_masked_layer_is_every_equivariant_map_within_its_mask(rep_in, rep_out, mask):
    layer = gq.pure.LENLinear(rep_in, rep_out, False, mask=mask, param_dtype=float)
    (count,) = layer.parameter_specs()["kernel"].shape
    maps = np.asarray(jax.vmap(lambda w: layer.to_dense({"kernel": w})[0][0])(np.eye(count)))
    ins, outs = oracles.elements(rep_in, rep_out)
    draws = np.random.default_rng(0).normal(size=(count + 5, *mask.shape)) * mask
    averaged = np.einsum("gji,njk,gkl->nil", ins, draws, outs).reshape(len(draws), -1)
    flat = maps.reshape(count, -1)
    ranks = [
        np.linalg.matrix_rank(rows, 1e-8) for rows in (flat, averaged, np.vstack([flat, averaged]))
    ]
    assert ranks == [count] * 3


@pytest.mark.parametrize("implementation", ["dense", "fourier", "lattice"])
def test_every_implementation_obeys_the_mask(implementation):
    rep_in, rep_out, mask = CASES["channels of their own"]
    layer, rng = gq.pure.LENLinear(rep_in, rep_out, mask=mask), np.random.default_rng(0)
    params, x = random_params(layer, rng), rng.normal(size=(3, 16))
    [(matrix, bias)] = layer.to_dense(params)
    np.testing.assert_array_equal(matrix != 0, mask)
    got = replace(layer, implementation=implementation).apply(params, x)
    oracles.assert_close(got, oracles.dense_net([(matrix, bias)], x, None), 1e-5)
    oracles.assert_close(layer.from_dense(matrix, bias), params, 1e-5)


def test_the_parameters_are_the_unmasked_ones_that_remain():
    """A stored format. On a ring, the maps go by distance."""
    layer = gq.pure.LENLinear(SITES, 2 * SITES, False, mask=np.hstack([~NEAR, NEAR]))
    whole = replace(layer, mask=None).to_dense(
        {"kernel": np.float32([0, 1, 0, 2, 3, 0, 4, 0, 5, 0])}
    )
    oracles.assert_close(layer.to_dense({"kernel": np.arange(1.0, 6)}), whole, 1e-6)


def test_first_weights_keep_the_variance_whatever_the_fan_in():
    mask = np.hstack([np.tile(part, (40, 40)) for part in (np.eye(8, dtype=bool), ~NEAR)])
    layer = gq.pure.LENLinear(40 * SITES, 80 * SITES, mask=mask)
    [(matrix, _)] = layer.to_dense(layer.init(jax.random.key(0)))
    variances = np.square(matrix).sum(axis=0).reshape(2, -1).mean(axis=1)
    np.testing.assert_allclose(variances, 1, atol=0.1)


@rebuilding()
def test_a_stored_mask_of_nothing_leaves_the_bias():
    layer = gq.pure.LENLinear(SITES, SITES, mask=np.zeros((8, 8), int))
    assert layer.apply({"bias": np.float32([2])}, np.ones(8)).tolist() == [2] * 8


@pytest.mark.parametrize(
    ("rep", "mask", "message"),
    [
        (SITES, np.triu(NEAR), r"mask\[\d, \d\] is True, and generator \d moves that weight"),
        (PLANE, np.eye(2, dtype=bool), "breaks the symmetry"),
        (SITES, NEAR[:4], r"shape \(4, 8\), and must have .* \(8, 8\)"),
        (SITES, NEAR / 2, "array of True and False"),
        (SITES, NEAR[0], "array of True and False"),
    ],
)
def test_a_bad_mask_is_refused(rep, mask, message):
    with pytest.raises(gq.InputError, match=message):
        gq.pure.LENLinear(rep, rep, mask=mask)


def test_a_traced_mask_is_refused():
    with pytest.raises(gq.InputError, match="Make it with NumPy"):
        jax.jit(lambda mask: gq.pure.LENLinear(SITES, SITES, mask=mask))(NEAR)


def test_a_dense_matrix_outside_the_mask_is_refused():
    with pytest.raises(gq.InputError, match="where the layer's mask is False"):
        gq.pure.LENLinear(SITES, SITES, mask=NEAR).from_dense(np.ones((8, 8)))


def test_the_fronts_keep_their_mask(tmp_path):
    x, other = np.ones(8, np.float32), np.roll(NEAR, 4, axis=1)  # with as many weights
    layer = gq.nn.LENLinear(SITES, SITES, mask=NEAR, rngs=nnx.Rngs(0))
    module = gq.linen.LENLinear(SITES, SITES, mask=NEAR.tolist())
    apply = jax.jit(lambda module: module.apply({"params": layer.params}, x), static_argnums=0)
    oracles.assert_close(apply(module), layer(x), 1e-6)
    gq.save_model(layer, tmp_path / "layer")
    with pytest.raises(gq.InputError, match="mask differs"):
        gq.restore_model(
            gq.nn.LENLinear(SITES, SITES, mask=other, rngs=nnx.Rngs(0)), tmp_path / "layer"
        )


def test_a_len_takes_a_mask_for_each_layer():
    ring = gq.groups.cyclic(6).natural()
    near = np.isin(np.subtract.outer(np.arange(6), np.arange(6)) % 6, (0, 1, 5))
    net = gq.pure.LEN(ring, [ring, ring], ring, mask=[near, None, np.eye(6)])
    params = random_params(net, np.random.default_rng(0))
    supports = [np.asarray(matrix) != 0 for matrix, _ in net.to_dense(params)]
    np.testing.assert_array_equal(supports, [near, np.ones((6, 6)), np.eye(6)])
    assert hash(gq.linen.LEN(ring, [ring], ring, mask=[near, None])) is not None
    with pytest.raises(gq.InputError, match="for each of its 2 layers"):
        gq.pure.LEN(ring, [ring], ring, mask=near)
