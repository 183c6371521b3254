import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.sweep.configs import config, table, table_config

MANUAL = Path(__file__).parents[3] / "docs" / "exports.md"


def documented_forward():
    """The manual's NumPy forward pass."""
    code = re.search(r"^def forward\(.*?(?=^\S)", MANUAL.read_text(), re.S | re.M)[0]
    exec(code, namespace := {"np": np})
    return lambda path, x: namespace["forward"](np.load(path), x, lambda z: z / (1 + np.exp(-z)))


@pytest.mark.costly
@pytest.mark.parametrize("model", [{}, {"kind": "len", "depth": 2}, {"depth": 2}])
def test_both_forms_agree_with_predict(model, tmp_path):
    gq.run_sweep(config({"scale": "standard"}, model), tmp_path / "run", report=False)
    predict, x = gq.load(tmp_path / "run"), np.random.default_rng(0).normal(size=(7, 2))
    for name in ("m.npz", "m.jax"):
        gq.export(tmp_path / "run", tmp_path / name)
    oracles.assert_close(documented_forward()(tmp_path / "m.npz", x), predict(x), 1e-5)
    function = jax.export.deserialize(bytearray((tmp_path / "m.jax").read_bytes()))
    oracles.assert_close(function.call(x.astype(np.float32)), predict(x), 1e-5)
    s = predict.scaling
    scaled = jax.jit(lambda x: predict.model(x))((x - s.x_shift) / s.x_scale)
    oracles.assert_close(np.asarray(scaled) * s.y_scale + s.y_shift, predict(x), 1e-5)
    with pytest.raises(gq.InputError, match=r"\.npz.*\.jax"):
        gq.export(tmp_path / "run", tmp_path / "m.pt")


def test_outputs_are_moved_back_by_the_inverse_and_not_the_transpose(tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 2))
    tables = config(model={"depth": 2}, train={"steps": 1, "check_symmetry": False})
    generator = {"perm": [1, 0], "output_matrix": [[0, 2], [0.5, 0]]}
    tables |= {"data": {}, "symmetry": {"generators": [generator]}}
    gq.run_sweep(tables, tmp_path / "run", (x, x * [2, 1]), report=False)
    gq.export(tmp_path / "run", path := tmp_path / "m.npz")
    oracles.assert_close(documented_forward()(path, x), gq.load(tmp_path / "run")(x), 1e-5)


@pytest.mark.slow
def test_a_large_offset_is_exported_in_float64_and_runs_without_gequiv(tmp_path):
    gq.run_sweep(table_config(), tmp_path / "run", table(), report=False)
    with pytest.warns(UserWarning, match="float64"):
        gq.export(tmp_path / "run", tmp_path / "m.jax")
    script = (
        "import sys; sys.modules['gequiv'] = None; import jax, numpy;"
        "jax.config.update('jax_enable_x64', True);"
        "f = jax.export.deserialize(bytearray(open('m.jax', 'rb').read()));"
        "print(f.call(numpy.array([[40.0, 1, 0, 55]]))[0, 0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(gq.load(tmp_path / "run")([40, 1, 0, 55])[0], abs=1e-4)


@pytest.mark.slow
def test_a_net_on_a_set_is_exported_without_its_matrices(tmp_path):
    names, x = [f"x{i}" for i in range(200)], np.random.default_rng(0).normal(size=(60, 200))
    tables = table_config() | {
        "symmetry": {"generators": [{"cycles": [names[:2]]}, {"cycles": [names]}]},
        "model": {"kind": "len", "depth": 2, "orbits": [{"count": 16, "feature": "x0"}]},
        "train": {"steps": 3},
    }
    rows = pd.DataFrame(x, columns=names).assign(energy=np.square(x).mean(axis=1))
    gq.run_sweep(tables, tmp_path / "run", rows, report=False)
    gq.export(tmp_path / "run", path := tmp_path / "m.jax")
    assert path.stat().st_size < 10**6  # the middle layer's matrix takes 41 MB
    function = jax.export.deserialize(bytearray(path.read_bytes()))
    oracles.assert_close(function.call(x.astype(np.float32)), gq.load(tmp_path / "run")(x), 1e-5)


def test_a_model_with_one_derivative_is_exported_with_that(tmp_path):
    def doubled(x):
        return jax.lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, 2 * s[1]), (0, x))[1]

    once = jax.custom_vjp(doubled)
    once.defvjp(lambda x: (doubled(x), None), lambda _, slope: (doubled(slope),))
    models = {"loop": lambda a, b, run, rngs: nnx.Sequential(nnx.Linear(2, 1, rngs=rngs), once)}
    x = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    config = {"model": {"kind": "loop"}, "train": {"steps": 2}}
    gq.run_sweep(config, tmp_path / "run", (x, x[:, 0]), models=models, report=False)
    with pytest.warns(UserWarning, match="no second derivative"):
        gq.export(tmp_path / "run", tmp_path / "f.jax", models=models, dtype="float32")
    exported = jax.export.deserialize(bytearray((tmp_path / "f.jax").read_bytes())).call
    loaded = gq.load(tmp_path / "run", models=models)
    slopes = (jax.grad(lambda x, f=f: f(x).sum())(x) for f in (exported, loaded))
    np.testing.assert_allclose(*slopes, rtol=1e-5)
