"""An ordinary transformer in NumPy, on dense weights. It knows nothing of groups."""

import math

import jax
import numpy as np

import gequiv as gq
from tests import oracles


def dense(rep_in, rep_out, params):
    [pair] = gq.pure.LENLinear(rep_in, rep_out, "bias" in params).to_dense(params)
    return tuple(map(oracles.doubled, pair))


def affine(weights, x):
    return x @ weights[0] + weights[1]


def attention_weights(layer, params):
    joint = layer.num_heads * layer.head
    targets = {"query": joint, "key": joint.dual(), "value": joint}
    weights = {name: dense(layer.rep, rep, params[name]) for name, rep in targets.items()}
    return weights | {"out": dense(joint, layer.rep, params["out"])}


def attend(weights, heads, x, others, mask=None, bias=None):
    query, key, value = (
        affine(weights[name], tokens).reshape(*tokens.shape[:-1], heads, -1)
        for name, tokens in (("query", x), ("key", others), ("value", others))
    )
    scores = np.einsum("...qhd,...khd->...hqk", query, key) / math.sqrt(query.shape[-1])
    scores = np.where(
        True if mask is None else mask, scores + (0 if bias is None else bias), -np.inf
    )
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-1e9))
    shares /= np.maximum(shares.sum(axis=-1, keepdims=True), 1e-300)
    mixed = np.einsum("...hqk,...khd->...qhd", shares, value)
    return affine(weights["out"], mixed.reshape(*x.shape[:-1], -1))


def attention(layer, params, x, others, mask=None, bias=None):
    return attend(attention_weights(layer, params), layer.num_heads, x, others, mask, bias)


def transformer(model, params, x, mask=None, bias=None):
    """For features that the group permutes, where the norms are ordinary ones."""
    rep, hidden = model.rep, model.mlp_hidden

    def norm(params, x):
        scale, shift = np.zeros((2, rep.dim))
        for orbit, factor in zip(rep.orbits(), params["scale"], strict=True):
            scale[orbit] = factor
        if "bias" in params:
            shift = dense(rep.group.trivial(), rep, {"kernel": params["bias"]})[0][0]
        centred = x - x.mean(axis=-1, keepdims=True)
        return centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-6) * scale + shift

    x = oracles.doubled(x)
    for number in range(model.depth):
        own = jax.tree.map(lambda stack, number=number: np.asarray(stack)[number], params)
        y = norm(own["attention_norm"], x)
        x = x + attention(model, own["attention"], y, y, mask, bias)
        y = affine(dense(rep, hidden, own["mlp_in"]), norm(own["mlp_norm"], x))
        y = y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2
        x = x + affine(dense(hidden, rep, own["mlp_out"]), y)
    return x
