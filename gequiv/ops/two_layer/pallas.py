"""A fused GPU kernel, through Pallas and Triton. No hidden value leaves the registers.

The outputs are sums over the neurons, kept for each row. The weights' gradient is a sum over the
rows, kept for each neuron. A thread holds a few kept entries and walks along the summed axis, whose
numbers its warp loads together. Threads exchange nothing, and nothing is added atomically.
"""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from gequiv.ops.activations import Elementwise, gelu, x_erf
from gequiv.ops.numerics import added
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer.neurons import Neurons

Features = Sequence[jax.Array]
Terms = Callable[[Features, Features], list[jax.Array]]
"""From the features of some kept entries, and those of a summed one, to a term of each result."""

WARP, MAX_BLOCK, MAX_UNROLLED = 32, 256, 4
REGISTERS = 96
"""For a thread's kept features and running sums."""
PROGRAMS, MIN_CHUNK = 16_384, 32
"""The summed axis is cut into chunks too, until there are this many warps."""
PLANNED_CHUNK = 128
"""The planner expects a partial sum of each result for every chunk of this many summed entries.

It is an estimate. A small problem's chunks are as short as `MIN_CHUNK`, and a large one's longer.
"""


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


def kernel(net: Neurons, sigma: Elementwise, interpret: bool = False) -> TiledNet:
    """Float32, with reverse-mode first derivatives alone."""
    # Users cannot act on it, and where warnings are errors it would end every fit.
    warnings.filterwarnings("ignore", "The Pallas Triton backend is deprecated")
    sigma = _WITHOUT_ERF.get(sigma, sigma)
    inputs = len(net.inner) - 1

    def sums(terms: Terms, results: int, *operands: Features) -> jax.Array:
        return _sharing_programs(partial(_sums, interpret, terms, results), PROGRAMS)(*operands)

    # A row's features are its inputs and then its cotangents. A neuron's are `inner` and `outer`.
    def before_activation(row: Features, neuron: Features) -> jax.Array:
        return sum(map(jnp.multiply, row[:inputs], neuron), neuron[inputs])

    def pulled_back(row: Features, neuron: Features) -> tuple[jax.Array, jax.Array]:
        cotangent = added([*map(jnp.multiply, row[inputs:], neuron[inputs + 1 :])])
        return jax.jvp(sigma, (before_activation(row, neuron),), (cotangent,))

    def of_outputs(row: Features, neuron: Features) -> list[jax.Array]:
        hidden = sigma(before_activation(row, neuron))
        return [hidden * weight for weight in neuron[inputs + 1 :]]

    def of_inputs(row: Features, neuron: Features) -> list[jax.Array]:
        _, slope = pulled_back(row, neuron)
        return [slope * weight for weight in neuron[:inputs]]

    def of_weights(neuron: Features, row: Features) -> list[jax.Array]:
        hidden, slope = pulled_back(row, neuron)
        return [*(slope * x for x in row[:inputs]), slope, *(hidden * c for c in row[inputs:])]

    @jax.custom_vjp
    def outputs(net: Neurons, x: jax.Array) -> jax.Array:
        return sums(of_outputs, len(net.outer), [x], net)

    def backward(operands: tuple[Neurons, jax.Array], cotangent: jax.Array) -> tuple:
        net, x = operands
        gradient = sums(of_weights, sum(map(len, net)), net, (x, cotangent))
        x_gradient = sums(of_inputs, inputs, [x, cotangent], net)
        return Neurons(*jnp.split(gradient, [inputs + 1])), x_gradient

    outputs.defvjp(lambda *operands: (outputs(*operands), operands), backward)

    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        return outputs(*jax.tree.map(lambda part: part.astype(jnp.float32), (net, x.T))).T

    return TiledNet(net, forward, sys.maxsize, stored=sum(map(len, net)) / PLANNED_CHUNK)


def _sharing_programs(function: Callable, programs: int) -> Callable:
    """`function` with `programs` as its first argument, which the runs of a `vmap` share out."""
    shared = jax.custom_batching.custom_vmap(lambda *operands: function(programs, *operands))

    @shared.def_vmap
    def side_by_side(runs: int, batched: list, *operands: Features) -> tuple[jax.Array, bool]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        return jax.vmap(partial(function, programs // max(1, runs)), axes)(*operands), True

    return shared


def _sums(
    interpret: bool, terms: Terms, results: int, programs: int, kept: Features, summed: Features
) -> jax.Array:
    """(results, kept entries). All operands have their few features first.

    `summed` is a pair, and the terms are linear in its second part. So zeros there are no terms.
    """
    held = jnp.concatenate(kept)
    features, count = held.shape
    values, factors = summed
    length = values.shape[1]
    if not count or not length:
        return jnp.zeros((results, count), jnp.float32)
    per_thread = 1 << max(1, REGISTERS // (features + results)).bit_length() - 1
    block = min(WARP * per_thread, MAX_BLOCK, max(WARP, pl.next_power_of_2(count)))
    blocks = pl.cdiv(count, block)
    unrolled = min(MAX_UNROLLED, per_thread)
    chunks = max(1, min(programs // blocks, length // MIN_CHUNK))
    turns = pl.cdiv(length, chunks * unrolled)
    extra = (0, 0), (0, chunks * turns * unrolled - length)
    walked = jnp.concatenate([jnp.pad(values, extra, "edge"), jnp.pad(factors, extra)]).T

    def program(held: jax.Ref, walked: jax.Ref, out: jax.Ref) -> None:
        in_registers = [held[feature, :] for feature in range(features)]

        def turn(number: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
            for entry in (number * unrolled + i for i in range(unrolled)):
                loaded = [walked[entry, feature] for feature in range(walked.shape[1])]
                totals = [*map(jnp.add, totals, terms(in_registers, loaded))]
            return totals

        zeros = [jnp.zeros(block, jnp.float32)] * results
        for result, total in enumerate(jax.lax.fori_loop(0, turns, turn, zeros)):
            out[result, :] = total

    parts = pl.pallas_call(
        program,
        jax.ShapeDtypeStruct((chunks, results, blocks * block), jnp.float32),
        grid=(blocks, chunks),
        in_specs=[
            pl.BlockSpec((features, block), lambda i, j: (0, i)),
            pl.BlockSpec((turns * unrolled, walked.shape[1]), lambda i, j: (j, 0)),
        ],
        out_specs=pl.BlockSpec((None, results, block), lambda i, j: (j, 0, i)),
        name=f"two_layer_{terms.__name__}",
        compiler_params=triton.CompilerParams(num_warps=1, num_stages=1),
        interpret=interpret,
    )(jnp.pad(held, ((0, 0), (0, -count % block))), walked)
    return parts.sum(axis=0)[:, :count]
