import jax
import numpy as np
import optax
import pytest
from flax import linen, nnx
from jax.nn import initializers
from jax.sharding import AxisType, PartitionSpec

import gequiv as gq
from tests import oracles

G = gq.groups.dihedral(4)
REP, WIDE = G.natural() + G.sign([1, -1]), 32 * G.regular() + 64 * G.natural()
SQUARE = gq.groups.grid("square")
KEY = jax.random.key(0)
LAYERS = {
    "LENLinear": ((REP, REP + G.regular()), (5,)),
    "LEN": ((REP, [2 * G.regular()], G.natural()), (5,)),
    "GroupAveragedMLP": ((REP, 4), (5,)),
    "Conv": ((SQUARE, SQUARE, SQUARE.group.regular(), 3), (3, 3, 2)),
    "ConvTranspose": ((SQUARE, SQUARE, SQUARE.group.regular(), 2, 2), (3, 3, 2)),
    "SetLinear": ((2, 4), (3, 2)),
    "MultiHeadAttention": ((2 * G.regular(), 2), (3, 16)),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", LAYERS)
def test_every_front_draws_with_the_given_initialisers(name):
    arguments, shape = LAYERS[name]
    given = {"kernel_init": initializers.constant(2), "bias_init": initializers.constant(3)}
    for params in (
        getattr(gq.pure, name)(*arguments, **given).init(KEY),
        getattr(gq.nn, name)(*arguments, **given, rngs=nnx.Rngs(0)).params,
        jax.jit(getattr(gq.linen, name)(*arguments, **given).init)(KEY, np.ones(shape)),
    ):
        for path, leaf in jax.tree.leaves_with_path(params):
            assert (leaf == (3 if path[-1].key in ("bias", "b") else 2)).all()


@pytest.mark.costly
@pytest.mark.parametrize("masked", [False, True])
def test_lecun_keeps_the_variance_of_every_kind_of_output(masked):
    mask = np.broadcast_to(np.arange(WIDE.dim)[:, None] < 128, (WIDE.dim,) * 2) if masked else None
    layer = gq.pure.LENLinear(WIDE, WIDE, mask=mask, kernel_init=initializers.lecun_normal())
    [(matrix, _)] = layer.to_dense(layer.init(KEY))
    for part in np.split(np.square(matrix).sum(axis=0), 2):
        assert part.mean() == pytest.approx(1, abs=0.08)


@pytest.mark.usefixtures("full_products")
def test_an_orthogonal_initialiser_gives_orthonormal_channels():
    layer = gq.pure.LENLinear(
        REP + G.regular(), 3 * G.regular(), kernel_init=initializers.orthogonal()
    )
    firsts = layer.to_dense(layer.init(KEY))[0][0][:, ::8]
    oracles.assert_close(firsts.T @ firsts, np.eye(3), 1e-5)


def test_a_net_takes_one_for_each_layer_and_leaves_the_others_draws_alone():
    arguments = REP, [G.regular()], REP
    plain = gq.nn.LEN(*arguments, rngs=nnx.Rngs(0))
    quiet = gq.nn.LEN(*arguments, kernel_init=[None, initializers.zeros], rngs=nnx.Rngs(0))
    assert (quiet.layers[0].kernel[...] == plain.layers[0].kernel[...]).all()
    assert not quiet(np.ones(5)).any()
    assert quiet.pure != plain.pure


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (0.01, "function of"),
        ([None], r"lists 1 initialiser\(s\), and there are 2"),
        (lambda key, shape, dtype: np.zeros(3), r"asked for shape \(5, 1\), and returned \(3,\)"),
        (initializers.normal, r"such as jax.nn.initializers.normal\(0.01\)"),
        (linen.with_partitioning(initializers.ones, ("model",)), "nnx.with_partitioning instead"),
    ],
)
def test_bad_initialisers_are_refused(given, message):
    with pytest.raises(gq.InputError, match=message):
        gq.nn.LEN(REP, [G.regular()], kernel_init=given, rngs=nnx.Rngs(0))


@pytest.mark.costly
@pytest.mark.parametrize("names", [("model",), (None, "model")])
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.usefixtures("two_devices")
def test_a_partitioned_kernel_is_sharded_and_trains_as_a_whole_one_does(kind, names):
    x = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)

    def stepped(init):
        net = gq.nn.LEN(REP, [2 * G.regular()], REP, kernel_init=init, rngs=nnx.Rngs(0))
        optimizer = nnx.Optimizer(net, gq.with_matrices(optax.sgd(0.1, 0.9), net), wrt=nnx.Param)
        nnx.jit(lambda net, optimizer: optimizer.update(net, nnx.grad(gq.risk)(net, x, x)))(
            net, optimizer
        )
        return net, net(x)

    with jax.set_mesh(jax.make_mesh((2,), ("model",), (kind,))):
        net, got = stepped(nnx.with_partitioning(initializers.lecun_normal(), names))
    assert net.layers[0].kernel[...].sharding.spec == PartitionSpec("model")
    oracles.assert_close(got, stepped(initializers.lecun_normal())[1], 1e-5)


def test_linen_reports_the_partitioning_of_the_stored_arrays():
    split = linen.with_partitioning(initializers.lecun_normal(), (None, "model"))
    for name, wanted in [
        ("LENLinear", {"kernel": ("model",)}),
        ("SetLinear", {"kernel": (None, None, "model")}),
        ("GroupAveragedMLP", {"w": ("model", None)}),
    ]:
        module, x = (
            getattr(gq.linen, name)(*LAYERS[name][0], kernel_init=split),
            np.ones(LAYERS[name][1]),
        )
        variables = module.init(KEY, x)
        specs = linen.get_partition_spec(variables)["params"]
        assert {key: tuple(specs[key]) for key in wanted} == wanted
        oracles.assert_close(
            module.apply(variables, x),
            module.pure.apply(module.pure.init(KEY) | linen.unbox(variables)["params"], x),
            1e-6,
        )


@pytest.mark.parametrize(
    "build",
    [
        lambda **given: gq.pure.SetLinear(2, 2, **given),
        lambda **given: gq.pure.LEN(REP, [G.regular()], **given),
    ],
    ids=["SetLinear", "LEN"],
)
def test_a_static_layer_keeps_its_own_initialisers(build):
    init = jax.jit(lambda layer: layer.init(jax.random.key(0)), static_argnums=0)
    for value in (1, 2):
        given = initializers.constant(value)
        for leaf in jax.tree.leaves(init(build(kernel_init=given, bias_init=given))):
            assert (leaf == value).all()
    assert build(bias_init=initializers.ones) != build()
    assert build(kernel_init=initializers.he_normal()) != build(
        kernel_init=initializers.he_uniform()
    )
    assert build(kernel_init=initializers.normal(0.1)) == build(
        kernel_init=initializers.normal(0.1)
    )
