from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gequiv as gq
from gequiv.groups.rebuilding import rebuilding
from tests import oracles
from tests.ops.layers import expanded, random_params, rowwise_error

D4 = gq.groups.dihedral(4)
KEY = jax.random.key(0)


@pytest.fixture
def outputs_without_weights():
    """Random representations may leave some, and such nets must still be equivariant."""
    with rebuilding():
        yield


@pytest.mark.costly
@pytest.mark.usefixtures("outputs_without_weights", "optimised")  # XLA has got such nets wrong
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**31))
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_random_nets_are_equivariant_under_every_element(dtype, tolerance, seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep_in, rep_out = (oracles.random_rep(group, rng) + group.trivial() for _ in range(2))
    hidden = [oracles.random_rep(group, rng, permutation=True) for _ in range(rng.integers(1, 3))]
    x = rng.normal(size=(6, rep_in.dim)).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        for net in (
            gq.pure.LEN(rep_in, hidden, rep_out, "silu", param_dtype=dtype),
            gq.pure.GroupAveragedMLP(rep_in, 5, rep_out, "silu", param_dtype=dtype),
        ):
            params = random_params(net, rng)
            function = partial(net.apply, params)
            assert rowwise_error(function, rep_in, rep_out, x) < tolerance


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("seed", range(5))
def test_a_layer_spans_every_equivariant_map(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep_in, rep_out = (oracles.random_rep(group, rng) + group.trivial() for _ in range(2))
    ins, outs = oracles.elements(rep_in, rep_out)
    any_matrix = rng.normal(size=(rep_out.dim, rep_in.dim))
    matrix = (np.linalg.inv(outs) @ any_matrix @ ins).mean(axis=0).T
    bias = outs.mean(axis=0) @ rng.normal(size=rep_out.dim)
    layer = gq.pure.LENLinear(rep_in, rep_out, param_dtype=float)
    params = layer.from_dense(matrix, bias)
    assert params["kernel"].size == oracles.character_count(rep_in, rep_out)
    oracles.assert_close(jax.jit(layer.to_dense)(params), [(matrix, bias)], 1e-11)
    with pytest.raises(gq.InputError, match="not equivariant"):
        layer.from_dense(any_matrix.T)


@pytest.mark.costly
@pytest.mark.parametrize(
    "rep",
    [
        32 * gq.groups.cyclic(8).regular(),
        64 * D4.cosets(D4.subgroups()[2]),
        40 * D4.regular() + 40 * D4.natural() + D4.trivial(40),
        64 * gq.groups.plane_rotations(5),
    ],
    ids=["regular", "cosets", "mixed", "rotations"],
)
def test_initial_weights_keep_the_variance(rep):
    layer = gq.pure.LENLinear(rep, rep)
    x = np.random.default_rng(0).normal(size=(500, rep.dim))
    out = jax.jit(lambda: layer.apply(layer.init(KEY), x))()
    assert np.var(out) == pytest.approx(1, abs=0.1)


def test_s100_needs_no_elements():
    nodes = gq.groups.symmetric(100).natural()
    net = gq.pure.LEN(nodes, [4 * nodes + nodes.group.trivial(3)] * 2, nodes)
    params = random_params(net, np.random.default_rng(0))
    gq.assert_equivariant(partial(net.apply, params), nodes, nodes)
    with pytest.raises(gq.LimitError, match="LEN need only the generators"):
        gq.pure.GroupAveragedMLP(nodes, 4)


def test_path_norm_by_hand():
    net = gq.pure.GroupAveragedMLP(gq.groups.symmetric(2).natural(), 2, None)
    params = {"w": np.array([[1.0, -2], [0, 1]]), "b": np.array([-1.0, 0]), "a": np.c_[[2.0, -3]]}
    assert net.path_norm(params) == pytest.approx(((10**2 + 6**2) / 2) ** 0.5)
    assert net.path_norm(params, plus_one=False) == pytest.approx(((8**2 + 3**2) / 2) ** 0.5)


def test_a_len_has_the_path_norm_of_the_averaged_net_that_it_equals():
    rep, rng = D4.natural(), np.random.default_rng(0)
    averaged = gq.pure.GroupAveragedMLP(rep, 3, rep)
    params = random_params(averaged, rng)
    ins = oracles.elements(rep)[0]
    # Site g of orbit i holds the neuron that sees g^-1 x.
    w = np.einsum("gde,me->dmg", ins, params["w"]).reshape(4, -1)
    a = np.einsum("gde,me->mgd", ins, params["a"]).reshape(-1, 4) / 24
    net = gq.pure.LEN(rep, [3 * D4.regular()], rep)
    first, second = net.layers
    tied = {"layers": [first.from_dense(w, np.repeat(params["b"], 8)), second.from_dense(a)]}
    x = rng.normal(size=(7, 4))
    oracles.assert_close(net.apply(tied, x), averaged.apply(params, x), 1e-5)
    reach = np.abs(params["w"]).sum(axis=1) + np.abs(params["b"]) + 1
    wanted = np.mean((np.linalg.norm(params["a"], axis=1) * reach) ** 2) ** 0.5
    assert net.path_norm(tied) == pytest.approx(wanted, rel=1e-5)
    assert averaged.path_norm(params) == pytest.approx(wanted, rel=1e-5)


def test_path_norms_of_short_orbits_and_of_deep_nets():
    rep, rng = D4.natural(), np.random.default_rng(0)
    hidden = D4.natural() + D4.trivial() + D4.natural()
    net = gq.pure.LEN(rep, [hidden])
    params = random_params(net, rng)
    (w, b), (a, _) = jax.tree.map(np.abs, expanded(net, params))
    terms = [
        3 * size * a[i, 0] * (w[:, i].sum() + b[i] + 1) for i, size in ((0, 4), (4, 1), (5, 4))
    ]
    assert net.path_norm(params) == pytest.approx(np.mean(np.square(terms)) ** 0.5, rel=1e-5)

    deep = gq.pure.LEN(rep, [hidden, hidden], rep)
    params = random_params(deep, rng)
    (w1, b1), (w2, b2), (w3, _) = jax.tree.map(np.abs, expanded(deep, params))
    paths = np.einsum("ij,jk,kl->", w1, w2, w3) + (b1 @ w2 @ w3).sum() + (b2 @ w3).sum()
    assert deep.path_norm(params) == pytest.approx(paths, rel=1e-5)


def test_wrong_inputs_parameters_and_targets_are_named():
    net = gq.pure.GroupAveragedMLP(D4.natural(), 3)
    params = random_params(net, np.random.default_rng(0))
    with pytest.raises(gq.InputError, match=r"give shape \(\.\.\., 4\)"):
        net.apply(params, jnp.ones((4, 5)))
    with pytest.raises(gq.InputError, match="its own init"):
        gq.pure.GroupAveragedMLP(D4.natural(), 4).apply(params, jnp.ones(4))
    with pytest.raises(gq.InputError, match="one target for each output"):
        net.risk(params, jnp.ones((5, 4)), jnp.ones((5, 2)))
    with pytest.raises(gq.InputError, match="different groups"):
        gq.pure.LENLinear(D4.natural(), gq.groups.cyclic(4).natural())


@pytest.mark.parametrize("mapped", [False, True])
def test_rotations_stay_exact_where_products_default_to_tf32(mapped):
    plane = gq.groups.plane_rotations(3)
    net = gq.pure.LEN(plane, [128 * plane.group.regular()] * 2, plane)
    function = partial(net.apply, random_params(net, np.random.default_rng(0)))
    x = np.random.default_rng(1).normal(size=(1024, 2))
    gq.assert_equivariant(jax.jit(jax.vmap(function) if mapped else function), plane, plane, x)
