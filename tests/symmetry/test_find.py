import itertools
import tomllib

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.data import find_symmetry
from gequiv.groups.generators import Generators
from gequiv.starter.symmetry import symmetry_table
from gequiv.symmetry.search.elements import orbit, order
from gequiv.symmetry.search.generating import few_generators, stabilisers
from tests.datasets import helpers
from tests.symmetry import made_up, public


def normal(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


def noisy(y):
    return made_up.noisy(np.random.default_rng(1), y)


def pair(x):
    """Columns 0 and 1 can be exchanged, and nothing else."""
    return np.sin(x[:, 0] + 1) + np.sin(x[:, 1] + 1) + x[:, 0] * x[:, 1] * np.exp(x[:, 2] / 2) / 2


SWAP = {"cycles": [["x[0]", "x[1]"]]}


@pytest.mark.costly
@pytest.mark.parametrize("number", [0, 2, 5, 10, 11, 12, 17])
def test_the_whole_group_is_found_and_no_more(number):
    x, y, group = made_up.symmetric(number)
    found = find_symmetry(x, y)
    assert made_up.outcome(found, group) == "whole"
    assert found.rep_out.is_trivial
    assert 1 <= len(found.verdicts) == found.rep_in.group.num_generators <= 3
    assert {verdict.outcome for verdict in found.verdicts} == {"agrees"}


@pytest.mark.costly
@pytest.mark.parametrize("number", [8, 1, 10, 11])
def test_columns_that_are_only_alike_give_the_trivial_group(number):
    x, y, _ = made_up.asymmetric(number)
    found = find_symmetry(x, y)
    assert (found.rep_in.group.order, found.rep_in.dim, found.rep_out.dim) == (1, x.shape[1], 1)
    assert (found.verdicts, found.symmetry) == ([], {})
    assert tomllib.loads(symmetry_table(found)) == {}


def test_targets_move_too_and_the_printed_table_declares_the_same_action():
    left, right, tilt = normal(1000, 3).T
    x = pd.DataFrame({"l": left, 'the "r"\n# side': right, "tilt": tilt})
    y = pd.DataFrame({"a": np.exp(left / 2) + tilt, "b": np.exp(right / 2) - tilt})
    y["turn"] = np.sin(left + 1) - np.sin(right + 1) + tilt
    found = find_symmetry(x, y)
    np.testing.assert_array_equal(found.rep_in.act(np.array([1.0, 2, 3]), 0), [2, 1, -3])
    np.testing.assert_array_equal(found.rep_out.act(np.array([1.0, 2, 3]), 0), [2, 1, -3])
    table = tomllib.loads(symmetry_table(found))["symmetry"]
    data = helpers.whole(pd.concat([x, y], axis=1), table, targets=list(y))
    assert (table, data.rep_in, data.rep_out) == (found.symmetry, found.rep_in, found.rep_out)
    assert find_symmetry(x, y) == found


def test_categories_and_classes_are_exchanged():
    """Rock, paper and scissors, but not on every fourth day."""
    hands = ["paper", "rock", "scissors"]
    rows = list(itertools.product(range(3), range(3), range(1, 41)))
    x = pd.DataFrame([(hands[a], hands[b], day) for a, b, day in rows], columns=["a", "b", "day"])
    y = [["draw", "first", "second"][(b - a) % 3] if day % 4 else "off" for a, b, day in rows]
    found = find_symmetry(x, y, task="classification")
    assert (
        found.rep_in.group.order == 3 * 3 * 2 * 2
    )  # a turn of each hand, a mirror, and their swap
    data = helpers.whole(x.assign(y=y), found.symmetry, task="classification")
    assert (data.rep_in, data.rep_out) == (found.rep_in, found.rep_out)
    assert (found.features, found.outputs) == (data.schema.features, data.schema.outputs)
    rows = np.hstack([data.pool.x, data.pool.y])
    for matrix in (data.rep_in + data.rep_out).generator_matrices():
        assert {*map(tuple, rows @ matrix.T)} == {*map(tuple, rows)}


def test_one_hot_classes_keep_their_columns_and_pandas_categories_count():
    x = pd.DataFrame(normal(1200, 2), columns=["a", "y"])
    x["first"] = pd.Categorical(np.arange(1200) % 2)
    wins = np.where(x["first"] == 1, x["a"] > x["y"] - 1, x["a"] > x["y"] + 1)
    y = pd.DataFrame({"wins": wins, "never": False, "loses": ~wins}).astype(int)
    found = find_symmetry(x, y, task="classification")
    assert found.features == ["a", "y", "first=0", "first=1"]
    assert found.outputs == ["y=wins", "y=never", "y=loses"]
    assert any(g.get("classes") == [["wins", "loses"]] for g in found.symmetry["generators"])


@pytest.mark.costly
def test_categories_whose_effects_are_close_by_chance_are_not_exchanged():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"shop": rng.integers(15, size=2000), "price": rng.normal(size=2000)})
    y = rng.normal(size=15)[x["shop"]] + np.exp(x["price"].to_numpy() / 2)
    assert find_symmetry(x, noisy(y), categorical=["shop"]).symmetry == {}


