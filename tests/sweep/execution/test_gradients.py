"""A table with derivative targets, in units that the scaling must carry through."""

import jax
import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan

X = np.random.default_rng(0).normal(size=(50, 3)) * [0.01, 0.01, 300] + [1, 1, -2000]
SWAP = {"generators": [{"perm": [1, 0, 2], "output_perm": [1, 0]}]}


def function(x):
    return 50 * jax.numpy.sin(100 * x[:2] + x[2] / 300) + 1e4


with jax.enable_x64():
    ARRAYS = {"x": X, "y": jax.vmap(function)(X), "g": jax.vmap(jax.jacfwd(function))(X)}
    ARRAYS = jax.device_get(ARRAYS)


def config(data=(), **tables):
    data = {"gradients": "g", "split": "tail", "test": 10, "validation": 10, **dict(data)}
    model = {"width": 6, "activation": "tanh", "dtype": "float64"}
    return {"data": data, "symmetry": SWAP, "model": model} | tables


def errors(predictor, x, y, g):
    """Of the values and the gradients, in the file's units."""
    with jax.enable_x64():
        return predictor(x) - y, np.asarray(jax.vmap(jax.jacfwd(predictor))(x)) - g


@pytest.mark.costly
@pytest.mark.parametrize(
    ("kind", "train"),
    [
        ("averaged", {"optimizer": "lm"}),
        pytest.param("augmented", {"optimizer": "lm"}, marks=pytest.mark.slow),
        pytest.param("augmented", {"batch_size": 32, "steps": 1500}, marks=pytest.mark.slow),
    ],
)
def test_the_results_are_the_errors_of_the_loaded_model(kind, train, tmp_path):
    train = {"steps": 60, "gradient_weight": 0.5, "check_symmetry": False} | train
    tables, events = config(train=train, sweep={"kind": [kind]}), []
    row = gq.run_sweep(tables, tmp_path, ARRAYS, report=False, callbacks=[events.append]).iloc[0]
    predictor = gq.load(tmp_path)
    x, y, g = (ARRAYS[key][:30] for key in "xyg")
    if kind == "augmented":
        x, y, g = map(
            np.vstack, [(x, x[:, [1, 0, 2]]), (y, y[:, ::-1]), (g, g[:, ::-1][..., [1, 0, 2]])]
        )
    values, slopes = errors(predictor, x, y, g)
    x_scale, y_scale = predictor.scaling.x_scale, predictor.scaling.y_scale
    term = np.square(slopes * x_scale / y_scale[:, None]).mean()
    assert row["objective"] == pytest.approx(np.square(values / y_scale).mean() + 0.5 * term, 1e-6)
    assert events[-1].terms["gradients"] == pytest.approx(
        0.5 * term, 0.5 if "batch_size" in train else 1e-6
    )
    assert term < 0.1 * np.square(g * x_scale / y_scale[:, None]).mean()
    tested = errors(predictor, *(ARRAYS[key][-10:] for key in "xyg"))[1]
    assert row["test_gradient_rmse"] == pytest.approx(np.square(tested).mean() ** 0.5, 1e-6)
    # Runs are compared under the default weight, whatever their own is.
    y, g = ARRAYS["y"][:30] / y_scale, ARRAYS["g"][:30] * x_scale / y_scale[:, None]
    values, slopes = errors(predictor, *(ARRAYS[key][30:40] for key in "xyg"))
    term = np.square(slopes * x_scale / y_scale[:, None]).mean() / np.square(g).mean()
    wanted = np.square(values / y_scale).mean() + y.var(axis=0).mean() * term
    assert row["val_loss"] == pytest.approx(wanted, 1e-6)


@pytest.mark.parametrize(
    ("tables", "arrays", "message"),
    [
        (config(), {"g": ARRAYS["g"][:, 0]}, r"3 column.* 2 target.* 3 input"),
        (config(), {"g": ARRAYS["g"].swapaxes(1, 2)}, "a transposed array"),
        (config({"gradients": ["y"]}), {}, "in data.targets and data.gradients"),
        (config({"task": "classification"}), {}, "classes have no gradients"),
        (config(), {"site": np.array(["a", "b"] * 25)}, "'site' holds categories"),
        (config({"gradients": None}, train={"gradient_weight": 1}), {}, "needs gradients"),
    ],
)
def test_bad_gradients_are_refused(tables, arrays, message, tmp_path):
    with pytest.raises(gq.InputError, match=message):
        gq.run_sweep(tables | {"symmetry": {}}, tmp_path, ARRAYS | arrays)


def test_columns_of_gradients_are_no_inputs():
    frame = pd.DataFrame(X.repeat(2, axis=1)[:, :5], columns=["a", "dy/da", "b", "dy/db", "y"])
    tables = {"data": {"targets": ["y"], "gradients": ["dy/da", "dy/db"]}}
    data = plan(read_config(tables), frame).dataset
    assert data.schema.inputs == ["a", "b"]
    assert "in the inputs 'a', 'b', in that order" in data.notes[-1]
