import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.ops.activations import ACTIVATIONS
from gequiv.ops.numerics import Numerics
from gequiv.ops.two_layer import backends, pallas, pallas_check
from gequiv.ops.two_layer.neurons import Neurons
from tests import oracles
from tests.devices import abstract_device, lowered

pytestmark = pytest.mark.filterwarnings("ignore:The Pallas Triton backend is deprecated")

S4 = gq.groups.symmetric(4).natural()
FULL = Numerics("float32", "highest")


@pytest.mark.costly
@pytest.mark.parametrize(
    ("inputs", "outputs", "activation"), [(2, 1, "relu"), (20, 3, "silu"), (4, 17, "gelu")]
)
@pytest.mark.usefixtures("full_products")
def test_the_interpreted_kernel_matches_the_formula(inputs, outputs, activation):
    rng, sigma = np.random.default_rng(0), ACTIVATIONS[activation]
    shapes = (1100, inputs), (inputs + 1, 130), (outputs, 130), (1100, outputs)
    x, inner, outer, weights = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    net = Neurons(inner, outer)
    # One program then sums 18 tiles of rows, and the other 17.
    fused = pallas.kernel(net, sigma, FULL, interpret=True, programs=10).forward

    def results(forward):
        out, pull_back = jax.vjp(forward, net, x)
        return out, pull_back(weights)

    def formula(net, x):
        return sigma(x @ net.inner[:-1] + net.inner[-1:]) @ net.outer.T

    got, wanted = jax.jit(lambda: (results(fused), results(formula)))()
    oracles.assert_close(got, wanted, 1e-5)


@pytest.mark.costly
def test_the_self_check_passes_a_right_kernel_and_fails_a_wrong_one(monkeypatch):
    check = pallas_check.pallas_works.__wrapped__
    assert check(jax.nn.relu, 2, 1, FULL, interpret=True)
    monkeypatch.setattr(pallas, "with_ones", lambda x: jnp.pad(x, ((0, 0), (0, 1))))
    with pytest.warns(UserWarning, match="differs from the reference"):
        assert not check(jax.nn.relu, 2, 1, Numerics("float32", "default"), interpret=True)


@pytest.mark.costly
def test_the_self_check_fails_a_kernel_that_is_wrong_only_under_vmap(monkeypatch):
    mixing = jax.custom_batching.custom_vmap(lambda x: x)
    mixing.def_vmap(lambda size, batched, x: (x[::-1], True))
    mixed = jax.custom_jvp(mixing)
    mixed.defjvps(lambda tangent, *_: tangent)
    with_ones = pallas.with_ones
    monkeypatch.setattr(pallas, "with_ones", lambda x: with_ones(mixed(x)))
    with pytest.warns(UserWarning, match="differs from the reference"):
        assert not pallas_check.pallas_works.__wrapped__(jnp.tanh, 2, 1, FULL, interpret=True)


@pytest.mark.costly
def test_the_self_check_fails_a_kernel_that_stops_after_sixteen_tiles(monkeypatch):
    accumulate = pallas._accumulate

    def cut_short(outputs, start, stop, terms):
        accumulate(outputs, start, jnp.minimum(stop, start + 16), terms)

    monkeypatch.setattr(pallas, "_accumulate", cut_short)
    with pytest.warns(UserWarning, match="differs from the reference"):
        assert not pallas_check.pallas_works.__wrapped__(jnp.tanh, 2, 1, FULL, interpret=True)


def test_too_many_features_are_refused_before_the_compiler_sees_them():
    net = gq.pure.GroupAveragedMLP(64 * S4, 4, implementation="pallas")
    params = jax.eval_shape(net.init, jax.random.key(0))
    with pytest.raises(gq.InputError, match="at most 192 inputs and outputs together, not 257"):
        lowered("cuda", net.apply, params, jax.ShapeDtypeStruct((8, 256), jnp.float32))


@pytest.mark.costly
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_lowers_for_cuda(activation):
    rep = 5 * S4 if activation in ("relu", "gelu") else S4
    net = gq.pure.GroupAveragedMLP(rep, 64, rep, activation, implementation="pallas")
    x = jax.ShapeDtypeStruct((1000, rep.dim), jnp.float32)
    params = jax.eval_shape(net.init, jax.random.key(0))
    assert lowered("cuda", jax.grad(net.risk, (0, 1)), params, x, x).count("xla.gpu.triton") == 3


@pytest.mark.parametrize("verified", [True, False])
def test_auto_takes_it_only_for_a_first_order_step_on_a_verified_gpu(verified, monkeypatch):
    monkeypatch.setattr(backends, "pallas_works", lambda *_: verified)
    net = gq.pure.GroupAveragedMLP(S4, 256)
    with abstract_device("cuda"):
        assert net.implementation_for(65_536) == "xla"
        assert (net.implementation_for(65_536, first_order=True) == "pallas") == verified
    with abstract_device("tpu"):
        assert net.implementation_for(65_536, first_order=True) == "xla"


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_keep_second_derivatives(platform):
    net = gq.pure.GroupAveragedMLP(S4, 256, activation="silu")
    params = jax.eval_shape(net.init, jax.random.key(0))
    x, y = (jax.ShapeDtypeStruct((16_384, n), jnp.float32) for n in (4, 1))

    def curvature(params, x, y):
        return jax.jvp(jax.grad(lambda p: net.risk(p, x, y)), (params,), (params,))

    text = lowered(platform, curvature, params, x, y)
    assert "stablehlo.while" not in text
    assert "HIGHEST" in text


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("activation", "inputs", "outputs", "precision"),
    [
        *((activation, 2, 1, "highest") for activation in ACTIVATIONS),
        ("relu", 20, 1, "highest"),
        ("gelu", 12, 12, "highest"),
        ("silu", 12, 12, "default"),
    ],
)
def test_on_a_gpu_the_kernel_matches_the_reference(activation, inputs, outputs, precision):
    assert pallas_check.pallas_works(
        ACTIVATIONS[activation], inputs, outputs, Numerics("float32", precision)
    )
