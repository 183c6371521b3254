"""A user's own modules as kinds."""

import json
import shutil
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.datasets.columns.layout import RowLayout
from gequiv.models.architectures.base import DataSymmetry
from gequiv.models.architectures.user_module import ModuleArchitecture
from gequiv.signature import traces
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.plan import plan
from tests.sweep.configs import table, table_config


def body(inputs, outputs, run, rngs, activation=jnp.tanh, rate=0.1):
    dtype = {"param_dtype": run.dtype}
    return nnx.Sequential(
        nnx.Linear(inputs, run.width, use_bias=False, **dtype, rngs=rngs),
        nnx.BatchNorm(run.width, momentum=0.9, **dtype, rngs=rngs),
        activation,
        nnx.Dropout(rate, rngs=rngs),
        nnx.Linear(run.width, outputs, **dtype, rngs=rngs),
    )


def stateful(rep_in, rep_out, run, rngs, **options):
    return body(rep_in.dim, rep_out.dim, run, rngs, **options)


def mirrored(rep_in, rep_out, run, rngs):
    return gq.nn.Symmetrize(stateful(rep_in, rep_out, run, rngs), rep_in, rep_out)


def barron(rep_in, rep_out, run, rngs):
    return gq.nn.GroupAveragedMLP(rep_in, run.width, rep_out, run.activation, rngs=rngs)


MODELS = {"stateful": stateful, "mirrored": mirrored, "barron": barron}
GRID = table_config(kind=["plain", "stateful", "mirrored"], seed=[0, 1, 2])


def sweep(tables, folder, models=MODELS, **options):
    return gq.run_sweep(tables, folder, table(), models=models, **{"report": False} | options)


def packs(folder):
    return [pack["runs"] for pack in json.loads((folder / "manifest.json").read_text())["packs"]]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    return folder, sweep(GRID, folder, report=True)


@pytest.mark.costly
def test_seeds_share_a_pack_and_each_trains_as_fit_would(grid):
    folder, results = grid
    assert sorted(map(len, packs(folder))) == [3, 3, 3]
    row = results.query("kind == 'stateful' and seed == 2").iloc[0]
    predict, frame = gq.load(folder, row["run"], models=MODELS), table()
    x = np.column_stack([frame["left"], pd.get_dummies(frame["mood"]), frame["right"]])
    scaling = predict.scaling
    x = ((x - scaling.x_shift) / scaling.x_scale).astype(np.float32)
    y = (frame[["energy"]].to_numpy() - scaling.y_shift) / scaling.y_scale
    run = gq.Run("stateful", 4, 1, 70, "silu", "adam", 200, 0.0, 0.01, 2)
    assert run.id == row["run"]
    wanted = gq.fit(body(4, 1, run, nnx.Rngs(2)), x[:70], y[:70], steps=200).model
    wanted.eval()
    np.testing.assert_allclose(predict.model(x), wanted(x), atol=2e-3)
    errors = (predict.predict(frame)["energy"] - frame["energy"])[90:] ** 2
    assert row["test_mse"] == pytest.approx(errors.mean(), rel=1e-4)
    assert (row["parameters"], np.isnan(row["path_norm"])) == (29, True)


def test_a_kind_counts_as_equivariant_if_it_measures_so(grid):
    folder, results = grid
    assert gq.load(folder, models=MODELS).config["model"]["kind"] == "mirrored"
    assert list(results["equivariance_error"] < 1e-5) == [False] * 6 + [True] * 3
    page = (folder / "report.html").read_text()
    assert all(kind in page for kind in ("stateful", "mirrored"))
    assert "mirrored" in gq.report.summarize(folder)


def test_a_run_directory_imports_no_code(grid):
    folder, results = grid
    with pytest.raises(gq.InputError, match=r"models=\{'mirrored': ...\}, or --models"):
        gq.load(folder)
    assert gq.load(folder, results["run"][0]).config["model"]["kind"] == "plain"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda *given: stateful(*given, activation=jax.nn.relu), "another function"),
        (barron, "other shapes"),
    ],
)
def test_another_model_of_the_same_name_is_refused(grid, other, message):
    folder, results = grid
    models = MODELS | {"stateful": other}
    with pytest.raises(gq.InputError, match=message):
        gq.load(folder, results["run"][3], models=models)
    with pytest.raises(gq.InputError, match=message):
        sweep(GRID, folder, models)


