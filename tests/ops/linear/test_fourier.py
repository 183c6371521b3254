from dataclasses import replace

import jax
import numpy as np
import pytest

import gequiv as gq
from tests import oracles
from tests.ops.layers import expanded, random_params, value_and_gradients


def assert_implementations_agree(layer, rng):
    params, x = random_params(layer, rng), rng.normal(size=(2, 3, layer.rep_in.dim))
    dense, fourier = (replace(layer, implementation=name) for name in ("dense", "fourier"))
    wanted = value_and_gradients(dense, params, x)
    oracles.assert_close(value_and_gradients(fourier, params, x), wanted, 1e-11)


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "group",
    [
        gq.groups.cyclic(5),
        gq.groups.symmetric(4),
        gq.groups.tetrahedral(),  # real and complex irreducibles
        gq.Rep.from_matrices(oracles.QUATERNION).group,
    ],
    ids=["C5", "S4", "T", "Q8"],
)
def test_fourier_matches_dense_for_each_type_of_irreducible(group):
    layer = gq.pure.LENLinear(3 * group.regular(), 2 * group.regular(), param_dtype=float)
    assert_implementations_agree(layer, np.random.default_rng(0))


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("seed", range(3))
def test_fourier_matches_dense_in_a_deep_net_of_mixed_blocks(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep_in, hidden, rep_out = (oracles.random_rep(group, rng, p) for p in (False, True, False))
    rep_in, rep_out = rep_in + group.trivial(), rep_out + group.trivial()
    assert_implementations_agree(
        gq.pure.LEN(rep_in, [hidden], rep_out, "tanh", param_dtype=float), rng
    )


@pytest.mark.usefixtures("x64")
@pytest.mark.usefixtures("on_cpu")
def test_a_net_may_change_implementation_between_layers():
    group, rng = gq.groups.dihedral(4), np.random.default_rng(0)
    hidden = 96 * group.regular() + 3 * group.natural()
    net = gq.pure.LEN(group.natural(), [hidden] * 2, group.natural(), "tanh", param_dtype=float)
    assert set(net.implementation_for(5).split(", ")) == {"dense", "fourier"}
    params, x = jax.tree.map(lambda p: p / 10, random_params(net, rng)), rng.normal(size=(5, 4))
    wanted = oracles.dense_net(expanded(net, params), x, np.tanh)
    oracles.assert_close(jax.jit(net.apply)(params, x), wanted, 1e-12)


@pytest.mark.parametrize("implementation", ["dense", "fourier"])
def test_a_map_with_no_weights_is_zero(implementation):
    group = gq.groups.symmetric(3)
    layer = gq.pure.LENLinear(group.trivial(2), group.sign(), implementation=implementation)
    assert layer.init(jax.random.key(0)) == {}
    assert layer.apply({}, np.ones((4, 2))).tolist() == [[0.0]] * 4


def test_auto_follows_the_size_and_the_structure():
    group, nodes = gq.groups.dihedral(4), gq.groups.symmetric(100).natural()
    assert gq.pure.LENLinear(16 * group.regular(), group.regular()).implementation_for() == "dense"
    assert gq.pure.LENLinear(16 * nodes, 16 * nodes).implementation_for() == "pooling"
    sites = 8 * gq.groups.lattice((24, 24), point_group=True).natural()
    assert gq.pure.LENLinear(sites, sites).implementation_for() == "lattice"
    signed = 16 * gq.groups.signed_permutations(100).natural()
    assert gq.pure.LENLinear(signed, signed).implementation_for() == "dense"
    layer = gq.pure.LENLinear(nodes, nodes, implementation="fourier")
    with pytest.raises(gq.LimitError, match="elements listed"):
        layer.apply(random_params(layer, np.random.default_rng(0)), np.ones(100))
