"""A TPU lacks float64."""

import tomllib

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.starter.config import starter_config
from tests.devices import abstract_device
from tests.sweep.configs import config

X = np.random.default_rng(0).normal(size=(8, 2))
FIX = 'in float64, which a TPU lacks.*JAX_PLATFORMS=cpu.*"adam"'
CASES = pytest.mark.parametrize(
    ("optimizer", "dtype", "cause"),
    [("lm", "float32", "The optimizer 'lm' computes"), ("adam", "float64", "The model is")],
)


@CASES
def test_fit_refuses_it(optimizer, dtype, cause, x64):
    model = nnx.Linear(2, 2, param_dtype=dtype, rngs=nnx.Rngs(0))
    with abstract_device("tpu"), pytest.raises(gq.InputError, match=f"{cause} {FIX}"):
        gq.fit(model, X, X, optimizer=optimizer, steps=1)


@CASES
def test_a_sweep_refuses_it_before_it_writes(optimizer, dtype, cause, tmp_path):
    tables = config(model={"dtype": dtype}, train={"optimizer": optimizer})
    with abstract_device("tpu"), pytest.raises(gq.InputError, match=f"{cause} {FIX}"):
        gq.run_sweep(tables, tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


@pytest.mark.costly
def test_a_run_in_float64_still_predicts(tmp_path):
    gq.run_sweep(config(model={"dtype": "float64"}), tmp_path, report=False)
    wanted = gq.load(tmp_path)(X)
    with abstract_device("tpu"):
        np.testing.assert_allclose(gq.load(tmp_path)(X), wanted, rtol=1e-12)


def test_a_starter_that_needs_it_says_so(tmp_path):
    positions = np.random.default_rng(0).normal(size=(40, 3, 3))
    np.savez(path := tmp_path / "a.npz", R=positions, E=positions.std((1, 2)), z=[8, 1, 1])
    text = starter_config(str(path))
    assert "molecule" in tomllib.loads(text)
    assert all(word in text for word in ("float64", "TPU", "JAX_PLATFORMS=cpu"))
