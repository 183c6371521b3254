import json
import shutil
import threading
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.api import sweeping
from gequiv.config.reading import read_config
from gequiv.datasets.synthetic.target import Target
from gequiv.models.architectures.base import Architecture
from gequiv.store.writers import TOKEN
from gequiv.sweep.execution import engine
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.plan import plan
from gequiv.train.problem import sharing
from gequiv.train.runtime import program
from gequiv.train.runtime.driver import Driver
from gequiv.train.settings import AUTO_PENALTIES
from tests import oracles
from tests.devices import pretend
from tests.sweep.configs import SWAP, config, table, table_config

ERRORS = ["train_mse", "val_mse", "test_mse", "excess_risk", "path_norm", "parameters", "neurons"]


def sweep(tables, folder, data=None):
    return gq.run_sweep(tables, folder, data, report=False).set_index("run")


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != TOKEN}


def assert_same_runs(some, others):
    pd.testing.assert_frame_equal(some[ERRORS], others.loc[some.index, ERRORS], rtol=2e-4)


@pytest.fixture(scope="module")
def swept_once(tmp_path_factory):
    """Gives a config's folder and results, which tests may only read. Ask before any patch."""
    done = {}

    def swept(tables):
        if (key := json.dumps(tables, sort_keys=True)) not in done:
            folder = tmp_path_factory.mktemp("swept")
            done[key] = folder, sweep(tables, folder)
        return done[key]

    return swept


def penalised(model=(), train=(), **lists):
    """Two devices cannot share its rows evenly."""
    return config({"samples": 41}, model, {"penalty": 1e-3, **dict(train)}, **lists)


SIZES = {"width": [4, 6], "samples": [41, 70]}
SHORT_ORBITS = [{"count": 1}, {"count": 1, "stabilizer": [[0, 0]]}]
EXCHANGE = {"optimizer": "exchange", "steps": 80}
slow = pytest.mark.slow


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "train"),
    [
        ({"activation": "sigmoid"}, {"optimizer": "sgd"}),
        ({"kind": "len", "orbits": SHORT_ORBITS}, {"batch_size": 8}),
        pytest.param({"kind": "len", "depth": 2}, {"optimizer": "adamw"}, marks=slow),
        pytest.param({"depth": 2}, {"patience": 8}, marks=slow),
        pytest.param({"kind": "augmented"}, {}, marks=slow),
        pytest.param({"kind": "augmented"}, {"batch_size": 8}, marks=slow),
        pytest.param({"kind": "plain"}, {"optimizer": "lbfgs"}, marks=slow),
        pytest.param({}, {"optimizer": "lm"}, marks=slow),
        ({}, EXCHANGE),
        pytest.param({"kind": "plain", "activation": "relu"}, EXCHANGE, marks=slow),
        pytest.param({"kind": "len", "orbits": SHORT_ORBITS}, EXCHANGE, marks=slow),
        pytest.param({}, EXCHANGE | {"optimizer": "exchange+lm"}, marks=slow),
    ],
)
def test_a_packed_run_matches_the_same_run_alone(model, train, swept_once):
    packed_folder, packed = swept_once(penalised(model, train, **SIZES))
    assert len(json.loads((packed_folder / "manifest.json").read_text())["packs"]) == 1
    lone_folder, alone = swept_once(penalised(model, train))
    assert_same_runs(alone, packed)
    x = np.random.default_rng(0).normal(size=(5, 2))
    twins = (gq.load(folder, alone.index[0]) for folder in (packed_folder, lone_folder))
    oracles.assert_close(*(predict(x) for predict in twins), 1e-3)
    exact = packed["equivariance_error"] < 1e-5
    assert (exact == packed["kind"].isin(["averaged", "len"])).all()


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    tables = config(train={"batch_size": 16}, width=[2, 4], seed=[0, 1, 2])
    folder = tmp_path_factory.mktemp("grid")
    return tables, folder, sweep(tables, folder)


def test_each_seed_of_a_pack_has_its_own_rows(grid):
    tables, folder, results = grid
    data = plan(read_config(tables)).dataset
    for seed in (0, 2):
        row = results[results["seed"] == seed].iloc[0]
        x, y, *_ = data.training_rows(40, seed)
        error = np.square(gq.load(folder, row.name)(x) - y).mean()
        assert row["train_mse"] == pytest.approx(error, rel=1e-4)


@pytest.mark.costly
def test_the_accelerators_vmap_gives_what_the_cpus_map_does(grid, tmp_path, monkeypatch):
    pretend(monkeypatch, trains_runs_in_turn=False)
    assert_same_runs(sweep(grid[0], tmp_path), grid[2])


