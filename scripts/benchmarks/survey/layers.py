"""The table of layers, each with the plain layer of the same width or the textbook's formula."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx

import gequiv as gq
from benchmarks.survey.entries import Draw
from benchmarks.survey.forms import Forms, Function, by_hand, of_flax, of_gequiv
from benchmarks.transformer import plain_twin

RNGS = nnx.Rngs(0)


class Case(NamedTuple):
    sizes: str
    shape: tuple[int, ...]
    """The input's."""
    ours: Forms
    plain: Forms
    is_same: bool = True
    """Whether both sides compute one function, which is then checked."""
    plain_shape: tuple[int, ...] | None = None
    """The shape in which the plain side takes the same input, if it is another."""


def regular(draw: Draw, small: tuple = (32, 96), large: tuple = (256, 512)) -> tuple[str, gq.Rep]:
    """Copies of a group's regular representation, of a width between the bounds."""
    name, group = draw.group()
    return name, draw.number("width", small, large) // group.order * group.regular()


def rows(draw: Draw, large: tuple[int, int] = (1000, 2000)) -> int:
    return draw.number("rows", (1, 16), large)


def label(name: str, *shape: int) -> str:
    return f"{name}, {'x'.join(map(str, shape))}"


def mlp(sigma: Callable, params: dict, x: jax.Array) -> jax.Array:
    for i in range(len(params) // 2):
        x = (sigma(x) if i else x) @ params[f"w{i}"] + params[f"b{i}"]
    return x


def plain_mlp(sigma: Callable, layers: list[tuple[jax.Array, jax.Array]]) -> Forms:
    pairs = ({f"w{i}": w, f"b{i}": b} for i, (w, b) in enumerate(layers))
    return by_hand(partial(mlp, sigma), **{k: v for pair in pairs for k, v in pair.items()})


def averaged(function: Function, rep_in: gq.Rep, rep_out: gq.Rep) -> Function:
    """The textbook's mean over the group's matrices, which must be orthogonal."""
    ins, outs = (jnp.asarray(rep.matrices(), np.float32) for rep in (rep_in, rep_out))
    return lambda params, x: jax.vmap(lambda g, h: function(params, x @ g.T) @ h)(ins, outs).mean(0)


def two_layer(sigma: Callable, params: dict, x: jax.Array) -> jax.Array:
    return sigma(x @ params["w"].T + params["b"]) @ params["a"] / len(params["a"])


def averaged_net(activation: str, draw: Draw) -> Case:
    name, group = draw.group()
    rep, one, width = group.natural(), group.trivial(), draw.number("width", (24, 40), (128, 256))
    ours = of_gequiv("GroupAveragedMLP", rep, width, one, activation)
    sigma = partial(jax.nn.gelu, approximate=False) if activation == "gelu" else jax.nn.relu
    plain = by_hand(averaged(partial(two_layer, sigma), rep, one), **ours.params)
    shape = draw.number("rows", (96, 160), (1000, 2000)), rep.dim
    return Case(f"{label(name, *shape)}, width {width}", shape, ours, plain)


def linear(draw: Draw) -> Case:
    name, rep = regular(draw)
    ours, shape = of_gequiv("LENLinear", rep, rep), (rows(draw), rep.dim)
    params = dict(zip(("kernel", "bias"), ours.nnx.to_dense(), strict=True))
    plain = of_flax(nnx.Linear(rep.dim, rep.dim, rngs=RNGS), linen.Dense(rep.dim), params)
    return Case(label(name, *shape), shape, ours, plain)


def layer_wise(draw: Draw) -> Case:
    name, hidden = regular(draw, large=(192, 320))
    rep = draw.number("inputs", (2, 4), (4, 12)) * hidden.group.natural()
    ours, shape = of_gequiv("LEN", rep, [hidden] * 3, rep, "silu"), (rows(draw), rep.dim)
    plain = plain_mlp(jax.nn.silu, gq.to_dense(ours.nnx))
    return Case(f"{label(name, *shape)}, 3 layers of {hidden.dim}", shape, ours, plain)


def symmetrize(draw: Draw) -> Case:
    name, group = draw.group()
    rep = draw.number("inputs", (2, 4), (4, 12)) * group.natural()
    width, shape = draw.number("width", (32, 96), (96, 160)), (rows(draw, (500, 1000)), rep.dim)
    sides = [(rep.dim, width), (width, width), (width, rep.dim)]
    layers = [(draw.normal("w", *s) / s[0] ** 0.5, draw.normal("b", s[1])) for s in sides]
    inner = plain_mlp(jax.nn.silu, layers)
    ours = Forms(
        gq.pure.Symmetrize(inner.pure, rep, rep).apply,
        inner.params,
        gq.nn.Symmetrize(inner.nnx, rep, rep),
        gq.linen.Symmetrize(inner.linen, rep, rep),
        {"params": {"module": inner.params}},
    )
    plain = by_hand(averaged(inner.pure, rep, rep), **inner.params)
    return Case(f"{label(name, *shape)}, 2 layers of {width}", shape, ours, plain)


def images(draw: Draw, batch: tuple = (6, 12), width: tuple = (48, 96)) -> tuple:
    """The square grid, regular features, and the shape of one image or of a batch."""
    space = gq.groups.grid("square")
    sides = (2 * draw.number(side, (4, 7), (8, 14)) for side in ("rows", "columns"))
    rep = draw.number("width", (32, 64), width) // space.group.order * space.group.regular()
    return space, rep, (draw.number("batch", (1, 1), batch), *sides, rep.dim)


def attention(draw: Draw) -> Case:
    name, group = draw.group()
    heads = draw.number("heads", (2, 2), (3, 5))
    rep = heads * (draw.number("head", (16, 32), (32, 64)) // group.order) * group.regular()
    shape = draw.number("batch", (1, 2), (6, 12)), draw.number("tokens", (8, 24), (48, 96)), rep.dim
    ours, params = of_gequiv("MultiHeadAttention", rep, heads), {}
    for part in ("query", "key", "value", "out"):
        w, b = getattr(ours.nnx, part).to_dense()
        if part == "out":
            params[part] = {"kernel": w.reshape(heads, -1, rep.dim), "bias": b}
        else:
            params[part] = {"kernel": w.reshape(rep.dim, heads, -1), "bias": b.reshape(heads, -1)}
    module = nnx.MultiHeadAttention(heads, rep.dim, decode=False, rngs=RNGS)
    plain = of_flax(module, linen.MultiHeadDotProductAttention(heads), params)
    return Case(f"{label(name, *shape)}, {heads} heads", shape, ours, plain)


def transformer(draw: Draw) -> Case:
    name, group = draw.group()
    heads, depth = draw.number("heads", (2, 2), (3, 5)), draw.number("depth", (2, 2), (3, 4))
    rep = heads * (draw.number("head", (16, 32), (32, 64)) // group.order) * group.regular()
    shape = draw.number("batch", (1, 2), (6, 12)), draw.number("tokens", (8, 24), (48, 96)), rep.dim
    ours = of_gequiv("Transformer", rep, depth, heads)
    graph, state = nnx.split(plain_twin(ours.nnx))
    leaves, tree = jax.tree.flatten(state)
    arrays = {f"p{number}": leaf for number, leaf in enumerate(leaves)}

    def plain(params: dict, x: jax.Array) -> jax.Array:
        return nnx.merge(graph, jax.tree.unflatten(tree, [params[key] for key in arrays]))(x)

    return Case(f"{label(name, *shape)}, {depth} blocks", shape, ours, by_hand(plain, **arrays))


def deep_sets(params: dict, x: jax.Array) -> jax.Array:
    return x @ params["own"] + (x.mean(axis=-2, keepdims=True) @ params["shared"] + params["bias"])


def set_linear(draw: Draw) -> Case:
    width, elements = (
        draw.number("width", (16, 48), (64, 160)),
        draw.number("n", (8, 32), (99, 300)),
    )
    shape = draw.number("batch", (1, 4), (16, 32)), elements, width
    ours = of_gequiv("SetLinear", width, width)
    own, shared = ours.params["kernel"]
    plain = by_hand(deep_sets, own=own, shared=shared - own, bias=ours.params["bias"])
    return Case(label("sets", *shape), shape, ours, plain)


def row_norm(kind: str, draw: Draw) -> Case:
    name, rep = regular(draw)
    ours, shape = of_gequiv(kind, rep), (rows(draw, (2000, 4000)), rep.dim)
    bias = ours.pure(ours.params, np.zeros(rep.dim, np.float32))
    params = {"scale": jnp.repeat(ours.params["scale"], rep.group.order), "bias": bias}
    modules = getattr(nnx, kind)(rep.dim, rngs=RNGS), getattr(linen, kind)()
    plain = of_flax(*modules, {name: params[name] for name in ours.params})
    return Case(label(name, *shape), shape, ours, plain)


def batch_norm(is_training: bool, draw: Draw) -> Case:
    """Flax's keeps each feature's own statistics, so the two agree only in evaluation."""
    _, rep, shape = images(draw, (16, 32), (96, 160))
    mode = {"use_running_average": not is_training}
    ours = of_gequiv("BatchNorm", rep, **mode)
    norm, state = ours.nnx.pure, ours.nnx.pure.init_state()
    ours = ours._replace(variables=ours.variables | {"batch_stats": state})
    bias = norm.apply(ours.params, state["mean"], state)
    params = {"scale": jnp.repeat(ours.params["scale"], rep.group.order), "bias": bias}
    modules = nnx.BatchNorm(rep.dim, **mode, rngs=RNGS), linen.BatchNorm(**mode)
    stats = {"mean": state["mean"], "var": state["variance"]}
    plain = of_flax(*modules, params, batch_stats=stats)
    if is_training:
        updating = plain._replace(mutable="batch_stats")
        plain = updating._replace(
            pure=lambda params, x: updating.by_linen({"params": params, "batch_stats": stats}, x)[0]
        )
        return Case(label("D4", *shape), shape, ours._replace(mutable="batch_stats"), plain, False)
    ours = ours._replace(
        pure=lambda both, x: norm.apply(both[0], x, both[1]), params=(ours.params, state)
    )
    plain = plain._replace(pure=plain.by_linen, params=plain.variables)
    return Case(label("D4", *shape), shape, ours, plain)


def standardised(state: dict, x: jax.Array) -> jax.Array:
    return (x - state["mean"]) * jax.lax.rsqrt(state["variance"] + 1e-8)


def normalizer(draw: Draw) -> Case:
    name, rep = regular(draw)
    module, shape = gq.nn.Normalizer(rep), (rows(draw, (2000, 4000)), rep.dim)
    module.update(seen := draw.normal("seen", 3, rep.dim))
    state = module.pure.update(module.pure.init(), seen)
    ours = Forms(module.pure.apply, state, module, gq.linen.Normalizer(rep), {"batch_stats": state})
    return Case(label(name, *shape), shape, ours, by_hand(standardised, **state))


def dropout(draw: Draw) -> Case:
    """Flax's drops whole orbits if they have an axis of their own. Its masks are other ones."""
    name, rep = regular(draw)
    shape, key = (rows(draw, (2000, 4000)), rep.dim), jax.random.key(0)
    keys, options = {"rngs": {"dropout": key}}, {"rate": 0.1, "deterministic": False}
    module = gq.nn.Dropout(rep, **options, rngs=nnx.Rngs(0))
    ours = Forms(module.pure.apply, key, module, gq.linen.Dropout(rep, **options), keys)
    options["broadcast_dims"] = (2,)
    in_linen = linen.Dropout(**options)
    plain = Forms(
        lambda key, x: in_linen.apply({}, x, rng=key),
        key,
        nnx.Dropout(**options, rngs=nnx.Rngs(0)),
        in_linen,
        keys,
    )
    return Case(label(name, *shape), shape, ours, plain, False, (shape[0], -1, rep.group.order))


def pool(reduction: str, draw: Draw) -> Case:
    name, rep = regular(draw)
    module, shape = gq.nn.InvariantPool(rep, reduction), (rows(draw, (2000, 4000)), rep.dim)
    in_linen = gq.linen.InvariantPool(rep, reduction)
    ours = Forms(lambda _, x: module.pure.apply(x), {}, module, in_linen, {})
    reduce = getattr(jnp, reduction)
    plain = by_hand(lambda _, x: reduce(x.reshape(len(x), -1, rep.group.order), axis=-1))
    return Case(label(name, *shape), shape, ours, plain)


LAYERS: dict[str, Callable[[Draw], Case]] = {
    "GroupAveragedMLP, ReLU": partial(averaged_net, "relu"),
    "GroupAveragedMLP, GELU": partial(averaged_net, "gelu"),
    "LENLinear": linear,
    "LEN": layer_wise,
    "Symmetrize": symmetrize,
    "MultiHeadAttention": attention,
    "Transformer": transformer,
    "SetLinear": set_linear,
    "RMSNorm": partial(row_norm, "RMSNorm"),
    "LayerNorm": partial(row_norm, "LayerNorm"),
    "BatchNorm, training": partial(batch_norm, True),
    "BatchNorm, evaluation": partial(batch_norm, False),
    "Normalizer": normalizer,
    "Dropout": dropout,
    "InvariantPool, mean": partial(pool, "mean"),
    "InvariantPool, max": partial(pool, "max"),
}
