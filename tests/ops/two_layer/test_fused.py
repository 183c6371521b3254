"""The form that "xla" takes on a GPU when a net has few features. Any device runs it."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import gequiv as gq
from gequiv.device.profile import GPU
from gequiv.ops.activations import ACTIVATIONS
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import map_rows
from gequiv.ops.two_layer import fused
from gequiv.ops.two_layer.neurons import Neurons
from tests import oracles
from tests.devices import lowered, pretend
from tests.ops.layers import random_params

PLANE = gq.groups.plane_rotations(8)


@pytest.fixture(autouse=True)
def _short_chunks(monkeypatch):
    monkeypatch.setattr(fused, "CHUNK", 16)  # so that both rows and neurons need padding


def operands(inputs, outputs, *leading, dtype=np.float64):
    rng = np.random.default_rng(0)
    shapes = (inputs + 1, 21), (outputs, 21), (50, inputs)
    inner, outer, x = (rng.normal(size=(*leading, *shape)).astype(dtype) for shape in shapes)
    return Neurons(inner, outer), x


def as_fused(sigma, net, x):
    return map_rows(fused.build(net, sigma, Numerics(x.dtype, "highest")), x)


def formula(sigma, net, x):
    return sigma(x @ net.inner[:-1] + net.inner[-1:]) @ net.outer.T


def derivatives(f, *arguments):
    def loss(*arguments):
        return jnp.abs(f(*arguments)).sum() ** 2

    gradient = jax.grad(loss, (0, 1))
    forces = jax.grad(lambda net, x: jnp.abs(gradient(net, x)[1]).sum())
    changes = (jax.jvp(g, arguments, arguments) for g in (f, gradient))
    return *changes, forces(*arguments)


def compare(transform, sigma, arguments, tolerance):
    got, wanted = (jax.jit(transform(partial(f, sigma)))(*arguments) for f in (as_fused, formula))
    oracles.assert_close(got, wanted, tolerance)


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("activation", "inputs", "outputs"),
    [("relu", 1, 1), ("silu", 2, 3), ("tanh", 3, 2), ("bump", 3, 1)],
)
def test_values_and_derivatives_of_each_mode(activation, inputs, outputs):
    compare(
        lambda f: partial(derivatives, f), ACTIVATIONS[activation], operands(inputs, outputs), 1e-12
    )


@pytest.mark.usefixtures("x64")
def test_complex_numbers():
    arguments = jax.tree.map(lambda part: part * (0.3 + 0.1j), operands(2, 2))
    compare(lambda f: partial(derivatives, f), jnp.tanh, arguments, 1e-12)


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
def test_under_vmap():
    compare(lambda f: jax.vmap(partial(derivatives, f)), jnp.tanh, operands(2, 2, 3), 1e-12)


@pytest.mark.costly
def test_half_precision_is_summed_in_single():
    net, x = operands(2, 1, dtype=jnp.bfloat16)
    x = np.tile(x[:1], (4096, 1))
    gradient = jax.jit(jax.grad(lambda net, x: as_fused(jnp.tanh, net, x).sum()))
    assert jax.eval_shape(partial(as_fused, jnp.tanh), net, x).dtype == jnp.bfloat16
    many, single = (np.float32(gradient(net, rows).outer) for rows in (x, x[:1]))
    np.testing.assert_array_equal(many, 4096 * single)


@pytest.mark.costly
@pytest.mark.parametrize("rows", [64, 1000])
def test_a_risk_in_tiles_over_two_devices(rows, monkeypatch):
    pretend(monkeypatch, max_fused_operations=GPU.max_fused_operations)
    monkeypatch.setattr(fused, "TILE_ENTRIES", 1)
    net = gq.pure.GroupAveragedMLP(PLANE, 5, PLANE, "silu", implementation="xla")
    rng = np.random.default_rng(0)
    params = random_params(net, rng)
    split = NamedSharding(Mesh(np.array(jax.devices()[:2]), ("rows",)), PartitionSpec("rows"))
    x, y = (jax.device_put(part, split) for part in rng.normal(size=(2, rows, 2)))
    got, wanted = (
        jax.jit(jax.value_and_grad(model.risk))(params, x, y)
        for model in (net, replace(net, implementation="reference"))
    )
    oracles.assert_close(got, wanted, 1e-5)


@pytest.mark.parametrize(
    ("platform", "copies", "is_fused"), [("cuda", 1, True), ("cuda", 8, False), ("tpu", 1, False)]
)
def test_only_a_gpu_with_few_features_takes_it(platform, copies, is_fused):
    net = gq.pure.GroupAveragedMLP(copies * PLANE, 5)
    x = jax.ShapeDtypeStruct((100, 2 * copies), jnp.float32)
    text = lowered(platform, net.apply, jax.eval_shape(net.init, jax.random.key(0)), x)
    assert ("LayoutConstraint" in text) == is_fused


@pytest.mark.usefixtures("full_products")
def test_it_can_be_exported_with_its_gradient():
    net, x = operands(2, 2, dtype=np.float32)
    exported = jax.export.export(jax.jit(lambda x: as_fused(jnp.tanh, net, x)))(x)
    loaded = jax.export.deserialize(exported.serialize(vjp_order=1)).call
    got, wanted = (
        jax.jit(jax.value_and_grad(lambda x, f=f: f(x).sum()))(x)
        for f in (loaded, partial(formula, jnp.tanh, net))
    )
    oracles.assert_close(got, wanted, 1e-5)
