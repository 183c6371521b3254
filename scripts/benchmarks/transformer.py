"""A D4 `Transformer`, beside an ordinary one of Flax's layers that has the same weights."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import gequiv as gq
from benchmarks.timing import geometric_mean, print_row, require_close
from gequiv.device.timing import TimedCall, milliseconds
from gequiv.ops.activations import gelu

D4 = gq.groups.dihedral(4)
DEPTH = 4
CASES = ((384, 6, 8, 196), (384, 6, 64, 16), (1024, 16, 4, 196), (1024, 16, 64, 16))
"""The width, the heads, the batch and the tokens. Heads are 64 wide, as in a ViT."""
MAX_REPEATS = 7


class PlainBlock(nnx.Module):
    def __init__(self, width: int, heads: int, rngs: nnx.Rngs) -> None:
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(heads, width, decode=False, rngs=rngs)
        self.mlp_norm = nnx.LayerNorm(width, rngs=rngs)
        self.mlp_in = nnx.Linear(width, 4 * width, rngs=rngs)
        self.mlp_out = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp_out(gelu(self.mlp_in(self.mlp_norm(x))))


def plain_parameters(model: gq.nn.Transformer, number: int) -> dict:
    """Those of the `PlainBlock` that is one block of a model on regular features."""
    rep, hidden, heads = model.rep, model.mlp_hidden, model.num_heads
    own = jax.tree.map(lambda stack: stack[number], model.params)

    def linear(params: dict, rep_in: gq.Rep, rep_out: gq.Rep, ins: tuple, outs: tuple) -> dict:
        [(w, b)] = gq.pure.LENLinear(rep_in, rep_out, "bias" in params).to_dense(params)
        return {"kernel": w.reshape(*ins, *outs), "bias": b.reshape(outs)}

    def norm(params: dict) -> dict:
        plain = gq.pure.LayerNorm(rep).apply(params, jnp.zeros(rep.dim))
        return {"scale": params["scale"].repeat(rep.group.order), "bias": plain}

    whole, by_head, joint = (rep.dim,), (heads, model.head.dim), heads * model.head
    attention = {
        name: linear(own["attention"][name], rep, joint, whole, by_head)
        for name in ("query", "key", "value")
    }
    attention["out"] = linear(own["attention"]["out"], joint, rep, by_head, whole)
    return {
        "attention_norm": norm(own["attention_norm"]),
        "attention": attention,
        "mlp_norm": norm(own["mlp_norm"]),
        "mlp_in": linear(own["mlp_in"], rep, hidden, whole, (hidden.dim,)),
        "mlp_out": linear(own["mlp_out"], hidden, rep, (hidden.dim,), whole),
    }


def plain_twin(model: gq.nn.Transformer) -> nnx.Module:
    blocks = []
    for number in range(model.depth):
        block = nnx.eval_shape(lambda: PlainBlock(model.rep.dim, model.num_heads, nnx.Rngs(0)))
        nnx.update(block, plain_parameters(model, number))
        blocks.append(block)
    return nnx.Sequential(*blocks)


def inference(model: nnx.Module, x: jax.Array) -> TimedCall:
    graph, params = nnx.split(model)
    return TimedCall(lambda params, x: nnx.merge(graph, params)(x), params, x)


def training(model: nnx.Module, x: jax.Array) -> Callable[[], jax.Array]:
    """A step of AdamW, which updates its state in place."""
    graph, params = nnx.split(model)
    optimizer = optax.adamw(1e-4)

    @partial(jax.jit, donate_argnums=0)
    def step(state: tuple, x: jax.Array) -> tuple[tuple, jax.Array]:
        params, moments = state
        loss, grads = jax.value_and_grad(lambda p: jnp.square(nnx.merge(graph, p)(x)).mean())(
            params
        )
        updates, moments = optimizer.update(grads, moments, params)
        return (optax.apply_updates(params, updates), moments), loss

    state = jax.tree.map(jnp.copy, params), optimizer.init(params)

    def call() -> jax.Array:
        nonlocal state
        state, loss = jax.block_until_ready(step(state, x))
        return loss

    return call


def run(options: Namespace) -> None:
    print(f"{DEPTH} blocks with an MLP ratio of 4 and the exact GELU, in float32; times in ms.\n")
    print_row("width", "heads", "batch", "tokens", "work", "gequiv", "Flax", "x Flax", header=True)
    gains: dict[str, list[float]] = {"training": [], "inference": []}
    for width, heads, batch, tokens in CASES:
        ours = gq.nn.Transformer(width // D4.order * D4.regular(), DEPTH, heads, rngs=nnx.Rngs(0))
        models = {"gequiv": ours, "Flax": plain_twin(ours)}
        x = jax.random.normal(jax.random.key(1), (batch, tokens, width))
        for work in (training, inference):
            sides = {name: work(model, x) for name, model in models.items()}
            require_close("The Transformer", *(side() for side in sides.values()))
            fast, plain = milliseconds(sides, min(options.repeats, MAX_REPEATS)).values()
            gains[work.__name__].append(plain / fast)
            print_row(
                width, heads, batch, tokens, work.__name__, fast, plain, f"{plain / fast:.2f}"
            )
    print()
    for name, values in gains.items():
        print(
            f"In {name}, geometric mean: {geometric_mean(values):.2f}x; least: {min(values):.2f}x"
        )