def test_a_sweep_does_not_resume_with_another_dropout_rate(grid):
    with pytest.raises(gq.InputError, match=r"rate was 0\.1, and is now 0\.2"):
        sweep(GRID, grid[0], MODELS | {"stateful": partial(stateful, rate=0.2)})


def test_the_probe_is_on_training_rows(grid):
    stored = json.loads((grid[0] / "manifest.json").read_text())["packs"]
    rows = np.array(next(pack["signature"]["rows"] for pack in stored if "signature" in pack))
    assert np.corrcoef(rows[:, 0], table()["left"][: len(rows)])[0, 1] > 0.9999


def architecture(factory=stateful, **options):
    run = gq.Run("mine", 4, 1, 70, "silu", "adam", 200, 0.0, 0.01, 0)
    rep = gq.groups.symmetric(2).natural()
    symmetry = DataSymmetry(rep, rep, ("a", "b"), RowLayout())
    return ModuleArchitecture(partial(factory, **options), run, symmetry)


def signature(*given, **options):
    rows = np.random.default_rng(0).normal(size=(7, 2))
    return json.loads(json.dumps(architecture(*given, **options).signature(rows).to_json()))


@pytest.mark.filterwarnings("error")
def test_a_change_that_shows_only_in_training_stops_a_resume_and_not_a_load():
    stored = signature()
    architecture(activation=lambda x: jnp.tanh(x)).require_same(stored, "m", resuming=True)
    architecture(rate=0.2).require_same(stored, "mine")
    with pytest.raises(gq.InputError, match="rate was"):
        architecture(rate=0.2).require_same(stored, "mine", resuming=True)


def test_a_slight_change_is_refused_on_another_device_too(monkeypatch):
    stored = signature(activation=lambda x: jax.nn.relu(x))
    monkeypatch.setattr(traces, "platform", lambda: "gpu")
    architecture(activation=lambda x: jnp.maximum(x, 0)).require_same(stored, "mine")
    with pytest.raises(gq.InputError, match="another function"):
        architecture(activation=lambda x: jax.nn.leaky_relu(x)).require_same(stored, "mine")


@pytest.mark.costly
def test_a_stopped_sweep_ends_with_the_same_files(grid, tmp_path, sigterm_after, monkeypatch):
    """Its packs take turns, as on an accelerator, so the second is compiled from shapes alone."""
    hardware = replace(Hardware.here(), workers=1)
    monkeypatch.setattr(Hardware, "here", lambda: hardware)
    tables = table_config(kind=["plain", "stateful"], seed=[0, 1, 2])
    sigterm_after(2)
    with pytest.raises(gq.Interrupted):
        sweep(tables | {"train": tables["train"] | {"checkpoint_every": 0}}, tmp_path)
    sweep(tables, tmp_path)
    left_out = tuple(grid[1].query("kind == 'mirrored'")["run"])
    for name in ("results.csv", "history.csv"):
        lines = (grid[0] / name).read_text().splitlines()
        wanted = [line for line in lines if not line.startswith(left_out)]
        assert (tmp_path / name).read_text().splitlines() == wanted


def test_it_exports_a_function_and_no_matrices(grid, tmp_path):
    predict, x = gq.load(grid[0], models=MODELS), np.array([[40.0, 1, 0, 55], [61, 0, 1, 48]])
    gq.export(grid[0], tmp_path / "m.jax", dtype="float32", models=MODELS)
    function = jax.export.deserialize(bytearray((tmp_path / "m.jax").read_bytes()))
    np.testing.assert_allclose(function.call(x), predict(x), rtol=0, atol=1)  # float32 at 1e7
    with pytest.raises(gq.InputError, match=r"\.jax or \.onnx file"):
        gq.export(grid[0], tmp_path / "m.npz", models=MODELS)


