"""A classifier with all that a long run uses. As a program, it is killed at a given step."""

import os
import signal
import sys

import jax
import numpy as np
import optax
from flax import nnx

import gequiv as gq


class Classifier(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Linear(3, 16, use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(16, momentum=0.9, rngs=rngs)
        self.drop, self.last = nnx.Dropout(0.1, rngs=rngs), nnx.Linear(16, 3, rngs=rngs)

    def __call__(self, x):
        return self.last(self.drop(nnx.relu(self.norm(self.first(x["point"] * x["sign"])))))


def rows(count, seed):
    point = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    return {"point": point, "sign": np.ones((count, 1), np.float32)}, point.argmax(axis=1)


def jitter(key, x, y):
    return x | {"point": x["point"] + 0.05 * jax.random.normal(key, x["point"].shape)}, y


def fit(**more):
    return gq.fit(
        Classifier(nnx.Rngs(0)),
        *rows(250, 0),
        validation=rows(100, 1),
        loss=lambda logits, y: optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(),
        metrics={"accuracy": lambda logits, y: logits.argmax(axis=1) == y},
        epochs=40,
        batch_size=32,
        augment=jitter,
        ema=0.99,
        warmup=10,
        **more,
    )


if __name__ == "__main__":

    def kill(event):
        if event.step >= int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)

    fit(checkpoint_dir=sys.argv[1], checkpoint_every=0, callbacks=[kill])
