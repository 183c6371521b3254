import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.ops import distances
from gequiv.ops.averaging import symmetrize
from gequiv.ops.indexing import gathers
from gequiv.pure.deep_averaged import DeepAveraged
from tests import oracles
from tests.devices import lowered, pretend


@pytest.mark.costly
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["shared", "permuted"])
def test_an_accelerators_form_is_the_same_linear_map(kind, seed, monkeypatch):
    pretend(monkeypatch, has_cheap_scatters=False)
    rng = np.random.default_rng(seed)
    rows = rng.integers(-9, 9, (12, 2, 3)).astype(np.float32)
    if kind == "shared":  # some rows are never used, and others often
        index = rng.geometric(0.3, (7, 5)).clip(max=11)
    else:
        index = np.column_stack([rng.permutation(12) for _ in range(5)])
    cotangent = rng.integers(-9, 9, (*index.shape, 2, 3)).astype(np.float32)

    @jax.jit
    def both_ways(rows, cotangent):
        out, pull_back = jax.vjp(lambda rows: getattr(gathers, kind)(rows, index), rows)
        return out, *pull_back(cotangent)

    out, gradient = both_ways(rows, cotangent)
    wanted = np.zeros_like(rows)
    np.add.at(wanted, index, cotangent)
    np.testing.assert_array_equal(out, rows[index])
    np.testing.assert_array_equal(gradient, wanted)


RING = gq.groups.cyclic(48).natural()
POINTS = gq.groups.symmetric(48).natural()
PLAIN = gq.groups.cyclic(1).trivial(48)


@pytest.mark.parametrize(
    "net",
    [
        gq.pure.GroupAveragedMLP(RING, 3, RING),
        gq.pure.GroupAveragedMLP(RING, 3, RING, implementation="spectral"),
        gq.pure.LEN(RING, [2 * RING], RING),
        DeepAveraged(gq.pure.LEN(PLAIN, [PLAIN, PLAIN], PLAIN), RING, RING),
        gq.pure.LEN(RING, [2 * RING, RING], RING, implementation="fourier"),
        gq.pure.LEN(RING, [2 * RING, RING], RING, implementation="lattice"),
        gq.pure.LEN(POINTS, [2 * POINTS.tensor(POINTS)], POINTS, implementation="pooling"),
    ],
    ids=["averaged", "spectral", "LEN", "deep averaged", "fourier", "lattice", "pooling"],
)
def test_no_gradient_adds_into_one_place_twice_on_a_gpu(net):
    params = jax.eval_shape(net.init, jax.random.key(0))
    x = jax.ShapeDtypeStruct((16, RING.dim), jnp.float32)
    gradient = jax.grad(lambda *arguments: net.risk(*arguments, penalty=0.1), (0, 1))
    text = lowered("cuda", gradient, params, x, x)
    scatters = text.count('"stablehlo.scatter"')
    assert re.findall(r"unique_indices = (\w+)", text) == ["true"] * scatters


def test_an_accelerators_group_average_is_the_cpus(monkeypatch):
    x = np.random.default_rng(0).normal(size=(3, RING.dim)).astype(np.float32)

    def results(x):
        def average(x):
            return symmetrize.group_average(lambda x: jnp.sin(x.cumsum(axis=1)), x, RING, RING, 20)

        out, pull_back = jax.vjp(average, x)
        return out, pull_back(out)

    wanted = jax.jit(partial(results))(x)  # a new function is traced anew
    pretend(monkeypatch, has_cheap_scatters=False)
    oracles.assert_close(jax.jit(partial(results))(x), wanted, 1e-5)


def test_an_accelerators_forces_are_those_of_the_dense_tangents(monkeypatch):
    pretend(monkeypatch, has_cheap_scatters=False)
    rng = np.random.default_rng(0)
    positions, rates, slopes = (rng.normal(size=s) for s in ((3, 5, 3), (3, 10), (3, 2, 10)))
    tangents = distances.PairTangents(positions, rates)
    oracles.assert_close(jax.jit(tangents.along)(slopes), slopes @ tangents.dense().mT, 1e-5)
