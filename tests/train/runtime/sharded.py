"""Fits on four devices. As a program, it checks each against one device, as one host or two."""

import sys
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import gequiv as gq
from gequiv import hosts
from gequiv.train.problem import sharing
from tests import oracles


class Wide(nnx.Module):
    """With `split`, it declares that its hidden units lie along the mesh's axis "model"."""

    def __init__(self, split, stateful=True, **last):
        def init(*spec):
            plain = nnx.initializers.lecun_normal()
            return nnx.with_partitioning(plain, spec) if split else plain

        rngs, self.stateful, self.last = nnx.Rngs(0), stateful, tuple(last.items())
        self.up = nnx.Linear(3, 8, use_bias=False, kernel_init=init(None, "model"), rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(8, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.down = nnx.Linear(8, 1, kernel_init=init("model", None), rngs=rngs)

    def __call__(self, x):
        hidden = jnp.tanh(self.up(x))
        hidden = self.drop(self.norm(hidden)) if self.stateful else hidden
        return self.down(hidden, **dict(self.last))


def check(folder):
    from tests.train.cases import HELD_OUT, WEIGHTS, X, Y, averaged, stateful, weights_of
    from tests.train.sources.test_sources import pairs

    def mesh(shape, kind=AxisType.Auto):
        return jax.set_mesh(
            jax.make_mesh(shape, ("data", "model")[: len(shape)], (kind,) * len(shape))
        )

    def fit(model, context, data=(X, Y), **options):
        with context:
            return gq.fit(model(), *data, **{"steps": 20, "validation": HELD_OUT} | options)

    def agree(got, wanted, tolerance=2e-5):
        got, wanted = ((hosts.fetch(weights_of(own)), own.history) for own in (got, wanted))
        oracles.assert_close(got, wanted, tolerance)

    def devices_of(leaf):
        return len(leaf.sharding.device_set), leaf.sharding.shard_shape(leaf.shape)

    assert jax.device_count() == 4
    for model, options in [
        (stateful, {}),
        (stateful, {"sample_weight": WEIGHTS, "batch_size": 10}),
        (averaged, {"data": (pairs(),), "batch_size": 8}),
        (averaged, {"sample_weight": WEIGHTS, "optimizer": "lm", "penalty": 1e-4}),
        (averaged, {"sample_weight": WEIGHTS, "optimizer": "exchange", "penalty": 1e-4}),
        (averaged, {"sample_weight": WEIGHTS, "gradients": np.cos(X)}),
    ]:
        got = fit(model, mesh((4,)), **options)
        assert devices_of(jax.tree.leaves(weights_of(got))[0])[0] == 4
        agree(got, fit(model, nullcontext(), **options))

    alone = fit(lambda: Wide(False), nullcontext())
    split = fit(lambda: Wide(True), mesh((2, 2)))
    agree(split, alone)
    assert devices_of(split.model.up.kernel[...]) == (4, (3, 4))
    assert devices_of(split.model.down.kernel[...]) == (4, (4, 1))

    rows = PartitionSpec("data", None)
    typed = fit(
        lambda: Wide(True, False, out_sharding=rows),
        mesh((2, 2), AxisType.Explicit),
        checkpoint_dir=folder / "typed",
        optimizer="adamw",
    )
    agree(typed, fit(lambda: Wide(False, False), nullcontext(), optimizer="adamw"))
    assert devices_of(typed.model.up.kernel[...]) == (4, (3, 4))

    def placed_by_hand():
        model = Wide(False)
        spec = NamedSharding(
            jax.make_mesh((4,), ("m",), (AxisType.Auto,)), PartitionSpec(None, "m")
        )
        model.up.kernel.set_value(jax.device_put(np.asarray(model.up.kernel[...]), spec))
        return model

    by_hand = fit(placed_by_hand, nullcontext())
    agree(by_hand, alone)
    assert devices_of(by_hand.model.up.kernel[...]) == (4, (3, 2))

    options = {"schedule": "constant", "batch_size": 8, "validation": None}
    whole = fit(lambda: Wide(True), mesh((2, 2)), **options)
    fit(lambda: Wide(True), mesh((2, 2)), steps=8, checkpoint_dir=folder / "same", **options)
    resumed = fit(lambda: Wide(True), mesh((2, 2)), checkpoint_dir=folder / "same", **options)
    oracles.assert_close(*(hosts.fetch(weights_of(own)) for own in (resumed, whole)), 0)
    fit(lambda: Wide(True), mesh((2, 2)), steps=8, checkpoint_dir=folder / "other", **options)
    moved = fit(lambda: Wide(True), mesh((1, 4)), checkpoint_dir=folder / "other", **options)
    oracles.assert_close(*(hosts.fetch(weights_of(own)) for own in (moved, whole)), 2e-5)

    sharing.MIN_SHARED_WORK = 0  # as a large fit is shared out unasked
    agree(fit(lambda: Wide(False), nullcontext()), alone)


if __name__ == "__main__":
    folder, *job = sys.argv[1:]
    if job:
        address, number = job
        jax.distributed.initialize(
            *(address, 2, int(number)),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    check(Path(folder))