def test_a_rough_symmetry_is_left_out_with_its_gap():
    x = normal(2000, 3)
    y = pair(x) + 0.1 * x[:, 0]
    found = find_symmetry(x, y)
    assert (found.symmetry, found.rough[0].declaration) == ({}, SWAP)
    assert found.rough[0].strength == pytest.approx(0.1 * 2**0.5 / y.std(), rel=0.2)
    assert '# cycles = [["x[0]", "x[1]"]]' in symmetry_table(found)


def test_idle_columns_stay_unless_they_go_with_others():
    x = normal(2000, 7)
    x[:, 3:5] += x[:, [1, 0]]
    found = find_symmetry(x, noisy(pair(x)))
    assert found.symmetry["generators"] == [{"cycles": [["x[0]", "x[1]"], ["x[3]", "x[4]"]]}]
    assert found.untested == ["x[3]", "x[4]", "x[5]", "x[6]"]


@pytest.mark.costly
def test_images_outside_the_data_give_only_a_hint():
    x = normal(2000, 3) + np.array([1, 0, 0])
    found = find_symmetry(x, noisy(pair(x)))
    assert (found.symmetry, found.hints[0].declaration) == ({}, SWAP)
    assert "outside" in found.hints[0].text


@pytest.mark.costly
def test_rows_that_lean_a_little_hide_nothing():
    x = normal(3000, 3) + np.array([0.25, 0, 0])
    assert find_symmetry(x, noisy(pair(x))).symmetry["generators"] == [SWAP]


def test_a_symmetry_of_the_searched_rows_alone_is_not_confirmed():
    x = normal(1500, 3)
    is_fresh = np.random.RandomState(0).permutation(1500) >= 0.7 * 1500
    assert find_symmetry(x, pair(x)).symmetry
    assert not find_symmetry(x, pair(x) + is_fresh * 30 * normal(1500, 9)[:, 8]).symmetry


def test_noise_has_no_symmetry_to_show():
    found = find_symmetry(*np.split(normal(300, 4), [3], axis=1))
    assert (found.symmetry, found.rough, len(found.untested)) == ({}, [], 3)
    assert "explains only 0%" in found.notes[0]


@pytest.mark.slow
def test_a_group_that_is_too_large_to_list():
    x = normal(4000, 10)
    assert find_symmetry(x, noisy(np.square(x).sum(axis=1))).rep_in.group.order == 2**10 * 3628800


@pytest.mark.parametrize(
    ("x", "y", "arguments", "words"),
    [
        (normal(200, 129), np.ones(200), {}, "129 inputs.* at most 128"),
        (np.arange(200), np.ones(200), {"categorical": [0]}, "200 inputs, with each category"),
        (normal(200, 2), np.ones((200, 65)), {}, "65 targets"),
        (normal(99, 2), np.ones(99), {}, "99 different rows"),
        (normal(200, 2), np.ones(199), {}, "200 rows and y has 199"),
        (normal(200, 2), np.r_[np.nan, np.ones(199)], {}, "missing"),
        (normal(200, 2), np.ones(200), {"categorical": [2]}, "x has 2 columns"),
        (normal(200, 2), np.ones(200), {"categorical": "suit"}, "'suit'"),
        (normal(200, 2), np.ones(200), {"task": "classify"}, "Did you mean"),
        (pd.DataFrame({"a": [1]}), pd.Series([1], name="a"), {}, "both x and y"),
        (normal(200, 2), np.tile(["L", "R"], 100), {}, "task= and categorical= are arguments"),
        ([], [], {}, "x has no rows"),
    ],
)
def test_refusals(x, y, arguments, words):
    with pytest.raises(gq.InputError, match=words):
        find_symmetry(x, y, **arguments)


@pytest.mark.parametrize("name", made_up.GROUPS)
def test_stabilisers_and_few_generators_beside_a_listing(name):
    listing = made_up.elements(made_up.GROUPS[name])
    base = range(len(listing[0]))
    given = [Generators.from_dense(np.array([g], float)) for g in listing[1:]]
    for level, members in enumerate(stabilisers(given[: len(made_up.GROUPS[name])], base)):
        keeping = [g for g in listing if (g.diagonal()[:level] == 1).all()]
        assert order(members) == len(keeping)
        places = {(int(abs(g[:, level]).argmax()), int(g[:, level].sum())) for g in keeping}
        assert orbit(members, level) == places
    few = few_generators(given, base)
    assert len(few) <= 3
    assert len(made_up.elements([g.dense()[0] for g in few])) == len(listing)


@pytest.mark.slow
@pytest.mark.parametrize("load", [public.bolt, public.grid, public.tic_tac_toe, public.poker])
def test_public_tables(load, real_data, tmp_path):
    problem = load(real_data)
    text, is_right = public.searched(problem, tmp_path, seed=0)
    assert is_right, text
    if load is public.bolt:
        rough = text.partition("Only rough")[2].split("\n\n")[0].replace("# ", "").split("\n", 1)[1]
        generators = [*problem[3]["generators"], *tomllib.loads(rough)["symmetry"]["generators"]]
        with_mirror = [*problem[3]["generators"], public.FRONT_TO_BACK]
        assert public.group_of(problem, generators) == public.group_of(problem, with_mirror)
