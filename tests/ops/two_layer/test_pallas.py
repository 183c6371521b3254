from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.ops.activations import ACTIVATIONS
from gequiv.ops.two_layer import pallas
from gequiv.ops.two_layer.neurons import Neurons
from tests import oracles
from tests.devices import abstract_device, lowered

S4 = gq.groups.symmetric(4).natural()


def assert_matches_the_formula(activation, inputs, outputs, rows, neurons):
    """Alone, and in a pack. On a GPU the kernel is compiled, and elsewhere interpreted."""
    rng, sigma = np.random.default_rng(0), ACTIVATIONS[activation]
    shapes = (rows, inputs), (inputs + 1, neurons), (outputs, neurons), (rows, outputs)
    # Multiples of 1/8, offset by 1/128: no rounding can move a neuron across a kink.
    x, inner, outer, weights = (np.float32(rng.integers(-8, 9, (2, *s)) / 8) for s in shapes)
    inner[:, -1] += 1 / 128
    pack = Neurons(inner, outer), x, weights
    net, *_ = lone = jax.tree.map(lambda leaf: leaf[0], pack)

    def formula(net, x):
        return sigma(x @ net.inner[:-1] + net.inner[-1:]) @ net.outer.T

    def results(forward):
        def both_ways(net, x, weights):
            out, pull_back = jax.vjp(forward, net, x)
            return out, pull_back(weights)

        return jax.jit(lambda lone, pack: (both_ways(*lone), jax.vmap(both_ways)(*pack)))(
            lone, pack
        )

    kernel = pallas.kernel(net, sigma, interpret=jax.default_backend() != "gpu")
    oracles.assert_close(results(kernel.forward), results(formula), 1e-5)


@pytest.mark.costly
@pytest.mark.usefixtures("full_products")
@pytest.mark.parametrize(
    ("case", "registers"),
    [
        # Several blocks and chunks on each axis, and none is full.
        (("relu", 2, 1, 1101, 530), pallas.REGISTERS),
        # With fewer registers, a thread holds as few entries as it would with many features.
        (("silu", 4, 2, 301, 130), 28),
        (("gelu", 2, 5, 70, 259), 8),
        (("tanh", 1, 1, 1, 1), pallas.REGISTERS),
    ],
)
def test_the_kernel_matches_the_formula(case, registers, monkeypatch):
    monkeypatch.setattr(pallas, "REGISTERS", registers)
    assert_matches_the_formula(*case)


@pytest.mark.costly
@pytest.mark.usefixtures("full_products", "x64")
def test_it_runs_where_integers_are_wide():
    assert_matches_the_formula("relu", 2, 1, 300, 40)


@pytest.mark.gpu
@pytest.mark.usefixtures("full_products")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_on_a_gpu_every_activation_matches_the_formula(activation):
    assert_matches_the_formula(activation, 2, 1, 1101, 530)


def test_too_many_features_are_refused_before_the_compiler_sees_them():
    net = gq.pure.GroupAveragedMLP(64 * S4, 4, implementation="pallas")
    params = jax.eval_shape(net.init, jax.random.key(0))
    with pytest.raises(gq.InputError, match="at most 192 inputs and outputs together, not 257"):
        lowered("cuda", net.apply, params, jax.ShapeDtypeStruct((8, 256), jnp.float32))


@pytest.mark.costly
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_nets_three_kernels_lower_for_cuda(activation):
    net = gq.pure.GroupAveragedMLP(5 * S4, 64, 5 * S4, activation, implementation="pallas")
    x = jax.ShapeDtypeStruct((1000, 20), jnp.float32)
    params = jax.eval_shape(net.init, jax.random.key(0))
    assert lowered("cuda", jax.grad(net.risk, (0, 1)), params, x, x).count("xla.gpu.triton") == 3


@pytest.mark.costly
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_lowers_for_cuda(activation, monkeypatch):
    """The kernel of the weights' gradient takes both its value and its slope."""
    monkeypatch.setattr(pallas, "MAX_UNROLLED", 1)
    net = Neurons(np.ones((2, 32), np.float32), np.ones((1, 32), np.float32))
    forward = pallas.kernel(net, ACTIVATIONS[activation]).forward
    gradient = jax.grad(lambda net, x: forward(net, x).sum())
    assert "xla.gpu.triton" in lowered("cuda", gradient, net, np.ones((32, 1), np.float32))


def test_auto_takes_it_only_for_a_first_order_step_of_a_narrow_net_with_a_named_activation():
    def chosen(rep=S4, activation="relu", first_order=True):
        net = gq.pure.GroupAveragedMLP(rep, 256, None, activation)
        return net.implementation_for(65_536, first_order=first_order)

    with abstract_device("cuda"):
        assert chosen() == "pallas"
        assert chosen(first_order=False) == chosen(S4, jnp.sinc) == "xla"
        assert chosen(6 * S4) != "pallas"
    with abstract_device("tpu"):
        assert chosen() == "xla"


@pytest.mark.parametrize(
    ("capability", "implementation"),
    [("7.5", "xla"), ("gfx90a", "xla"), ("8.0", "pallas"), ("12.0", "pallas")],
)
def test_auto_takes_it_only_on_a_card_that_triton_serves(capability, implementation, monkeypatch):
    card = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("gequiv.device.platform.home_device", lambda: card)
    with abstract_device("cuda"):
        assert (
            gq.pure.GroupAveragedMLP(S4, 256).implementation_for(first_order=True) == implementation
        )


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_keep_second_derivatives(platform):
    net = gq.pure.GroupAveragedMLP(S4, 256, activation="silu")
    params = jax.eval_shape(net.init, jax.random.key(0))
    x, y = (jax.ShapeDtypeStruct((8192, n), jnp.float32) for n in (4, 1))

    def curvature(params, x, y):
        return jax.jvp(jax.grad(lambda p: net.risk(p, x, y)), (params,), (params,))

    text = lowered(platform, curvature, params, x, y)
    assert "stablehlo.while" not in text
    assert "HIGHEST" in text