@slow
def test_the_exchange_gives_the_same_under_vmap(swept_once, tmp_path, monkeypatch):
    tables = penalised(train=EXCHANGE | {"optimizer": "exchange+lm"}, **SIZES)
    _, mapped = swept_once(tables)
    pretend(monkeypatch, trains_runs_in_turn=False)
    assert_same_runs(sweep(tables, tmp_path), mapped)


@pytest.mark.parametrize(
    "train",
    [{}, pytest.param({"optimizer": "lm"}, marks=slow), pytest.param(EXCHANGE, marks=slow)],
    ids=["adam", "lm", "exchange"],
)
@pytest.mark.usefixtures("two_devices")
def test_a_large_lone_run_shares_its_rows_between_devices(train, swept_once, tmp_path, monkeypatch):
    tables = penalised(train=train)
    _, wanted = swept_once(tables)
    sums, psum = [], jax.lax.psum
    monkeypatch.setattr(sharing, "MIN_SHARED_WORK", 0)
    monkeypatch.setattr(jax.lax, "psum", lambda *a: sums.append(a) or psum(*a))
    assert_same_runs(sweep(tables, tmp_path), wanted)
    assert sums


@pytest.mark.parametrize("error", [jax.errors.JaxRuntimeError, ValueError])
def test_a_pack_that_runs_out_of_memory_shrinks_and_retries(error, grid, tmp_path, monkeypatch):
    compiled = program.Program.compiled

    def within(limit):
        def attempt(self, states, jobs, lanes):
            if lanes > limit:
                raise error("RESOURCE_EXHAUSTED: Out of memory")
            return compiled(self, states, jobs, lanes)

        monkeypatch.setattr(program.Program, "compiled", attempt)

    within(4)
    with pytest.warns(UserWarning, match="3 runs at a time"):
        assert_same_runs(sweep(grid[0], tmp_path / "a"), grid[2])
    assert json.loads((tmp_path / "a/manifest.json").read_text())["packs"][0]["lanes"] == 3
    within(0)
    with (
        pytest.warns(UserWarning, match="memory"),
        pytest.raises(gq.LimitError, match="batch_size"),
    ):
        sweep(grid[0], tmp_path / "b")


def test_an_interrupted_sweep_ends_with_the_same_files(grid, tmp_path, sigterm_after):
    tables, folder, _ = grid
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        sweep(tables | {"train": tables["train"] | {"checkpoint_every": 0}}, tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["status"]) == {"unfinished"}
    with pytest.raises(gq.InputError, match="resume"):
        gq.load(tmp_path)
    sweep(tables, tmp_path)
    for name in ("results.csv", "history.csv"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_added_values_train_only_the_new_runs(grid, tmp_path):
    tables, folder, before = grid
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    saved = contents(tmp_path / "checkpoints")
    after = sweep(tables | {"sweep": {"width": [2, 4], "seed": [3, 0, 1, 2]}}, tmp_path)
    assert (len(after), set(after["status"])) == (8, {"done"})
    pd.testing.assert_frame_equal(after.loc[before.index], before, check_exact=True)
    assert saved.items() < contents(tmp_path / "checkpoints").items()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train", {"steps": 21}, "steps was 20 and is now 21"),
        ("train", {"patience": 5}, "patience was not set"),
        ("data", {"noise": 0.2}, "data.noise was 0.1"),
        ("sweep", {"seed": [0, 1]}, r"seed was \[0, 1, 2\]"),
        ("symmetry", {"generators": [{"sign": [-1, -1]}]}, "symmetry has changed"),
    ],
)
def test_a_change_is_refused_by_name(grid, name, change, message):
    tables, folder, _ = grid
    before = contents(folder)
    with pytest.raises(gq.InputError, match=message):
        sweep(tables | {name: tables.get(name, {}) | change}, folder)
    assert contents(folder) == before


def test_a_damaged_last_checkpoint_is_trained_again(grid, tmp_path):
    tables, folder, _ = grid
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(next(tmp_path.glob("checkpoints/*/*/state")))
    with pytest.raises(gq.InputError, match="damaged.*resume"):
        gq.load(tmp_path)
    with pytest.warns(UserWarning, match="damaged"):
        sweep(tables, tmp_path)
    assert (tmp_path / "results.csv").read_bytes() == (folder / "results.csv").read_bytes()


