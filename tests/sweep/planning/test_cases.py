"""Sweeps of the group, the noise and options. Each run is held against a sweep of it alone."""

import math
import tomllib

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.errors import InputError, LimitError
from gequiv.report.study import Study
from gequiv.report.text import searches
from gequiv.sweep.planning.plan import plan
from tests.sweep.configs import config

KINDS = ["plain", "averaged"]
X = np.random.default_rng(0).normal(size=(150, 4)) + np.arange(4)
TABLE = X, X.max(axis=1)


def barron(symmetry=None, data=(), **sweep):
    tables = config({"target": "barron", **dict(data)}, {"activation": "relu"}, **sweep)
    return tables | ({"symmetry": symmetry} if symmetry else {})


def matrices(rep):
    return {tuple(np.round(matrix, 9).ravel() + 0.0) for matrix in rep.matrices()}


def model_reps(tables, data=None):
    sweep = plan(read_config(tables), data)
    return {run.group: sweep.symmetry(run).rep_in for run in sweep.runs}


@pytest.mark.costly
def test_a_target_for_each_group_gives_the_runs_of_separate_sweeps(tmp_path):
    swept = {"group": ["C4", "C8"], "noise": [0.0, 0.3], "data.options.atoms": [2, 5]}
    results = gq.run_sweep(barron(kind=KINDS, **swept), tmp_path / "all", report=False)
    assert len(results) == 16
    assert (results["group_order"] == results["group"].str[1:].astype(int)).all()
    own = {"noise": 0.3, "options": {"atoms": 5, "domain": "ball"}}
    alone = gq.run_sweep(barron({"group": "C8"}, own, kind=KINDS), tmp_path / "one", report=False)
    same = results.query("group == 'C8' and noise == 0.3 and `data.options.atoms` == 5")
    for column in ("train_mse", "test_mse", "excess_risk"):
        np.testing.assert_allclose(same[column], alone[column], rtol=1e-4)
    loaded = gq.load(tmp_path / "all", same["run"].iloc[1])
    assert loaded.config == gq.load(tmp_path / "one", alone["run"][1]).config | {
        "symmetry": {"group": "C8"}
    }
    assert loaded.rep_in == gq.groups.plane_rotations(8)
    with pytest.raises(InputError, match="differ in group, and so in their data.*run='r"):
        gq.load(tmp_path / "all")


@pytest.mark.costly
def test_a_chain_has_one_target_and_one_baseline(tmp_path):
    tables = barron({"group": "C8"}, kind=KINDS, group=["C2", "C4"])
    gq.run_sweep(tables, tmp_path, report=False)
    tables["sweep"]["group"].append("C8")
    told = []
    results = gq.run_sweep(tables, tmp_path, report=False, callbacks=[told.append])
    assert results["group"].fillna("").tolist() == ["", "C2", "C4", "C8"]
    assert {event.run for event in told} == {results["run"][3]}
    target = gq.data.make_target("barron", declare=lambda _: gq.groups.plane_rotations(8))
    x = target.domain.sample(20_000, seed=5)
    for row in results.iloc[1:].itertuples():
        turns = gq.groups.plane_rotations(int(row.group_order))
        net = gq.load(tmp_path, row.run)
        assert matrices(net.rep_in) == matrices(turns)
        assert row.equivariance_error < 1e-5
        np.testing.assert_allclose(np.mean((net(x) - target(x)) ** 2), row.excess_risk, rtol=0.5)
        a, w, b = target.measure.a, target.measure.w, target.measure.b
        neurons = np.stack([a * np.maximum(x[:4000] @ g.T @ w.T + b, 0) for g in turns.matrices()])
        ratio = np.mean(neurons.mean(axis=0) ** 2) / np.mean(neurons**2)
        np.testing.assert_allclose(row.delta_mean, ratio, rtol=0.03)


@pytest.mark.costly
def test_a_chain_on_a_table_has_the_split_and_scaling_of_its_largest_group(tmp_path):
    x = np.vstack([np.roll(X, shift, axis=1) for shift in range(2)])
    data, small = (x, x.max(axis=1)), {"model": {"width": 4}, "train": {"steps": 20}}
    sweep = {"kind": KINDS, "group": ["C2", "S4", "C4"]}
    results = gq.run_sweep(small | {"sweep": sweep}, tmp_path / "all", data, report=False)
    largest = small | {"symmetry": {"group": "S4"}, "sweep": {"kind": KINDS}}
    alone = gq.run_sweep(largest, tmp_path / "one", data, report=False)
    np.testing.assert_allclose(results["test_mse"][[0, 2]], alone["test_mse"], rtol=1e-5)
    for run in results["run"]:
        scaling = gq.load(tmp_path / "all", run).scaling
        np.testing.assert_array_equal(scaling.x_shift, gq.load(tmp_path / "one").scaling.x_shift)
    assert gq.load(tmp_path / "all").run in set(results["run"][1:])
    again = gq.run_sweep(tmp_path / "all" / "config.toml", tmp_path / "all", data, report=False)
    pd.testing.assert_frame_equal(again, results)


