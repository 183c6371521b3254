"""A trained net's errors. The net runs on the device; all sums are taken in float64 on the host."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import jax
import numpy as np
from scipy import special

from gequiv.data.dataset import Dataset, Rows
from gequiv.data.scaling import Scaling
from gequiv.ops.equivariance import PROBE_ROWS, equivariance_error
from gequiv.ops.platform import platform
from gequiv.ops.types import Params
from gequiv.sweep.nets import Net
from gequiv.train.program import quick_jit

CPU_ROWS, ACCELERATOR_ROWS = 1024, 8192


@lru_cache(maxsize=64)
def _compiled(net: Net) -> Callable:
    return quick_jit(net.apply)


def outputs(net: Net, params: Params, x: np.ndarray) -> np.ndarray:
    """(rows, outputs) in float64. Rows go in chunks of one size, so one program serves all."""
    size = min(CPU_ROWS if platform() == "cpu" else ACCELERATOR_ROWS, 2**26 // net.neurons + 1)
    chunks = np.zeros((max(1, -(-len(x) // size)), size, x.shape[1]), net.param_dtype)
    chunks.reshape(-1, x.shape[1])[: len(x)] = x
    params = jax.device_put(params)
    parts = [_compiled(net)(params, chunk) for chunk in chunks]
    return np.concatenate(parts, dtype=float)[: len(x)]


class Evaluator:
    def __init__(self, dataset: Dataset) -> None:
        self._data = dataset

    @cached_property
    def _truth(self) -> np.ndarray | None:
        data = self._data
        return None if data.target is None or data.test is None else data.target(data.test[0])

    def metrics(
        self, net: Net, params: Params, scaling: Scaling, training: Rows, plus_one: bool
    ) -> dict[str, float]:
        data = self._data

        def predict(x: np.ndarray) -> np.ndarray:
            return outputs(net, params, (x - scaling.x_shift) / scaling.x_scale)

        terms = np.asarray(net.path_terms(params, float(plus_one)), float)
        found = {"path_norm": float(np.linalg.norm(terms))}
        for name, rows in (("train", training), ("val", data.validation), ("test", data.test)):
            if rows is not None:
                found |= self._errors(name, predict(rows[0]), rows[1], scaling)
        probe = (data.test or data.validation or training)[0][:PROBE_ROWS]
        found["equivariance_error"] = equivariance_error(predict, data.rep_in, data.rep_out, probe)
        return found

    def _errors(self, name: str, out: np.ndarray, y: np.ndarray, scaling: Scaling) -> dict:
        found = {}
        if self._data.task == "classification":
            loss = -(special.log_softmax(out, axis=1) * y).sum(axis=1).mean()
            found[f"{name}_accuracy"] = np.mean(out.argmax(axis=1) == y.argmax(axis=1))
            out = special.softmax(out, axis=1)
        y = (y - scaling.y_shift) / scaling.y_scale
        errors = np.square(out - y).mean(axis=0)
        found[f"{name}_mse"] = np.mean(errors * scaling.y_scale**2)
        if name == "val":
            found["val_loss"] = loss if self._data.task == "classification" else errors.mean()
        if name == "test" and (varies := np.ptp(y, axis=0) > 0).any():
            found["test_relative_rmse"] = np.mean(errors[varies] / y.var(axis=0)[varies]) ** 0.5
        if name == "test" and self._truth is not None:
            gaps = out * scaling.y_scale - (self._truth - scaling.y_shift)
            found["excess_risk"] = np.square(gaps).mean()
        return {key: float(value) for key, value in found.items()}
