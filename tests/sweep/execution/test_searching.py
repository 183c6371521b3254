"""Runs of the kind "auto", from a config to a model."""

import json
import re
import shutil
import tomllib

import jax
import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.run_directory.manifest import Manifest
from gequiv.sweep.execution.judging import Judge
from gequiv.sweep.execution.preparation import Preparation
from gequiv.sweep.planning import candidates
from gequiv.sweep.planning.plan import plan
from tests import molecules
from tests.sweep.configs import SWAP, shown

MIRROR = {"generators": [{"cycles": [["left", "right"]], "negate": ["roll"]}]}
BARE = {"data": {"targets": ["power", "roll"]}, "symmetry": MIRROR}


def flights(rows, seed=0):
    rng = np.random.default_rng(seed)
    left, right = rng.uniform(-1, 1, (2, rows))
    power = 100 + np.exp(left) + np.exp(right) + rng.normal(0, 0.1, rows)
    roll = np.tanh(2 * (left - right)) + rng.normal(0, 0.1, rows)
    return pd.DataFrame({"left": left, "right": right, "power": power, "roll": roll})


TABLE, NEW = flights(100), flights(4000, seed=1)
INPUTS = NEW[["left", "right"]].to_numpy()


@pytest.fixture(scope="module", autouse=True)
def _few_small_candidates():
    with pytest.MonkeyPatch.context() as patch:
        small = {"PENALTIES": (1e-6,), "WEIGHT_DECAYS": (0.1, 0.5), "DEPTHS": (2,)}
        for name, value in (small | {"NEURONS": 16, "DEFAULT_WIDTH": 8}).items():
            patch.setattr(candidates, name, value)
        patch.setattr(candidates, "_steps", lambda run: 400)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, _few_small_candidates):
    gq.run_sweep(BARE, folder := tmp_path_factory.mktemp("auto") / "run", TABLE)
    return folder


def train(tables, folder, data=TABLE, **options):
    return gq.run_sweep(tables, folder, data, report=False, **options)


def search_of(folder):
    (search,) = Manifest.read(folder).searches.values()
    return search


def test_few_rows_make_one_run_that_trains_on_them_all(finished):
    (row,) = gq.report.read_results(finished).itertuples()
    assert (row.kind, row.status, row.samples) == ("auto", "done", 80)
    predictor, search = gq.load(finished), search_of(finished)
    errors = predictor(INPUTS) - NEW[["power", "roll"]].to_numpy()
    assert errors.std(axis=0).max() < 0.14  # the noise is 0.1
    mirrored = predictor(INPUTS[:, ::-1]) * [1, -1]
    np.testing.assert_allclose(mirrored, predictor(INPUTS), atol=1e-5)
    assert search.folds == 5
    assert row.val_loss <= min(candidate.loss for candidate in search.candidates) * (1 + 1e-6)


def test_the_model_is_the_weighted_sum_of_its_members(finished):
    predictor, members = gq.load(finished), search_of(finished).members
    assert len(predictor.model.members) == len(members) > 1
    parts = [member.share * gq.load(finished, member.run.id)(INPUTS) for member in members]
    rest = predictor(INPUTS) - sum(parts)
    assert np.ptp(rest, axis=0).max() < 1e-5
    scaling = predictor.scaling
    scaled = predictor.model(((INPUTS - scaling.x_shift) / scaling.x_scale).astype("f4"))
    whole = np.asarray(scaled) * scaling.y_scale + scaling.y_shift
    np.testing.assert_allclose(whole, predictor(INPUTS), atol=1e-5)
    np.testing.assert_allclose(jax.jit(predictor)(INPUTS.astype("f4")), whole, atol=1e-4)
    with pytest.raises(gq.InputError, match="path norm"):
        gq.path_norm(predictor.model)


def test_the_summarys_config_trains_the_best_single_net(finished, tmp_path):
    summary = gq.report.summarize(finished)
    tables = tomllib.loads(summary[summary.index("[model]") :].partition("\n\nNets tried")[0])
    name = re.search(r"loads as run (\w+)", summary)[1]
    search = search_of(finished)
    assert name == min(search.candidates, key=lambda candidate: candidate.loss).run.id
    alone = BARE | tables | {"data": BARE["data"] | {"validation": 0}}
    assert train(alone, tmp_path)["run"].tolist() == [name]
    np.testing.assert_allclose(
        gq.load(tmp_path)(INPUTS), gq.load(finished, name)(INPUTS), atol=1e-2
    )
    for text in shown(finished):
        assert f"compared {len(search.candidates)} nets on 5 folds" in text


