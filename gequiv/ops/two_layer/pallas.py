"""A fused GPU kernel, through Pallas's Triton back end. The hidden tile never leaves the chip.

Every operand is stored with its few features first: x (inputs, rows), inner (inputs, neurons),
outer (outputs, neurons), and outputs and their cotangent (outputs, rows). Up to `UNROLLED` features
are taken one by one as outer products; more are padded, and taken `CHUNK` at a time by dots.
No result is summed atomically, so the kernel is deterministic.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from gequiv.ops.activations import Elementwise, gelu, x_erf
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import Kernel
from gequiv.ops.two_layer.neurons import Neurons, with_ones
from gequiv.ops.types import Precision

Index = jax.Array | int
Span = pl.Slice | slice

BLOCK = 32
"""At 64, a thread's share of a tile no longer fits in its registers."""
CHUNK = 16
UNROLLED = 8
BACKWARD_PROGRAMS = 1024


class _Options(NamedTuple):
    sigma: Elementwise
    precision: Precision
    interpret: bool
    programs: int


@jax.custom_jvp
def _erf(x: jax.Array) -> jax.Array:
    """Triton has no erf. This is Abramowitz and Stegun's 7.1.26, good to 1.5e-7."""
    t = 1 / (1 + 0.3275911 * jnp.abs(x))
    series = jnp.zeros_like(x)
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    value = 1 - series * jnp.exp(-x * x)
    return jnp.where(x < 0, -value, value)


_erf.defjvps(lambda tangent, _, x: tangent * jnp.exp(-x * x) * (2 / math.sqrt(math.pi)))
_WITHOUT_ERF: dict[Elementwise, Elementwise] = {f: partial(f, erf=_erf) for f in (gelu, x_erf)}
_WITHOUT_ERF[jax.lax.erf] = _erf


def kernel(
    net: Neurons,
    sigma: Elementwise,
    numerics: Numerics,
    interpret: bool = False,
    programs: int = BACKWARD_PROGRAMS,
) -> Kernel:
    """Float32, with reverse-mode first derivatives alone. `programs` sum the weights' gradient."""
    options = _Options(_WITHOUT_ERF.get(sigma, sigma), numerics.precision, interpret, programs)

    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        operands = (_padded(part.astype(jnp.float32)) for part in (with_ones(x).T, *net))
        return _fused(options, *operands)[: len(net.outer), : len(x)].T

    return Kernel(net, forward, sys.maxsize, stored=0)


def _padded(array: jax.Array) -> jax.Array:
    features, length = array.shape
    extra = 0 if features <= UNROLLED else -features % CHUNK
    return jnp.pad(array, ((0, extra), (0, -length % BLOCK)))


def _chunks(ref: jax.Ref) -> list:
    if ref.shape[0] <= UNROLLED:
        return list(range(ref.shape[0]))
    return [pl.ds(start, CHUNK) for start in range(0, ref.shape[0], CHUNK)]


def _block(number: jax.Array) -> Span:
    return pl.ds(number * BLOCK, BLOCK)


def _tile(options: _Options, left: jax.Ref, rows: Span, right: jax.Ref, neurons: Span) -> jax.Array:
    """(BLOCK, BLOCK): `left[:, rows].T @ right[:, neurons]`."""
    total = jnp.zeros((BLOCK, BLOCK), jnp.float32)
    for chunk in _chunks(left):
        u, v = left[chunk, rows], right[chunk, neurons]
        if u.ndim == 1:
            total += u[:, None] * v[None]
        else:
            total += jnp.dot(u.T, v, precision=options.precision)
    return total


def _contract(options: _Options, ref: jax.Ref, span: Span, tile: jax.Array, axis: int) -> list:
    """`ref[:, span]` times the tile, summed over the tile's `axis`; one result a chunk."""
    results = []
    for chunk in _chunks(ref):
        part = ref[chunk, span]
        if part.ndim == 1:
            results.append((jnp.expand_dims(part, 1 - axis) * tile).sum(axis=axis))
        else:
            results.append(jnp.dot(part, tile.T if axis else tile, precision=options.precision))
    return results


