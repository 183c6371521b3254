"""What the kind "auto" sets out to train."""

from dataclasses import replace

import numpy as np
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan


def planned(x, symmetry=None, data=(), **tables):
    tables = {"data": {"inputs": ["x"], **dict(data)}, "symmetry": symmetry or {}} | tables
    sweep = plan(read_config(tables), (x, np.square(x).sum(axis=1)))
    (search,) = sweep.searches.values()
    return sweep, search, [candidate.run for candidate in search.candidates]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(
    ("tables", "kind"),
    [
        ({}, "auto"),
        ({"train": {"seed": 1, "check_symmetry": False}}, "auto"),
        ({"model": {"width": 8}}, "averaged"),
        ({"train": {"steps": 10}}, "averaged"),
        ({"sweep": {"seed": [0, 1]}}, "averaged"),
        ({"molecule": {}}, "averaged"),
    ],
)
def test_the_default_kind(tables, kind):
    assert read_config(tables).model.kind == kind


def test_a_key_that_is_set_binds_every_candidate():
    _, _, free = planned(normal(100, 3), {"group": "S3"})
    assert {(net.kind, net.depth > 1, net.penalty > 0) for net in free} == {
        ("averaged", False, True),
        ("len", True, False),
    }
    model = {"kind": "auto", "width": 7, "depth": 1, "activation": "relu", "dtype": "float64"}
    train = {"batch_size": 9, "weight_decay": 0.3, "seed": 4}
    sweep, _, bound = planned(normal(100, 3), {"group": "S3"}, model=model, train=train)
    for key, value in (model | train).items():
        assert {getattr(net, key) for net in bound} == (
            {value} if key != "kind" else {"averaged", "len"}
        )
    assert (
        plan(read_config(sweep.config.as_dict()), (normal(100, 3), normal(100))).runs == sweep.runs
    )


def test_nets_that_the_given_solver_refuses_are_left_out():
    tables = {"model": {"kind": "auto"}, "train": {"optimizer": "exchange"}}
    assert {net.kind for net in planned(normal(100, 2), {"group": "S2"}, **tables)[2]} == {
        "averaged"
    }
    tables["model"]["depth"] = 2
    with pytest.raises(gq.InputError, match="no net to try. 'exchange' cannot train"):
        planned(normal(100, 2), {"group": "S2"}, **tables)


@pytest.mark.parametrize("width", [None, 1, 5])
@pytest.mark.parametrize("is_signed", [False, True])
def test_a_group_too_large_to_list_gets_short_orbits_that_see_the_inputs(is_signed, width):
    generators = [{"perm": [1, 0, *range(2, 12)]}, {"perm": [*range(1, 12), 0]}]
    generators += [{"sign": [-1] + [1] * 11}] if is_signed else []
    model = {"kind": "auto"} | ({"width": width} if width else {})
    sweep, _, nets = planned(x := normal(50, 12), {"generators": generators}, model=model)
    assert all(net.orbits and width in (None, net.width) for net in nets)
    architecture = sweep.architecture(nets[0])
    assert architecture.neurons < 2000
    assert architecture.outputs(architecture.first_weights(0), x).std() > 1e-5


def test_outputs_that_short_orbits_cannot_carry_get_regular_ones():
    perms = [1, 0, 2, 3, 4, 5], [1, 2, 3, 4, 5, 0]
    symmetry = {"generators": [{"perm": perm, "output_sign": [-1]} for perm in perms]}
    nets = planned(normal(50, 6), symmetry, model={"kind": "auto", "depth": 1})[2]
    assert {(net.kind, net.orbits) for net in nets} == {("averaged", None), ("len", None)}


@pytest.mark.parametrize(
    ("rows", "data", "held_out", "folds"),
    [
        (200, {}, 0, 5),
        (200, {"validation": 10}, 10, 5),
        (1000, {"validation": 300}, 300, 0),
        (5000, {}, 400, 0),
        (10_000, {"validation": 0}, 0, 1),
        (4, {"test": 0}, 0, 4),
    ],
)
def test_which_rows_judge(rows, data, held_out, folds):
    sweep, search, _ = planned(normal(rows, 2), data=data)
    assert (sweep.dataset.record().rows["validation"], search.folds) == (held_out, folds)


def test_a_fold_keeps_images_and_stretches_together():
    x = normal(50, 2)
    sweep, _, _ = planned(np.r_[x, x[:, ::-1]], {"group": "S2"}, {"test": 0})
    folds = sweep.folds(replace(sweep.runs[0], samples=100))
    assert folds[:50].tolist() == folds[50:].tolist()
    assert np.bincount(folds).tolist() == [20] * 5
    sweep, _, _ = planned(normal(500, 2).cumsum(axis=0), data={"test": 0})
    assert np.count_nonzero(np.diff(sweep.folds(replace(sweep.runs[0], samples=500)))) <= 5
    with pytest.raises(gq.InputError, match="1 sample"):
        planned(np.r_[x[:1], x[:1, ::-1]], {"group": "S2"}, {"test": 0})