@pytest.mark.parametrize("suffix", ["npz", "jax", "onnx"])
def test_exports(finished, tmp_path, suffix):
    runtime = pytest.importorskip("onnxruntime") if suffix == "onnx" else None
    gq.export(finished, path := tmp_path / f"model.{suffix}")
    if suffix == "npz":
        saved, got = np.load(path), INPUTS
        for n in range(saved["layers"]):
            got = (got / (1 + np.exp(-got)) if n else got) @ saved[f"W{n}"] + saved[f"b{n}"]
    elif suffix == "jax":
        function = jax.export.deserialize(bytearray(path.read_bytes()))
        with jax.enable_x64():
            got = function.call(INPUTS.astype(function.in_avals[0].dtype))
    else:
        session = runtime.InferenceSession(path)
        (port,) = session.get_inputs()
        (got,) = session.run(
            None, {port.name: INPUTS.astype("f8" if "double" in port.type else "f4")}
        )
    np.testing.assert_allclose(got, gq.load(finished)(INPUTS), atol=1e-4)


@pytest.mark.slow
def test_it_resumes_exactly_from_a_stop_in_every_stage(finished, tmp_path, sigterm_after):
    stages = set()
    for _ in range(100):
        sigterm_after(1)
        try:
            train(BARE | {"train": {"checkpoint_every": 60 if stages else 0}}, tmp_path)
            break
        except gq.Interrupted:
            stages.add(search_of(tmp_path).stage)
    assert stages == {"screening", "finals", "chosen"}
    for name in ("results.csv", "history.csv"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_what_a_directory_decided_outlasts_new_defaults(finished, tmp_path, monkeypatch):
    copy = shutil.copytree(finished, tmp_path / "run")
    monkeypatch.setattr(candidates, "DEPTHS", (7,))
    monkeypatch.setattr("gequiv.datasets.dataset.FEW_ROWS", 10)
    shutil.rmtree(copy / "checkpoints" / gq.load(copy).run)
    with pytest.raises(gq.InputError, match="missing or damaged"):
        gq.load(copy)
    train(BARE, copy)
    monkeypatch.delattr(Checkpoints, "start_save")
    train(copy / "config.toml", copy)
    assert (copy / "results.csv").read_bytes() == (finished / "results.csv").read_bytes()


@pytest.mark.slow
def test_test_rows_choose_nothing(tmp_path):
    tables = BARE | {"data": BARE["data"] | {"split": "tail", "test": 20}}
    spoilt = TABLE.assign(power=np.r_[TABLE["power"][:80], TABLE["power"][:20]])
    for name, table in ("clean", TABLE), ("spoilt", spoilt):
        train(tables, tmp_path / name, table)
    assert search_of(tmp_path / "clean") == search_of(tmp_path / "spoilt")


def test_init_from_goes_on_with_the_same_members(finished, tmp_path):
    source = shutil.copytree(finished, tmp_path / "source")
    tables = BARE | {"train": {"init_from": source, "steps": 1, "learning_rate": 1e-9}}
    train(tables, tmp_path / "more")
    shutil.rmtree(source)
    train(tables, tmp_path / "more")
    before, after = gq.load(finished), gq.load(tmp_path / "more")
    assert len(after.model.members) == len(before.model.members)
    np.testing.assert_allclose(after(INPUTS), before(INPUTS), atol=1e-5)
    assert "goes on with the" in gq.report.summarize(tmp_path / "more")
    tables["train"]["init_from"] = finished
    with pytest.raises(gq.InputError, match="init_from holds a net with width"):
        train(tables | {"model": {"kind": "auto", "width": 3}}, tmp_path / "narrow")
    tables["data"] = BARE["data"] | {"validation": 0}
    with pytest.raises(gq.InputError, match="init_from holds a net with kind = 'auto'"):
        train(tables | {"model": {"kind": "len"}}, tmp_path / "one")


def test_one_net_has_a_path_norm(tmp_path):
    model = {"kind": "auto", "orbits": [{"count": 4}], "depth": 1}
    tables = BARE | {"model": model, "train": {"weight_decay": 0.0, "steps": 200}}
    (norm,) = train(tables, tmp_path)["path_norm"]
    summary = gq.report.summarize(tmp_path)
    assert "set depth, orbits, steps, weight_decay for all" in " ".join(summary.split())
    assert (
        tomllib.loads(summary[summary.index("[model]") :].partition("\n\nNets")[0])["model"][
            "orbits"
        ]
        == model["orbits"]
    )
    model = gq.load(tmp_path).model
    (net,) = model.members
    assert search_of(tmp_path).members[0].run.steps == 200
    assert gq.path_norm(model) == pytest.approx(norm, rel=1e-5)
    assert gq.path_norm(net) * search_of(tmp_path).members[0].share == pytest.approx(norm, rel=1e-5)


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.costly
def test_noise_gets_the_constant_answer(tmp_path, task):
    noise = np.random.default_rng(3).random(100)
    table = TABLE[["left", "right"]].assign(y=noise if task == "regression" else 1 * (noise < 0.3))
    train({"data": {"targets": ["y"], "task": task, "test": 0}, "symmetry": SWAP}, tmp_path, table)
    answers = gq.load(tmp_path).predict(INPUTS).iloc[:, -1]
    np.testing.assert_allclose(answers, table["y"].mean(), atol=0.005)
    assert np.ptp(answers) == 0
    more = {"data": {"targets": ["y"], "task": task, "test": 0}, "symmetry": SWAP}
    with pytest.raises(gq.InputError, match="nothing to go on with"):
        train(more | {"train": {"init_from": tmp_path}}, tmp_path.with_name("more"), table)
    assert "No net beat it" in " ".join(gq.report.summarize(tmp_path).split())


def test_a_chance_gain_is_not_multiplied_by_copies_and_images():
    x = np.random.default_rng(0).normal(size=(30, 2))
    y = np.random.default_rng(1).normal(size=(30, 1))

    def share(x, y):
        tables = {"data": {"test": 0, "scale": "none"}, "symmetry": {"group": "S2"}}
        data = plan(read_config(tables), (x, y)).dataset
        scaling = gq.data.Scaling.fit(x, y, data.rep_in, data.rep_out, "none")
        judge = Judge(data, data.pool, [data.pool], Preparation(data.encoding(), scaling))
        return judge.shares([0.1 * data.pool.y]).item()  # which gains a fifth

    repeated = np.tile(y, (8, 1))
    assert share(np.tile(np.r_[x, x[:, ::-1]], (4, 1)), repeated) == 0
    assert share(np.random.default_rng(2).normal(size=(240, 2)), repeated) == 1


@pytest.mark.parametrize(("rows", "levels"), [(400, 8), (4000, 30)])
def test_the_categories_of_a_lone_column_are_learnt(tmp_path, rows, levels):
    rng = np.random.default_rng(0)
    shop, means = np.sort(rng.integers(levels, size=rows)), rng.normal(size=levels)
    table = pd.DataFrame({"shop": shop, "y": means[shop] + rng.normal(0, 0.1, rows)})
    train({"data": {"targets": ["y"], "categorical": ["shop"], "test": 0}}, tmp_path, table)
    errors = gq.load(tmp_path).predict(pd.DataFrame({"shop": range(levels)}))["y"] - means
    assert errors.abs().median() < 0.1  # validation rows may take a few shops away


def test_another_kind_joins_a_cross_validated_directory(finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "run")
    results = train(BARE | {"sweep": {"kind": ["auto", "plain"]}}, copy)
    assert results[["status", "samples"]].values.tolist() == [["done", 80]] * 2


def test_cross_validation_gives_intervals_without_test_rows(tmp_path):
    train(BARE | {"data": BARE["data"] | {"test": 0}}, tmp_path, flights(400))
    bounds = gq.load(tmp_path).predict(NEW, coverage=0.8)
    for name in ("power", "roll"):
        inside = NEW[name].between(bounds[f"{name}_low"], bounds[f"{name}_high"])
        assert inside.mean() == pytest.approx(0.8, abs=0.06)  # three standard errors


@pytest.mark.slow
def test_it_is_one_kind_among_others_in_a_sweep(tmp_path):
    tables = {"data": {"target": "swirl", "samples": 60}, "model": {"width": 4}}
    tables |= {"train": {"steps": 100}, "sweep": {"kind": ["plain", "auto"]}}
    events = []
    first = gq.run_sweep(tables, tmp_path, callbacks=[events.append])
    assert search_of(tmp_path).folds == 0
    assert {event.run for event in events} >= {t.id for t in search_of(tmp_path).trials}
    tables["sweep"]["seed"] = [0, 1]
    results = gq.run_sweep(tables, tmp_path)
    assert results["status"].tolist() == ["done"] * 4
    pd.testing.assert_frame_equal(results[results["seed"] == 0].reset_index(drop=True), first)
    assert "Gain of auto over plain" in gq.report.summarize(tmp_path)


@pytest.mark.slow
def test_a_molecule_is_judged_with_its_forces(tmp_path):
    arrays = molecules.sample(molecules.WATER, 60)
    tables = molecules.config(molecules.WATER[0])
    tables |= {"model": {"kind": "auto", "width": 4}, "train": {"steps": 30}}
    results = train(tables, tmp_path, arrays)
    assert {member.run.optimizer for member in search_of(tmp_path).members} == {"lm"}
    assert results["test_gradient_rmse"][0] < 0.05 * arrays["F"].std()
    table = gq.load(tmp_path).predict(arrays["R"], coverage=0.5)
    np.testing.assert_allclose(
        table.iloc[:, 1:10], arrays["F"].reshape(60, 9), atol=0.1 * arrays["F"].std()
    )
    assert list(table.columns[-2:]) == ["E_low", "E_high"]


@pytest.mark.slow
def test_a_run_diverges_only_if_all_its_candidates_do(tmp_path):
    tables = BARE | {"model": {"kind": "auto"}, "train": {"learning_rate": 1e30, "steps": 10}}
    assert gq.run_sweep(tables, tmp_path, TABLE)["status"].tolist() == ["diverged"]
    json.loads((tmp_path / "manifest.json").read_text(), parse_constant=pytest.fail)