def test_it_exports_to_onnx(grid, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    predict, x = gq.load(grid[0], models=MODELS), np.array([[40.0, 1, 0, 55], [61, 0, 1, 48]])
    gq.export(grid[0], tmp_path / "m.onnx", dtype="float32", models=MODELS)
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    (y,) = session.run(None, {session.get_inputs()[0].name: x.astype(np.float32)})
    np.testing.assert_allclose(y, predict(x), rtol=0, atol=1)


@pytest.mark.costly
def test_init_from_brings_the_batch_statistics(grid, tmp_path):
    row, tables = grid[1].iloc[4], table_config(kind=["stateful"], optimizer=["lbfgs"])
    shutil.copytree(grid[0], tmp_path / "first")
    tables["train"] = {"steps": 1, "init_from": str(tmp_path / "first"), "init_run": row["run"]}
    after = sweep(tables, tmp_path / "second").iloc[0]
    assert row["train_mse"] / 2 < after["train_mse"] < row["train_mse"]


def test_models_that_train_differently_share_no_pack():
    def seeded(rep_in, rep_out, run, rngs):
        return stateful(rep_in, rep_out, run, rngs, rate=0.5 * (run.seed == 2))

    config = read_config(table_config(kind=["seeded"], seed=[0, 1, 2]))
    planned = plan(config, table(), {"seeded": seeded})
    assert [len(pack.runs) for pack in make_packs(planned, planned.runs, Hardware.here())] == [2, 1]


class Annealed(nnx.Linear):
    """Its setting shows only once an integer has counted up."""

    def __init__(self, rep_in, rep_out, run, rngs):
        super().__init__(rep_in.dim, rep_out.dim, rngs=rngs)
        self.count, self.total = nnx.Variable(jnp.zeros((), int)), run.steps

    def __call__(self, x):
        self.count[...] += 1
        return super().__call__(x) * jnp.where(self.count[...] > self.total // 2, 0.5, 1.0)


def test_a_run_never_trains_with_anothers_constants(tmp_path):
    both, alone = (
        sweep(table_config(kind=["mine"], steps=steps), tmp_path / str(steps), {"mine": Annealed})
        for steps in ([20, 200], [200])
    )
    assert both["train_mse"][1] == pytest.approx(alone["train_mse"][0], rel=1e-4)
    assert len(packs(tmp_path / "[20, 200]")) == 2


def centred(*given):
    return nnx.Sequential(lambda x: x - x.mean(axis=0, keepdims=True), stateful(*given))


@pytest.mark.costly
def test_one_of_gequivs_nets_keeps_its_penalty_solvers_and_matrices(tmp_path):
    tables = table_config(kind=["barron"], optimizer=["adam", "lm"], penalty=[1e-6])
    results = sweep(tables, tmp_path / "run")
    assert results["test_relative_rmse"][1] < results["test_relative_rmse"][0] < 0.2
    predict = gq.load(tmp_path / "run", models=MODELS)
    assert results["path_norm"][1] == pytest.approx(float(gq.path_norm(predict.model)), rel=1e-5)
    gq.export(tmp_path / "run", tmp_path / "m.npz", models=MODELS)
    saved, x = np.load(tmp_path / "m.npz"), np.array([[40.0, 1, 0, 55]])
    hidden = x @ saved["W0"] + saved["b0"]
    wanted = hidden / (1 + np.exp(-hidden)) @ saved["W1"] + saved["b1"]
    np.testing.assert_allclose(predict(x), wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("models", "train", "message"),
    [
        ({"mine": lambda *a: body(4, 2, *a[2:])}, {}, r"returns shape \(7, 2\).*rep_out.dim"),
        ({"mine": lambda *a: body(3, 1, *a[2:])}, {}, "cannot take the inputs"),
        ({"mine": centred}, {}, "mixes the rows"),
        (
            {"mine": lambda *a: nnx.Linear(4, 1, param_dtype=jnp.complex64, rngs=a[3])},
            {},
            "complex",
        ),
        ({"mine": lambda *a: jnp.tanh}, {}, "must return a Flax NNX module"),
        ({"mine": lambda rep_in, rep_out: None}, {}, r"\(rep_in, rep_out, run, rngs\)"),
        ({"mine": nnx.Dropout(0.1)}, {}, "must be a function"),
        ({"mine": stateful}, {"penalty": 1e-3}, "path norm"),
        ({"mien": stateful}, {}, "Did you mean 'mien'"),
        ({"len": stateful}, {}, "built-in kind"),
        ({"=1+1": stateful}, {}, "cannot name a model"),
        ([stateful], {}, "takes a dict"),
    ],
)
def test_a_bad_model_is_refused_before_anything_is_written(models, train, message, tmp_path):
    with pytest.raises(gq.InputError, match=message):
        sweep(table_config(kind=["mine"]) | {"train": train}, tmp_path / "run", models)
    assert not (tmp_path / "run").exists()
