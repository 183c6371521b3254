"""Layers between complex representations, and with complex weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from tests import oracles

A4 = gq.Rep.from_permutations([[1, 2, 0, 3], [1, 0, 3, 2]]).group
PHASE, SITES = A4.character([np.exp(2j * np.pi / 3), 1]), A4.natural()
MIXED = SITES + 2 * PHASE + PHASE.tensor(oracles.skewed(SITES, np.random.default_rng(0)))
KEY = jax.random.key(0)


def weights(layer):
    return oracles.random_like(jax.eval_shape(layer.init, KEY), np.random.default_rng(0))


def rows(*shape):
    return oracles.random_like(np.zeros(shape, np.complex64), np.random.default_rng(1))


def by_modulus(z):
    return z * jnp.tanh(jnp.abs(z)).astype(z.dtype)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("layer", "rep_in", "rep_out"),
    [
        (gq.pure.LENLinear(MIXED, MIXED.dual() + A4.regular()), MIXED, MIXED.dual() + A4.regular()),
        (gq.pure.LEN(SITES, [2 * A4.regular()], PHASE, "tanh"), SITES, PHASE),
        (gq.pure.LEN(MIXED, [3 * PHASE + SITES] * 2, PHASE, by_modulus), MIXED, PHASE),
        (gq.pure.GroupAveragedMLP(MIXED, 3, PHASE + SITES, "silu"), MIXED, PHASE + SITES),
        (gq.pure.LayerNorm(MIXED), MIXED, MIXED),
        (gq.pure.BatchNorm(MIXED), MIXED, MIXED),
        (gq.pure.MultiHeadAttention(MIXED, 2, head="rounded"), MIXED, MIXED),
        (gq.pure.Transformer(MIXED, 2, 1, activation="tanh"), MIXED, MIXED),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_layer_is_equivariant_under_every_element(layer, rep_in, rep_out):
    params = weights(layer)
    assert {leaf.dtype for leaf in jax.tree.leaves(params)} == {np.dtype(np.complex64)}
    apply, x = lambda x: layer.apply(params, x), rows(6, rep_in.dim)
    assert np.abs(apply(x)).max() > 1e-3
    assert oracles.worst_error(apply, rep_in, rep_out, x) < 1e-5
    assert gq.equivariance_error(apply, rep_in, rep_out, x) < 1e-5
    assert gq.equivariance_error(apply, rep_in, rep_out.tensor(PHASE), x) > 0.1


def test_a_convolution_takes_a_character():
    turns = gq.Rep.from_matrices([[[0, -1], [1, 0]]])
    phase = turns.group.character([1j])
    conv = gq.pure.Conv(turns, turns.group.trivial(), phase, 3)
    params, x = weights(conv), rows(5, 5, 1).real
    turned = conv.apply(params, np.rot90(x))
    oracles.assert_close(turned, 1j * np.rot90(np.asarray(conv.apply(params, x))), 1e-5)


def test_the_dense_form_comes_back_as_the_same_parameters():
    layer = gq.pure.LENLinear(MIXED, MIXED)
    params = weights(layer)
    oracles.assert_close(layer.from_dense(*layer.to_dense(params)[0]), params, 1e-5)


def test_what_cannot_follow_a_phase_is_refused():
    with pytest.raises(gq.InputError, match="changes phases"):
        gq.pure.LEN(SITES, [PHASE], activation="tanh")
    for layer in (
        gq.pure.LENLinear(SITES, PHASE + SITES, implementation="fourier"),
        gq.pure.GroupAveragedMLP(SITES, 2, PHASE, "tanh", implementation="parity"),
    ):
        with pytest.raises(gq.InputError, match="needs real representations"):
            layer.apply(weights(layer), rows(4))