def _accumulate(outputs: list, start: Index, stop: Index, terms: Callable[[Span], list]) -> None:
    """Write the sum of `terms` over a range of blocks to the output refs, chunk by chunk."""
    places = [(ref, chunk) for ref in outputs for chunk in _chunks(ref)]
    shapes = [(BLOCK,) if isinstance(chunk, int) else (CHUNK, BLOCK) for _, chunk in places]
    totals = jax.lax.fori_loop(
        start,
        stop,
        lambda i, totals: [a + b for a, b in zip(totals, terms(_block(i)), strict=True)],
        [jnp.zeros(shape, jnp.float32) for shape in shapes],
    )
    for (ref, chunk), total in zip(places, totals, strict=True):
        ref[chunk, :] = total


def _forward(options: _Options, x: jax.Ref, inner: jax.Ref, outer: jax.Ref, out: jax.Ref) -> None:
    rows = _block(pl.program_id(0))

    def terms(neurons: Span) -> list:
        hidden = options.sigma(_tile(options, x, rows, inner, neurons))
        return _contract(options, outer, neurons, hidden, 1)

    _accumulate([out], 0, inner.shape[1] // BLOCK, terms)


def _pulled_back(options: _Options, refs: tuple, rows: Span, neurons: Span) -> tuple:
    """A tile's hidden values, and the cotangent of their pre-activations."""
    x, inner, outer, cotangent = refs
    z = _tile(options, x, rows, inner, neurons)
    return jax.jvp(options.sigma, (z,), (_tile(options, cotangent, rows, outer, neurons),))


def _input_gradient(options: _Options, *refs: jax.Ref) -> None:
    rows, inner = _block(pl.program_id(0)), refs[1]

    def terms(neurons: Span) -> list:
        _, slope = _pulled_back(options, refs[:4], rows, neurons)
        return _contract(options, inner, neurons, slope, 1)

    _accumulate([refs[4]], 0, inner.shape[1] // BLOCK, terms)


def _weight_gradient(options: _Options, share: int, *refs: jax.Ref) -> None:
    neurons, x, cotangent = _block(pl.program_id(0)), refs[0], refs[3]

    def terms(rows: Span) -> list:
        hidden, slope = _pulled_back(options, refs[:4], rows, neurons)
        return _contract(options, x, rows, slope, 0) + _contract(
            options, cotangent, rows, hidden, 0
        )

    start = pl.program_id(1) * share
    _accumulate(list(refs[4:]), start, jnp.minimum(start + share, x.shape[1] // BLOCK), terms)


def _launch(options: _Options, body: partial, **layout: Any) -> Callable:
    return pl.pallas_call(
        body,
        name=f"two_layer{body.func.__name__}",
        compiler_params=triton.CompilerParams(num_warps=4, num_stages=2),
        interpret=options.interpret,
        **layout,
    )


def _over_rows(options: _Options, body: Callable, features: int, rows: int) -> Callable:
    return _launch(
        options,
        partial(body, options),
        grid=(rows // BLOCK,),
        out_shape=jax.ShapeDtypeStruct((features, rows), jnp.float32),
        out_specs=pl.BlockSpec((features, BLOCK), lambda i: (0, i)),
    )


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _fused(options: _Options, x: jax.Array, inner: jax.Array, outer: jax.Array) -> jax.Array:
    return _over_rows(options, _forward, len(outer), x.shape[1])(x, inner, outer)


def _backward(options: _Options, operands: tuple, cotangent: jax.Array) -> tuple:
    x, *weights = operands
    row_blocks, neuron_blocks = x.shape[1] // BLOCK, weights[0].shape[1] // BLOCK
    # The rows are split too, so that a narrow net still fills the device.
    share = -(-row_blocks // max(1, options.programs // neuron_blocks))
    splits = -(-row_blocks // share)
    partial_sums = _launch(
        options,
        partial(_weight_gradient, options, share),
        grid=(neuron_blocks, splits),
        out_shape=[jax.ShapeDtypeStruct((splits, *w.shape), jnp.float32) for w in weights],
        out_specs=[pl.BlockSpec((None, len(w), BLOCK), lambda n, s: (s, 0, n)) for w in weights],
    )(*operands, cotangent)
    x_gradient = _over_rows(options, _input_gradient, *x.shape)(*operands, cotangent)
    return x_gradient, *(part.sum(axis=0) for part in partial_sums)


_fused.defvjp(lambda options, *operands: (_fused(options, *operands), operands), _backward)
