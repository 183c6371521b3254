"""The check on NNX modules: perturbed weights, copies, and the layer that a failure names."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq

pytestmark = pytest.mark.usefixtures("full_products")

SQUARE = gq.groups.grid("square")
G = SQUARE.group
ONE, HIDDEN = G.trivial(), 2 * G.regular()
PLANE = gq.Field(SQUARE, ONE)
PERTURBED = "only under perturbed weights"


def images(*grid):
    return np.random.default_rng(0).normal(size=(2, *grid, 1)).astype(np.float32)


def conv(rep_in, rep_out, **options):
    return gq.nn.Conv(SQUARE, rep_in, rep_out, 3, rngs=nnx.Rngs(rep_in.dim), **options)


def linear(rep_in, rep_out, seed=0, **options):
    return gq.nn.LENLinear(rep_in, rep_out, rngs=nnx.Rngs(seed), **options)


def failure(model, *arguments):
    with pytest.raises(AssertionError) as caught:
        gq.assert_equivariant(model, *arguments)
    return str(caught.value)


class Sandwich(nnx.Module):
    def __init__(self, middle, before=HIDDEN, after=None):
        self.first, self.middle, self.last = conv(ONE, before), middle, conv(after or before, ONE)

    def __call__(self, x):
        return self.last(self.middle(self.first(x)))


def pool(window, padding="VALID"):
    return partial(nnx.max_pool, window_shape=(window, window), strides=(2, 2), padding=padding)


def resize(side, method="nearest"):
    return lambda x: jax.image.resize(x, (len(x), side, side, x.shape[-1]), method)


def rolled(x):
    return jnp.roll(x, 1, axis=-1)


def flax_layer(kind, **options):
    return kind(HIDDEN.dim, rngs=nnx.Rngs(0), **options)


# The side of the grid, the broken model, its correct twin, and what the message advises.
SLIPS = {
    "a 3x3 pool of stride 2": (
        8,
        lambda: Sandwich(pool(3, "SAME")),
        lambda: Sandwich(pool(2)),
        "from (8, 8) to (4, 4)",
    ),
    "a 2x2 pool on an odd side": (
        7,
        lambda: Sandwich(pool(2)),
        lambda: Sandwich(pool(3, "SAME")),
        "from (7, 7) to (3, 3)",
    ),
    "a nearest resize": (
        4,
        lambda: Sandwich(resize(7)),
        lambda: Sandwich(resize(7, "bilinear")),
        "from (4, 4) to (7, 7)",
    ),
    "another order of features": (
        4,
        lambda: Sandwich(rolled, HIDDEN + ONE),
        lambda: Sandwich(rolled, HIDDEN + ONE, ONE + HIDDEN),
        "Concatenate them in the order",
    ),
    "a GLU": (
        4,
        lambda: Sandwich(jax.nn.glu, 3 * G.regular(), G.regular() + G.cosets(G.subgroup([[1]]))),
        lambda: Sandwich(jax.nn.glu, HIDDEN, G.regular()),
        "a split that cuts an orbit",
    ),
    "ReLU on vectors": (
        4,
        lambda: Sandwich(jax.nn.relu, SQUARE),
        lambda: Sandwich(jax.nn.relu),
        "an activation",
    ),
    "a shift": (
        4,
        lambda: Sandwich(partial(jnp.roll, shift=1, axis=1)),
        lambda: Sandwich(partial(jnp.roll, shift=(2, 2), axis=(1, 2))),
        "in the wrong cells",
    ),
    "GroupNorm": (
        4,
        lambda: Sandwich(flax_layer(nnx.GroupNorm, num_groups=4)),
        lambda: Sandwich(flax_layer(nnx.GroupNorm, num_groups=2, use_scale=False, use_bias=False)),
        "Replace middle (nnx.GroupNorm) by gq.nn.LayerNorm",
    ),
    "hidden: LayerNorm": (
        4,
        lambda: Sandwich(flax_layer(nnx.LayerNorm)),
        lambda: Sandwich(gq.nn.LayerNorm(HIDDEN)),
        "Replace middle (nnx.LayerNorm) by gq.nn.LayerNorm",
    ),
    "hidden: BatchNorm": (
        4,
        lambda: Sandwich(flax_layer(nnx.BatchNorm)),
        lambda: Sandwich(gq.nn.BatchNorm(HIDDEN)),
        "Replace middle (nnx.BatchNorm) by gq.nn.BatchNorm",
    ),
    "hidden: running statistics": (
        4,
        lambda: Sandwich(flax_layer(nnx.BatchNorm, use_scale=False, use_bias=False)),
        lambda: Sandwich(gq.nn.Normalizer(HIDDEN + SQUARE), HIDDEN + SQUARE),
        "After it, middle (nnx.BatchNorm) ran",
    ),
}


@pytest.mark.costly
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_between_two_layers_is_found(slip):
    side, broken, correct, advice = SLIPS[slip]
    message = failure(broken(), PLANE, PLANE, images(side, side))
    assert "The input of last (gq.nn.Conv) does not move as declared" in message
    assert "The last layer that was right is first (gq.nn.Conv)" in message
    assert advice in message
    assert (PERTURBED in message) == slip.startswith("hidden")
    gq.assert_equivariant(correct(), PLANE, PLANE, images(side, side))


class UNet(nnx.Module):
    def __init__(self):
        self.down = nnx.List([conv(ONE, HIDDEN), conv(HIDDEN, HIDDEN), conv(HIDDEN, HIDDEN)])
        self.up = nnx.List([conv(2 * HIDDEN, HIDDEN), conv(2 * HIDDEN, ONE)])

    def __call__(self, x):
        skips = []
        for layer in self.down[:-1]:
            skips.append(jax.nn.relu(layer(x)))
            x = pool(2)(skips[-1])
        x = self.down[-1](x)
        for layer, skip in zip(self.up, skips[::-1], strict=True):
            x = layer(jnp.concatenate([resize(skip.shape[1], "bilinear")(x), skip], axis=-1))
        return x


@pytest.mark.costly
def test_a_u_net_is_exact_on_one_size_and_broken_on_another():
    gq.assert_equivariant(net := UNet(), PLANE, PLANE, images(28, 28))
    message = failure(net, PLANE, PLANE, images(30, 30))
    assert "The input of down.2 (gq.nn.Conv)" in message
    assert "right is down.1 (gq.nn.Conv)" in message
    assert "from (15, 15) to (7, 7)" in message


class VisionTransformer(nnx.Module):
    def __init__(self, slip=None):
        self.patches = conv(ONE, HIDDEN)
        self.position = nnx.Param(
            jnp.zeros((1, 16, HIDDEN.dim) if slip == "position" else (1,) * 3)
        )
        self.token = nnx.Param(jnp.zeros((1, 1, HIDDEN.dim if slip == "token" else 1)))
        self.norm = gq.nn.LayerNorm(HIDDEN)
        self.attention = gq.nn.MultiHeadAttention(HIDDEN, 2, rngs=nnx.Rngs(0))
        self.head = linear(HIDDEN, G.trivial(3), kernel_init=nnx.initializers.zeros)

    def __call__(self, x):
        x = self.patches(x).reshape(len(x), -1, HIDDEN.dim) + self.position[...]
        x = jnp.concatenate([jnp.broadcast_to(self.token[...], x[:, :1].shape), x], axis=1)
        return self.head((x + self.attention(self.norm(x)))[:, 0])


@pytest.mark.costly
@pytest.mark.parametrize("slip", ["position", "token"])
def test_an_embedding_that_starts_at_zero_is_found_behind_a_head_of_zeros(slip):
    model, x = VisionTransformer(slip), images(4, 4)
    message = failure(model, PLANE, None, x)
    assert PERTURBED in message
    assert "The input of norm (gq.nn.LayerNorm)" in message
    assert "right is patches (gq.nn.Conv)" in message
    assert "a position embedding or a class token" in message
    assert gq.equivariance_error(model, PLANE, x=x) == 0
    gq.assert_equivariant(lambda x: model(x), PLANE, x=x)
    gq.assert_equivariant(VisionTransformer(), PLANE, x=x)


class Deep(nnx.Module):
    def __init__(self, activation, first, is_residual):
        options = {"kernel_init": nnx.initializers.zeros} if is_residual else {}
        self.first, self.activation, self.is_residual = first, activation, is_residual
        self.layers = nnx.List([linear(HIDDEN, HIDDEN, seed, **options) for seed in range(16)])

    def __call__(self, x):
        x = self.first(x)
        for layer in self.layers:
            x = layer(self.activation(x)) + (x if self.is_residual else 0)
        return x


@pytest.mark.costly
@pytest.mark.parametrize("is_residual", [False, True])
@pytest.mark.parametrize("activation", [jax.nn.relu, jnp.tanh])
def test_depth_neither_hides_a_slip_nor_raises_an_alarm(activation, is_residual):
    gq.assert_equivariant(Deep(activation, gq.nn.LayerNorm(HIDDEN), is_residual), HIDDEN, HIDDEN)
    message = failure(Deep(activation, flax_layer(nnx.LayerNorm), is_residual), HIDDEN, HIDDEN)
    assert "The input of layers.0 (gq.nn.LENLinear)" in message
    assert "first (nnx.LayerNorm) ran before it" in message


def test_a_bias_of_zero_hides_no_sign():
    model = nnx.Sequential(linear(HIDDEN, odd := G.sign([1, -1])), linear(ONE, ONE))
    message = failure(model, HIDDEN, odd)
    assert PERTURBED in message
    assert "The input of layers.1" in message


def test_rounding_that_only_perturbed_weights_cause_is_no_alarm():
    def chaotic():
        first = linear(HIDDEN, HIDDEN, kernel_init=nnx.initializers.zeros)
        return nnx.Sequential(first, lambda x: jnp.sin(1e4 * x), linear(HIDDEN, HIDDEN))

    gq.assert_equivariant(chaotic(), HIDDEN, HIDDEN)


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [None, jnp.bfloat16])
@jax.numpy_dtype_promotion("standard")  # Flax relies on it for mixed dtypes
def test_rounding_is_no_alarm_and_hides_nothing(dtype):
    """The mean of many cells is almost invariant, so the vector that remains has few digits."""

    def model(norm):
        first, head = conv(ONE, HIDDEN, dtype=dtype), linear(HIDDEN, SQUARE, dtype=dtype)
        return nnx.Sequential(first, norm, jax.nn.relu, partial(jnp.mean, axis=(1, 2)), head)

    correct, x = model(gq.nn.LayerNorm(HIDDEN)), images(160, 160)
    assert dtype or gq.equivariance_error(correct, PLANE, SQUARE, x) > 1e-6
    gq.assert_equivariant(correct, PLANE, SQUARE, x, tolerance=1e-9)
    assert "layers.1 (nnx.LayerNorm) ran" in failure(
        model(flax_layer(nnx.LayerNorm)), PLANE, SQUARE, x
    )


def test_a_model_that_insists_on_float32_is_judged_in_it():
    def narrow(x):
        return jax.lax.add(x, np.ones(x.shape, np.float32))

    model = nnx.Sequential(linear(SQUARE, SQUARE), narrow, linear(SQUARE, SQUARE))
    assert "The input of layers.2" in failure(model, SQUARE, SQUARE)


def test_a_method_is_checked_as_its_module_is():
    class Parts(nnx.Module):
        def __init__(self):
            self.batch, self.norm = gq.nn.BatchNorm(HIDDEN), flax_layer(nnx.LayerNorm)

        def encode(self, x):
            return self.norm(self.batch(x))

    model = Parts()
    assert gq.equivariance_error(model.encode, HIDDEN, HIDDEN) < 1e-6
    assert "Replace norm (nnx.LayerNorm)" in failure(model.encode, HIDDEN, HIDDEN)
    assert not model.batch.mean[...].any()


@pytest.mark.costly
def test_attention_is_checked_without_dropout_and_with_its_bias():
    class Tokens(nnx.Module):
        def __init__(self, bias):
            self.first, self.bias = conv(ONE, HIDDEN), nnx.Variable(bias)
            self.blocks = gq.nn.Transformer(HIDDEN, 1, 2, dropout_rate=0.5, rngs=nnx.Rngs(0))

        def __call__(self, x):
            tokens = self.first(x).reshape(len(x), 4, -1)
            y = self.blocks(tokens, bias=self.bias[...], deterministic=False)
            return y.reshape(len(x), 2, 2, -1)

    arguments = PLANE, gq.Field(SQUARE, HIDDEN), images(2, 2)
    gq.assert_equivariant(Tokens(jnp.eye(4)), *arguments)
    message = failure(Tokens(jnp.tri(4)), *arguments)
    assert "The output of blocks" in message
    assert "A mask or a bias" in message


class Noisy(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm = gq.nn.BatchNorm(HIDDEN)
        self.drops = nnx.List([nnx.Dropout(0.5, rngs=rngs), gq.nn.Dropout(HIDDEN, 0.5, rngs=rngs)])

    def __call__(self, x, train=True):
        x = self.norm(x)
        for drop in self.drops:
            x = drop(x, deterministic=not train)
        return x


def test_the_module_never_changes_and_dropout_is_no_alarm():
    def snapshot():
        graph, state = nnx.split(model)
        leaves = jax.tree.leaves(state)
        return graph, [str(leaf) for leaf in leaves], [type(m) for _, m in nnx.iter_modules(model)]

    model, field = Noisy(), gq.Field(SQUARE, HIDDEN)
    x = np.random.default_rng(0).normal(size=(2, 3, 3, HIDDEN.dim)).astype(np.float32)
    before = snapshot()
    assert gq.equivariance_error(model, field, field, x) < 1e-6
    gq.assert_equivariant(model, field, field, x)
    assert "the break follows drops.1 (gq.nn.Dropout)" in failure(model, field, None, x)
    assert snapshot() == before


def test_a_layer_that_is_called_twice_is_judged_at_each_call():
    layer = linear(SQUARE, SQUARE)
    message = failure(nnx.Sequential(layer, jax.nn.relu, layer), SQUARE, SQUARE)
    assert "The input of layers.0 (gq.nn.LENLinear)" in message
    assert "right is layers.0" in message


def test_what_follows_the_last_layer_is_blamed():
    model = nnx.Sequential(linear(HIDDEN, HIDDEN), nnx.Linear(HIDDEN.dim, 1, rngs=nnx.Rngs(0)))
    message = failure(model, HIDDEN)
    assert "the break follows layers.0 (gq.nn.LENLinear)" in message
    assert "Replace layers.1 (nnx.Linear) by gq.nn.LENLinear" in message


def test_a_plain_layer_on_invariant_features_is_not_blamed():
    plain = nnx.Linear(1, 2, rngs=nnx.Rngs(0))
    message = failure(nnx.Sequential(linear(HIDDEN, ONE), plain), HIDDEN, SQUARE)
    assert "Check rep_out" in message
    assert "Replace" not in message


def test_the_layers_inside_an_average_are_not_judged():
    inside = nnx.Sequential(jax.nn.relu, linear(SQUARE, SQUARE))
    averaged = gq.nn.Symmetrize(inside, SQUARE, SQUARE)
    gq.assert_equivariant(averaged, SQUARE, SQUARE)
    message = failure(nnx.Sequential(averaged, jax.nn.relu, linear(SQUARE, SQUARE)), SQUARE, SQUARE)
    assert "The input of layers.2" in message
    assert "right is layers.0 (gq.nn.Symmetrize)" in message


def test_a_layer_of_another_group_is_named():
    turns = HIDDEN.restrict(G.subgroup([[0]]))
    message = failure(nnx.Sequential(linear(HIDDEN, HIDDEN), linear(turns, turns)), HIDDEN, HIDDEN)
    assert "Build layers.1 (gq.nn.LENLinear) from the group that is checked" in message


@pytest.mark.costly
def test_a_periodic_check_names_the_layer_that_pads_with_zeros():
    torus, x = gq.Field(SQUARE, ONE, periodic=True), images(4, 4)
    model = nnx.Sequential(conv(ONE, HIDDEN, padding="CIRCULAR"), conv(HIDDEN, ONE))
    gq.assert_equivariant(model, PLANE, PLANE, x)
    message = failure(model, torus, torus, x)
    assert "The output of layers.1 (gq.nn.Conv)" in message
    assert 'needs padding="CIRCULAR"' in message


TRANSFORMS = {
    "jit": nnx.jit,
    "remat": nnx.remat,
    "vmap": partial(nnx.vmap, in_axes=(None, 0)),
    "scan": partial(nnx.scan, in_axes=(None, nnx.Carry), out_axes=nnx.Carry, length=1),
    "closure": lambda call: lambda self, x: jax.lax.map(partial(call, self), x),
}


@pytest.mark.parametrize(("name", "is_nested"), list(itertools.product(TRANSFORMS, (False, True))))
def test_calls_under_a_transformation_are_passed_over(name, is_nested):
    class Block(nnx.Module):
        def __init__(self):
            self.layer = linear(SQUARE, SQUARE)

        __call__ = TRANSFORMS[name](lambda self, x: self.layer(jax.nn.relu(x)))

    model = nnx.Sequential(Block(), linear(SQUARE, SQUARE)) if is_nested else Block()
    with jax.checking_leaks():
        message = failure(model, SQUARE, SQUARE)
    assert "are not seen" in message
    assert ("layers.0 (Block) ran before it" if is_nested else "none of gequiv's") in message


def test_a_module_that_is_no_pytree_is_recorded():
    class Old(nnx.Module, pytree=False):
        def __init__(self):
            self.layers = [linear(SQUARE, SQUARE), linear(SQUARE, SQUARE)]

        def __call__(self, x):
            return self.layers[1](x=jax.nn.relu(self.layers[0](x)))

    assert "The input of layers.1" in failure(Old(), SQUARE, SQUARE)
