"""A D4 `Transformer`'s training step, and the way from long sequences to cuDNN's kernel."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import optax

import gequiv as gq
from compilation import hlo
from compilation.chips import Chip, Compiled
from compilation.findings import Check, Findings

REP = 48 * gq.groups.dihedral(4).regular()
DEPTH, HEADS, BATCH = 12, 6, 8
TOKENS, LONG = 197, 4097
KERNELS = ("__cudnn$fmhaScaleBiasSoftmax", "__cudnn$fmhaScaleBiasSoftmaxBackward")


def checks(chip: Chip) -> Iterator[Check]:
    if chip.is_gpu:
        for dtype in ("float32", "bfloat16"):
            yield f"transformer, {dtype}", partial(_compiled_step, chip, dtype)
        yield "transformer, long sequences", partial(_lowered_step, chip)


def _step(dtype: str, tokens: int) -> tuple[Callable, ...]:
    """A step of AdamW on padded sequences, and the shapes of its arguments."""
    model, optimizer = gq.pure.Transformer(REP, DEPTH, HEADS, dtype=dtype), optax.adamw(1e-4)

    def loss(params: dict, x: jax.Array, real: jax.Array) -> jax.Array:
        y = model.apply(params, x, mask=real[:, None, None])
        return jnp.square(y.astype(jnp.float32)).mean()

    def step(params: dict, state: tuple, x: jax.Array, real: jax.Array) -> tuple:
        updates, state = optimizer.update(jax.grad(loss)(params, x, real), state, params)
        return optax.apply_updates(params, updates), state

    params = jax.eval_shape(model.init, jax.random.key(0))
    x = jax.ShapeDtypeStruct((BATCH, tokens, REP.dim), jnp.float32)
    real = jax.ShapeDtypeStruct((BATCH, tokens), bool)
    return step, params, jax.eval_shape(optimizer.init, params), x, real


def _compiled_step(chip: Chip, dtype: str) -> Findings:
    findings = Findings(program := chip.compile(*_step(dtype, TOKENS), as_trained=True))
    findings.note(f"{program.temporaries / 1e6:,.1f} MB")
    findings.require_none_repeated(hlo.repeated_scatters(program.text))
    return findings


def _lowered_step(chip: Chip) -> Findings:
    """Only cuDNN and a card can compile the kernel. To lower it, JAX needs just cuDNN's version."""
    step, *shapes = _step("bfloat16", LONG)
    version = "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version"
    with chip.active(), mock.patch(version, return_value=91200):
        text = jax.jit(step).trace(*shapes).lower(lowering_platforms=("cuda",)).as_text()
    findings = Findings(Compiled(text, seconds=0, temporaries=0, memory=0, spilled=0))
    findings.note("lowered, and not compiled")
    for kernel in KERNELS:
        findings.require(f"@{kernel}(" in text, f"calls {kernel}")
    findings.require(not re.search(rf"x{HEADS}x409\dx409\dx", text), "holds no head's scores")
    return findings
