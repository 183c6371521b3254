import re
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.device.profile import GPU
from gequiv.losses.named import mse
from gequiv.ops.activations import resolve
from gequiv.ops.tiles import sum_rows
from tests import oracles
from tests.devices import abstract_device, lowered
from tests.ops.layers import random_params
from tests.ops.test_activations import FORMULAS

S4 = gq.groups.symmetric(4)
SKEW = oracles.skewed(gq.groups.plane_rotations(3, reflections=True), np.random.default_rng(0))
B3 = gq.groups.signed_permutations(3)
TORUS = gq.groups.lattice((4, 4), point_group=True)
RING = gq.groups.dihedral(5)
C6 = gq.groups.cyclic(6)
MIRRORED = 65 * gq.Rep.from_permutations([[1, 0, 2, 3]], signs=[[-1, -1, 1, -1]])

CASES = {
    "plane": (gq.groups.plane_rotations(8), None),
    "vector": (S4.natural(), S4.natural() + S4.sign()),
    "skew": (SKEW + SKEW, SKEW),
    "gathered": (13 * B3.natural(), 13 * B3.natural()),
    "wide": (7 * S4.natural(), None),
    "lattice": (TORUS.natural(), None),
    "odd shift": (2 * RING.natural(), RING.natural()),
    "signed output": (S4.natural() + S4.sign(), S4.sign()),
    "unfaithful": (S4.sign() + S4.trivial(), S4.natural()),
    "unfaithful shift": (gq.Rep.from_permutations([[1, 2, 0]], group=C6), C6.natural()),
    "long signed": (MIRRORED, MIRRORED),
    "odd order": (gq.groups.plane_rotations(3), None),
}


def problem(case, activation, implementation, rows=1100, width=23):
    rep_in, rep_out = CASES[case]
    net = gq.pure.GroupAveragedMLP(
        rep_in, width, rep_out, activation, implementation=implementation, param_dtype=float
    )
    rng = np.random.default_rng(1)
    params = random_params(net, rng)
    return (
        net,
        params,
        rng.normal(size=(rows, rep_in.dim)),
        rng.normal(size=(rows, net.rep_out.dim)),
    )


def everything(net, params, x, y):
    risk = partial(net.risk, penalty=1e-3)
    return net.apply(params, x), jax.value_and_grad(risk)(params, x, y)


RUNS = [(case, "tiled") for case in list(CASES)[:5]]
RUNS += [("plane", "xla"), ("vector", "xla"), ("lattice", "spectral"), ("odd shift", "spectral")]
RUNS += [("unfaithful shift", "spectral")]
RUNS += [
    (case, "parity") for case in ("plane", "skew", "signed output", "unfaithful", "long signed")
]


@pytest.mark.costly
@pytest.mark.usefixtures("x64", "small_tiles")
@pytest.mark.parametrize(("case", "implementation"), RUNS)
def test_implementations_match_the_formula_and_the_reference(case, implementation):
    net, params, x, y = problem(case, "relu", implementation, width=70 if case == "plane" else 23)
    out, gradient = jax.jit(everything, static_argnums=0)(net, params, x, y)
    ends = (net.rep_in, net.rep_out)
    wanted = oracles.averaged_net(*(params[k] for k in "wba"), x, *ends, FORMULAS["relu"])
    oracles.assert_close(out, wanted, 1e-12)
    reference = replace(net, implementation="reference")
    oracles.assert_close(
        (out, gradient), jax.jit(everything, static_argnums=0)(reference, params, x, y), 1e-11
    )


@pytest.mark.costly
@pytest.mark.usefixtures("x64", "small_tiles")
@pytest.mark.parametrize("activation", ["relu", "gelu", "hat"])
def test_a_tiled_risk_and_its_slope_follow_the_formula(activation):
    net, params, x, y = problem("vector", activation, "tiled", rows=300)

    def risk(params):
        out = oracles.averaged_net(
            *map(params.get, "wba"), x, *CASES["vector"], FORMULAS[activation]
        )
        return np.square(out - y).mean()

    step = oracles.random_like(params, np.random.default_rng(2))
    value, slope = jax.jit(lambda p: jax.jvp(lambda p: net.risk(p, x, y), (p,), (step,)))(params)
    ahead, behind = (jax.tree.map(lambda p, s, h=h: p + h * s, params, step) for h in (1e-8, -1e-8))
    assert value == pytest.approx(risk(params), rel=1e-12)
    assert slope == pytest.approx((risk(ahead) - risk(behind)) / 2e-8, rel=1e-4, abs=1e-7)