def test_other_files_are_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(gq.InputError, match="holds other files"):
        sweep(config(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_diverged_run_leaves_its_neighbours_alone(tmp_path):
    def results(name, other):
        tables = config(train={"optimizer": "sgd"}, learning_rate=[0.01, other], seed=[0, 1])
        return sweep(tables, tmp_path / name)

    wild, calm = results("wild", 1e9), results("calm", 0.02)
    assert list(wild["status"]) == ["done", "done", "diverged", "diverged"]
    assert list(wild.pop("chosen")) == [True, True, False, False]
    pd.testing.assert_frame_equal(
        wild[:2], calm[wild.columns][:2], check_exact=True, check_dtype=False
    )
    with pytest.raises(gq.InputError, match="diverged"):
        gq.load(tmp_path / "wild", wild.index[2])


@pytest.mark.costly
def test_a_path_norm_that_overflows_by_depth_alone_is_no_divergence(tmp_path):
    deep = {"kind": "plain", "depth": 36, "width": 256}
    row = sweep(config(model=deep, train={"steps": 1, "learning_rate": 1e-5}), tmp_path).iloc[0]
    assert (row["status"], row["path_norm"]) == ("done", np.inf)


def test_errors_are_in_the_datas_units_and_the_directory_stands_alone(tmp_path):
    frame, path = table(), tmp_path / "t.csv"
    frame.to_csv(path, index=False)
    row = sweep(table_config(path), tmp_path / "run").iloc[0]
    frame.assign(energy=frame["energy"] + 1).to_csv(path, index=False)
    with pytest.raises(gq.InputError, match="data have changed"):
        sweep(table_config(path), tmp_path / "run")
    path.unlink()
    predict = gq.load((tmp_path / "run").rename(tmp_path / "moved"))
    errors = (predict.predict(frame[frame.columns[::-1]])["energy"] - frame["energy"]) ** 2
    wanted = [errors[:70].mean(), errors[70:90].mean(), errors[90:].mean()]
    assert list(row[["train_mse", "val_mse", "test_mse"]]) == pytest.approx(wanted, rel=1e-4)
    spread = frame["energy"][90:].var(ddof=0)
    assert row["test_relative_rmse"] == pytest.approx((wanted[2] / spread) ** 0.5, rel=1e-4)
    assert row["test_relative_rmse"] < 0.1
    assert row["val_loss"] == pytest.approx(wanted[1] / frame["energy"][:70].var(ddof=0), rel=1e-4)
    assert row["path_norm"] == pytest.approx(float(gq.path_norm(predict.model)), rel=1e-5)
    x = np.array([[40.0, 1, 0, 55]])
    assert predict.features == ["left", "mood=calm", "mood=wild", "right"]
    assert jax.jit(predict)(x) == pytest.approx(predict(x), abs=1)  # float32 at 1e7
    assert predict(x[:, [3, 1, 2, 0]]) == pytest.approx(predict(x), abs=1e-4)


def test_init_from_starts_where_a_run_ended(tmp_path):
    first = sweep(table_config(), tmp_path / "first", table())
    tables = table_config()
    tables["data"]["samples"] = 50
    tables["train"] = {"steps": 1, "learning_rate": 1e-9, "init_from": str(tmp_path / "first")}
    with pytest.raises(gq.InputError, match="width = 4, and this run has 5"):
        sweep(tables | {"sweep": {"width": [5]}}, tmp_path / "second", table())
    sweep(tables, tmp_path / "second", table())
    (tmp_path / "moved").mkdir()
    tables["train"]["init_from"] = str((tmp_path / "first").rename(tmp_path / "moved/first"))
    sweep(tables, tmp_path / "second", table())
    shutil.rmtree(tmp_path / "moved")
    second = sweep(tables | {"sweep": {"seed": [0, 1]}}, tmp_path / "second", table())
    assert list(second["test_mse"]) == pytest.approx([first["test_mse"].iloc[0]] * 2, rel=1e-4)


def test_penalty_rules(tmp_path):
    data = {"target": "example_5_1", "noise": 0.5}
    tables = config(
        data,
        {"width": 16, "activation": "relu"},
        {"steps": 300, "optimizer": "adam"},
        penalty=["auto", "theory", *AUTO_PENALTIES],
    )
    with pytest.warns(UserWarning, match="vacuous"):
        results = sweep(tables, tmp_path)
    auto, theory, fixed = results.iloc[0], results.iloc[1], results[2:]
    best = fixed.loc[fixed["val_loss"].idxmin()]
    assert list(auto[["penalty", *ERRORS]]) == list(best[["penalty", *ERRORS]])
    assert (auto["penalty_rule"], theory["penalty_rule"]) == ("auto", "theory")
    assert theory["path_norm"] < auto["path_norm"] / 10
    assert gq.load(tmp_path, auto.name).config["train"]["penalty"] == best["penalty"]


def test_classes_that_the_group_moves(tmp_path):
    frame = table(300).drop(columns=["energy", "mood"])
    frame["winner"] = np.where(frame["left"] > frame["right"], "L", "R")
    tables = table_config()
    tables["data"] |= {"targets": ["winner"], "task": "classification"}
    tables["symmetry"] = {"generators": [SWAP["generators"][0] | {"classes": [["L", "R"]]}]}
    row = sweep(tables, tmp_path, frame).iloc[0]
    got = gq.load(tmp_path).predict(frame)
    assert row["test_accuracy"] == (got["winner"] == frame["winner"])[-30:].mean() > 0.95
    swapped = gq.load(tmp_path).predict(frame.rename(columns={"left": "right", "right": "left"}))
    np.testing.assert_allclose(swapped["winner_prob_L"], got["winner_prob_R"], atol=1e-5)


def test_a_group_too_large_to_list(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 30))
    data = x, (x**2).mean(axis=1)
    tables = {"symmetry": {"group": "S30"}, "train": {"learning_rate": 0.1}}
    with pytest.raises(gq.LimitError, match="short orbits"):
        sweep(tables, tmp_path, data)
    model = {"kind": "len", "orbits": [{"feature": "x[0]", "count": 8}]}
    row = sweep(tables | {"model": model}, tmp_path, data).iloc[0]
    assert (row["width"], row["neurons"]) == (8, 240)
    assert row["test_relative_rmse"] < 0.3


def test_kinds_of_orbit_can_be_swept(tmp_path):
    tables = config(model={"kind": "len"}, orbits=[[{"count": 2}], SHORT_ORBITS])
    assert list(sweep(tables, tmp_path)["neurons"]) == [16, 12]
    assert list(sweep(tmp_path / "config.toml", tmp_path)["status"]) == ["done", "done"]
    assert gq.load(tmp_path).config["model"]["orbits"][0]["count"] in (2, 4)


def test_a_target_that_changed_in_one_corner_is_other_data(tmp_path):
    swap = gq.Rep.from_permutations([[1, 0]])
    plain = Target(lambda x: x.sum(axis=1), swap)
    edge = plain.domain.sample(256).sum(axis=1).max()
    bumped = Target(lambda x: x.sum(axis=1) + 0.5 * (x.sum(axis=1) > edge), swap)
    assert bumped.fingerprint == plain.fingerprint
    tables = config() | {"data": {"samples": 40}}
    assert sweep(tables, tmp_path, plain).equals(sweep(tables, tmp_path, plain))
    with pytest.raises(gq.InputError, match="target's values differ"):
        sweep(tables, tmp_path, bumped)


def test_answers_that_a_gpu_foresees_are_those_asked_one_by_one(tmp_path, monkeypatch):
    def swept(name, platform):
        calls, outputs = [], Architecture.outputs
        with monkeypatch.context() as patch:
            pretend(patch, has_cheap_calls=platform == "cpu")
            patch.setattr(Architecture, "outputs", lambda *a: calls.append(1) or outputs(*a))
            tables = config(kind=["plain"], samples=[40, 70])
            return sweep(tables, tmp_path / name), len(calls)

    (wanted, many), (got, few) = swept("singly", "cpu"), swept("together", "gpu")
    pd.testing.assert_frame_equal(got, wanted, rtol=1e-5, atol=1e-6)
    assert few == len(got) < many


def test_a_pack_trains_while_the_last_is_evaluated(tmp_path, monkeypatch):
    runs = threading.Semaphore(0)
    run, finish = Driver.run, engine.finish_pack
    hardware, waits = replace(Hardware.here(), workers=1), []

    def slowly(*arguments):
        if not waits:
            waits.append(None)
            waits.append(runs.acquire() and runs.acquire(timeout=60))
        return finish(*arguments)

    monkeypatch.setattr(Hardware, "here", lambda: hardware)
    monkeypatch.setattr(Driver, "run", lambda self: runs.release() or run(self))
    monkeypatch.setattr(engine, "finish_pack", slowly)
    results = sweep(config(kind=["plain", "averaged"]), tmp_path)
    assert waits == [None, True]
    assert list(results["status"]) == ["done", "done"]


def test_a_free_worker_imports_the_reports_libraries_and_cannot_fail_a_sweep(tmp_path, monkeypatch):
    threads = []

    def failing():
        threads.append(threading.current_thread())
        raise ImportError

    monkeypatch.setattr(sweeping, "import_libraries", failing)
    monkeypatch.setattr(sweeping, "write_report", lambda directory: None)
    sweep(config(), tmp_path / "unreported")
    for _ in range(2):  # the second has nothing to train
        assert gq.run_sweep(config(), tmp_path / "run").status.tolist() == ["done"]
    (thread,) = threads
    assert thread is not threading.main_thread()