def test_groups_with_a_target_each_share_one_domain():
    sweep = plan(read_config(barron(group=["C4", "C8"])))
    assert [sweep.data(run).target.domain.name for run in sweep.runs] == ["ball", "ball"]
    skewed = gq.Rep.from_matrices([[[0, -1], [1, -1]]])
    assert len(plan(read_config(barron(group=["C4", skewed]))).runs) == 2


@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_a_cyclic_name_is_the_turns_of_a_hexagon(order):
    (rep,) = model_reps(config({"target": "hexagon"}, group=[f"C{order}"])).values()
    assert matrices(rep) == matrices(gq.groups.plane_rotations(order))


def test_a_symmetric_name_permutes_the_first_inputs():
    x = np.random.default_rng(0).normal(size=(50, 7))
    tables = {"model": {"kind": "averaged", "width": 1}, "sweep": {"group": ["S2", "S5", "S7"]}}
    for size, rep in zip((2, 5, 7), model_reps(tables, (x, x.max(axis=1))).values(), strict=True):
        assert (rep.orbits()[0].tolist(), len(rep.orbits())) == (list(range(size)), 8 - size)
        assert rep.group.order == math.factorial(size)


def test_equal_options_are_one():
    assert read_config(barron(**{"options.p": [0, 0.0, True, 1]})).sweep["options.p"] == [
        0,
        True,
        1,
    ]


@pytest.mark.costly
def test_a_runs_config_trains_it_again_and_a_new_key_is_named(tmp_path):
    tables = barron({"group": "D4"}, {"validation_samples": 0}, group=["C2", "C4"])
    results = gq.run_sweep(tables, tmp_path / "a", report=False)
    assert results["chosen"].all()
    again = gq.run_sweep(gq.load(tmp_path / "a", results["run"][0]).config, tmp_path / "b")
    assert again["test_mse"][0] == results["test_mse"][0]
    tables["sweep"]["noise"] = [0.1, 0.2]
    with pytest.raises(InputError, match="it has no sweep.noise"):
        gq.run_sweep(tables, tmp_path / "a")


def test_a_subgroup_moves_the_outputs_too():
    sweep = plan(read_config(config(group=["C2"])))
    assert matrices(sweep.symmetry(sweep.runs[0]).rep_out) == {(1, 0, 0, 1), (-1, 0, 0, -1)}


def test_groups_may_be_generators_or_reps():
    turns = gq.groups.cyclic(4).natural()
    swap = {"generators": [{"cycles": [["x[0]", "x[1]"]]}]}
    half = turns.restrict(turns.group.subgroup([[0, 0]]))
    other = gq.Rep.from_permutations([[0, 1, 3, 2]])
    groups = [swap, swap | {"name": "swap"}, half, other, turns]
    reps = model_reps(
        {"symmetry": gq.groups.symmetric(4).natural(), "sweep": {"group": groups}}, TABLE
    )
    assert list(reps) == ["group 1", "swap", "order 2", "order 2 (4)", "C4"]
    assert matrices(reps["order 2"]) == matrices(half)
    assert reps["C4"] == turns


@pytest.mark.costly
def test_a_function_makes_the_target_of_each_rep(tmp_path):
    reps = [gq.groups.cyclic(n).natural() for n in (2, 5)]
    tables = config(kind=KINDS, group=reps, noise=[0.0, 0.5])
    del tables["data"]["target"], tables["data"]["noise"]
    tables["data"]["test_samples"] = 4000
    given = []

    def make(rep):
        given.append(rep)
        return gq.Target(lambda x: x.max(axis=1), rep)

    results = gq.run_sweep(tables, tmp_path, make, report=False)
    assert set(given) == set(reps)
    assert results["parameters"].tolist() == [16, 16, 28, 28] * 2
    np.testing.assert_allclose(results.test_mse - results.excess_risk, results.noise**2, atol=0.04)
    assert gq.load(tmp_path, results["run"][7])(np.ones(5)).shape == (1,)
    with pytest.raises(InputError, match="the data have changed"):
        gq.run_sweep(tables, tmp_path, lambda rep: gq.Target(lambda x: x.min(axis=1), rep))