@pytest.mark.costly
@pytest.mark.usefixtures("x64", "small_tiles")
@pytest.mark.parametrize(
    ("case", "activation", "implementation"),
    [
        ("plane", "relu", "tiled"),
        ("plane", "silu", "tiled"),
        ("signed output", "relu", "parity"),
        ("vector", "silu", "parity"),
        ("lattice", "relu", "spectral"),
    ],
)
def test_second_derivatives_and_gradients_of_the_data(case, activation, implementation):
    net, params, x, y = problem(
        case, activation, implementation, rows=600, width=70 if case == "plane" else 3
    )
    step = oracles.random_like(params, np.random.default_rng(2))

    @partial(jax.jit, static_argnums=0)
    def derivatives(net, params):
        def forces_loss(params):
            return jnp.square(jax.grad(lambda x: net.apply(params, x).sum())(x)).mean()

        curvature = jax.jvp(jax.grad(lambda p: net.risk(p, x, y)), (params,), (step,))[1]
        return curvature, jax.grad(net.risk, (0, 1, 2))(params, x, y), jax.grad(forces_loss)(params)

    reference = replace(net, implementation="reference")
    oracles.assert_close(derivatives(net, params), derivatives(reference, params), 1e-11)


def test_rows_past_the_count_do_not_matter():
    net, params, x, y = problem("vector", "silu", "tiled")

    @jax.jit
    @jax.value_and_grad
    def mean(params, count):
        tiled, inputs = net.tiled_for(params, x)
        return sum_rows(tiled, mse, inputs, jnp.asarray(y), count) / count

    for count in (5, 700):
        wanted = jax.jit(jax.value_and_grad(net.risk))(params, x[:count], y[:count])
        oracles.assert_close(mean(params, count), wanted, 1e-5)


@pytest.mark.parametrize("through", ["risk", "apply"])
def test_the_hidden_matrix_is_never_held(through):
    group = gq.groups.symmetric(5)
    net = gq.pure.GroupAveragedMLP(group.natural().tensor(group.trivial(4)), 256)
    x, y = (jax.ShapeDtypeStruct((65_536, n), jnp.float32) for n in (20, 1))
    loss = net.risk if through == "risk" else lambda p, x, y: mse(net.apply(p, x), y).mean()
    params = jax.eval_shape(net.init, jax.random.key(0))
    program = jax.jit(jax.value_and_grad(loss)).lower(params, x, y).compile()
    most = 3 * GPU.shallow_tile_bytes if jax.default_backend() == "gpu" else 300e6
    assert program.memory_analysis().temp_size_in_bytes < most  # the matrix would take 8 GB


@pytest.mark.usefixtures("on_cpu")
def test_auto_transforms_where_the_manual_says():
    torus = gq.pure.GroupAveragedMLP(gq.groups.lattice((16, 16)).natural(), 16)
    assert torus.implementation_for() == "spectral"
    assert gq.pure.GroupAveragedMLP(S4.natural(), 16).implementation_for() == "tiled"
    assert gq.pure.LEN(S4.natural(), [16 * S4.regular()]).implementation_for() == "tiled"
    with abstract_device("cuda"):
        assert torus.implementation_for(65_536) == "parity"
        assert replace(torus, precision="default").implementation_for(65_536) == "xla"
    with abstract_device("tpu"):
        assert torus.implementation_for(65_536) == "xla"


def test_parity_adds_into_no_place_twice_on_a_gpu():
    net, params, x, y = problem("long signed", "silu", "parity", rows=16)
    text = lowered("cuda", jax.grad(net.risk, (0, 1)), params, x, y)
    assert set(re.findall(r"unique_indices = (\w+)", text)) == {"true"}


@pytest.mark.parametrize(
    ("case", "name", "cause"),
    [
        ("plane", "pallas", "needs a GPU"),
        ("plane", "spectral", "cycles"),
        ("odd order", "parity", "order 3 has none"),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_named_implementation_that_cannot_run_raises(case, name, cause):
    net, params, x, _ = problem(case, "relu", name)
    with pytest.raises(gq.InputError, match=cause):
        net.apply(params, x)


def test_an_unknown_implementation_is_refused():
    with pytest.raises(gq.InputError, match="Did you mean 'tiled'"):
        gq.pure.GroupAveragedMLP(S4.natural(), 4, implementation="tile")


def test_a_users_activation():
    net, params, x, _ = problem("plane", jnp.sin, "auto", rows=9)
    wanted = oracles.averaged_net(*map(params.get, "wba"), x, net.rep_in, net.rep_out, np.sin)
    assert resolve(net.activation) is jnp.sin
    oracles.assert_close(jax.jit(net.apply)(params, x), wanted, 1e-5)


def test_the_inputs_have_a_gradient_under_integer_targets():
    net, params, x, y = problem("plane", "relu", "tiled")
    slope = jax.jit(jax.grad(net.risk, 1))
    oracles.assert_close(slope(params, x, y.astype(int)), slope(params, x, np.trunc(y)), 1e-6)


@pytest.mark.usefixtures("on_cpu")
def test_auto_keeps_half_precision_off_the_parity_implementation():
    net = gq.pure.GroupAveragedMLP(gq.groups.board(8).natural(), 256)
    half = gq.pure.GroupAveragedMLP(net.rep_in, 256, dtype="bfloat16")
    assert net.implementation_for() == "parity"
    assert half.implementation_for() != "parity"
