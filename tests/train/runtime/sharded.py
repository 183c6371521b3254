"""Fits on four devices. As a program, it checks each against one device, as one host or two."""

import pickle
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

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


class Fitted(NamedTuple):
    weights: list
    history: dict
    model: nnx.Module


def fit(model, context, data=None, **options):
    from tests.train.cases import HELD_OUT, X, Y, weights_of

    with context:
        result = gq.fit(
            model(), *(data or (X, Y)), **{"steps": 20, "validation": HELD_OUT} | options
        )
    weights = jax.tree.leaves(hosts.fetch(weights_of(result)))
    return Fitted(weights, result.history, result.model)


def with_split_rows():
    """Models and options. Two hosts take the first three, which differ in how rows reach them."""
    from tests.train.cases import WEIGHTS, X, averaged, stateful
    from tests.train.sources.test_sources import pairs

    return [
        (stateful, {"sample_weight": WEIGHTS, "batch_size": 10}),
        (averaged, {"data": (pairs(),), "batch_size": 8}),
        (averaged, {"sample_weight": WEIGHTS, "optimizer": "lm", "penalty": 1e-4}),
        (stateful, {}),
        (averaged, {"sample_weight": WEIGHTS, "optimizer": "exchange", "penalty": 1e-4}),
        (averaged, {"sample_weight": WEIGHTS, "gradients": np.cos(X)}),
    ]


def long_run():
    from tests.train.cases import WEIGHTS, jitter

    return {
        "steps": None,
        "epochs": 4,
        "batch_size": 8,
        "sample_weight": WEIGHTS,
        "schedule": "constant",
        "warmup": 3,
        "ema": 0.9,
        "augment": jitter,
        "loss": lambda outputs, y: jnp.abs(outputs - y),
        "metrics": {"gap": lambda outputs, y: outputs - y},
    }


def references():
    """The numbers that one device gives, for `check`."""
    cases = dict(enumerate(with_split_rows())) | {
        "wide": (lambda: Wide(False), {}),
        "stateless": (lambda: Wide(False, False), {"optimizer": "adamw"}),
        "long": (lambda: Wide(False), long_run()),
    }
    shorter = fit(lambda: Wide(False), nullcontext(), **long_run() | {"epochs": 2}).model
    return {"at step 12": np.asarray(shorter(np.ones((2, 3), np.float32)))} | {
        name: fit(model, nullcontext(), **options)[:2] for name, (model, options) in cases.items()
    }


def mesh(shape, kind=AxisType.Auto):
    names = ("data", "model")[: len(shape)]
    return jax.set_mesh(jax.make_mesh(shape, names, (kind,) * len(shape)))


def devices_of(leaf):
    return len(leaf.sharding.device_set), leaf.sharding.shard_shape(leaf.shape)


def placed_by_hand():
    model = Wide(False)
    spec = NamedSharding(jax.make_mesh((4,), ("m",), (AxisType.Auto,)), PartitionSpec(None, "m"))
    model.up.kernel.set_value(jax.device_put(np.asarray(model.up.kernel[...]), spec))
    return model


def check(wanted, folder):
    def agreeing(name, model, context, **options):
        got = fit(model, context, **options)
        oracles.assert_close(got[:2], wanted[name], 2e-5)
        return got.model

    assert jax.device_count() == 4
    cases = list(enumerate(with_split_rows()))
    for number, (model, options) in cases if jax.process_count() > 1 else cases[3:]:
        trained = agreeing(number, model, mesh((4,)), **options)
        assert devices_of(jax.tree.leaves(nnx.state(trained, nnx.Param))[0])[0] == 4

    split = agreeing("wide", lambda: Wide(True), mesh((2, 2)))
    assert devices_of(split.up.kernel[...]) == (4, (3, 4))
    assert devices_of(split.down.kernel[...]) == (4, (4, 1))

    typed = agreeing(
        "stateless",
        lambda: Wide(True, False, out_sharding=PartitionSpec("data", None)),
        mesh((2, 2), AxisType.Explicit),
        checkpoint_dir=folder / "typed",
        optimizer="adamw",
    )
    assert devices_of(typed.up.kernel[...]) == (4, (3, 4))

    by_hand = agreeing("wide", placed_by_hand, nullcontext())
    assert devices_of(by_hand.up.kernel[...]) == (4, (3, 2))

    def in_batches(shape, **more):
        options = {"schedule": "constant", "batch_size": 8, "validation": None}
        return fit(lambda: Wide(True), mesh(shape), **options, **more).weights

    whole = in_batches((2, 2))
    in_batches((2, 2), steps=8, checkpoint_dir=folder / "same")
    if hosts.is_primary():
        shutil.copytree(folder / "same", folder / "other")
    hosts.barrier()
    oracles.assert_close(in_batches((2, 2), checkpoint_dir=folder / "same"), whole, 0)
    oracles.assert_close(in_batches((1, 4), checkpoint_dir=folder / "other"), whole, 2e-5)

    models = {}

    def watch(event):
        if event.step % 12 == 0:  # from the middle of a chunk, and on one host alone
            models[event.step] = np.asarray(event.model(np.ones((2, 3), np.float32)))

    callbacks = [watch] if hosts.is_primary() else []
    agreeing("long", lambda: Wide(True), mesh((2, 2)), callbacks=callbacks, **long_run())
    if hosts.is_primary():
        oracles.assert_close(models[12], wanted["at step 12"], 2e-5)

    if jax.process_count() > 1:
        agreeing("wide", lambda: Wide(False), nullcontext())  # each host on a device of its own
    sharing.MIN_SHARED_WORK = 0  # as a large fit is shared out unasked
    agreeing("wide", lambda: Wide(False), nullcontext())


if __name__ == "__main__":
    pickled, folder, *job = sys.argv[1:]
    if job:
        address, number = job
        jax.distributed.initialize(
            coordinator_address=address,
            num_processes=2,
            process_id=int(number),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    check(pickle.loads(Path(pickled).read_bytes()), Path(folder))