@pytest.mark.costly
def test_options_reach_an_own_model_and_validation_marks_its_choice(tmp_path):
    def gained(rep_in, rep_out, run, rngs):
        gain = run.options["gain"] * run.options["sign"]
        return nnx.Sequential(nnx.Linear(2, 2, rngs=rngs), lambda x: gain * x)

    models, options = {"gained": gained}, {"gain": 3.0, "sign": -1}
    sweep = {"kind": ["plain", "gained"], "options": {"gain": [0.0, 1.0]}, "noise": [0.0, 0.1]}
    tables = config(model={"options": options}, train={"steps": 200}, **sweep)
    results = gq.run_sweep(tables, tmp_path, models=models, report=False)
    assert results["options.gain"].fillna(-1).tolist() == [-1, -1, 0, 0, 1, 1]
    assert results["chosen"].tolist() == [True, True, False, False, True, True]
    silent = gq.load(tmp_path, results["run"][2], models=models)
    assert silent.config["model"]["options"] == {"gain": 0.0, "sign": -1}
    assert not silent(np.ones((3, 2))).any()
    with pytest.raises(InputError, match=r"options\['sign'\].*\[model.options\]"):
        plan(read_config(config(**sweep)), models=models)


@pytest.mark.costly
def test_the_kind_auto_searches_under_each_group(tmp_path):
    tables = config(model={"kind": "auto", "depth": 1}, train={"penalty": 1e-5}, group=["C2", "C4"])
    results = gq.run_sweep(tables, tmp_path, report=False)
    assert [gq.load(tmp_path, run).rep_in.group.order for run in results["run"]] == [2, 4]
    recipe = tomllib.loads(searches.account(Study(tmp_path)).config)
    assert recipe["sweep"]["group"] in (["C2"], ["C4"])
    assert len(plan(read_config({"data": tables["data"]} | recipe)).runs) == 1


def test_an_override_takes_the_place_of_a_swept_list():
    tables = barron(noise=[0, 1], **{"data.options.atoms": [1, 2], "options.p": [1, 2]})
    overrides = ["data.noise=2", "data.options.atoms=3", "model.options.p=4", "sweep.options.q=[5]"]
    assert read_config(tables, overrides).sweep == {"options.q": [5]}


@pytest.mark.parametrize(
    ("tables", "data", "message"),
    [
        (config(group=["C3"]), None, "C3 names no single subgroup of the data's symmetry, C4"),
        (config({"target": "hexagon"}, group=["D3"]), None, "D3 names no single subgroup.*D6"),
        (config(group=[{"generators": [{"perm": [1, 0]}]}]), None, "group 1 is no subgroup"),
        (config(group=[{"generators": [{"perm": [1]}]}]), None, "group 1: .*has size 1"),
        (config(group=["Q9"]), None, "Unknown group 'Q9'"),
        (config(group=[4]), None, 'give a name, such as "C4"'),
        (config(noise=[-1]), None, "sweep.noise = -1"),
        (barron(**{"options.atoms": [1]}), None, 'as "data.options.atoms"'),
        (barron(**{"data.options.atom": [1]}), None, "no option 'atom'"),
        (barron(**{"options.p": [float("nan")]}), None, "give finite numbers"),
        (barron(dropout=[0.1]), None, '"options.NAME"'),
        (config(train={"init_from": "old"}, group=["C2"]), None, "for one symmetry"),
        ({"sweep": {"noise": [0.1]}}, TABLE, "sweep.noise is for a synthetic target"),
        ({"sweep": {"group": [{"generators": [{"negate": ["x"]}]}]}}, TABLE, "Declare the largest"),
        (barron(**{"options.p": [1, "1"]}), None, "1 and '1', which look alike"),
        ({"symmetry": gq.groups.cyclic(3).natural()}, TABLE, "does not fit 4 input column"),
        ({"sweep": {"group": ["C2"]}}, lambda rep: X, "must return a Target with that group"),
        ({"model": {}}, lambda rep: X, "Give the groups as Reps"),
    ],
)
def test_refusals(tables, data, message):
    with pytest.raises(InputError, match=message):
        plan(read_config(tables), data)


def test_cases_are_limited_before_any_is_made():
    with pytest.raises(LimitError, match="1,001 combinations"):
        plan(read_config(config(noise=list(range(1001)))))
