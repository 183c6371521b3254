import re

import numpy as np
import pytest
from scipy import stats

import gequiv as gq
from gequiv.data import check_symmetry
from gequiv.symmetry.trial import Mean
from tests.datasets import helpers
from tests.symmetry.scenarios import LOPSIDED, RIGHT, SWAP, WRONG, draw, signed


def outcomes(verdicts):
    return [verdict.outcome for verdict in verdicts]


def checked(dataset):
    x, y = map(np.vstack, zip(dataset.pool[:2], dataset.validation[:2], strict=True))
    return check_symmetry(x, y, dataset.rep_in, dataset.rep_out, task=dataset.task)


def test_a_sum_is_swapped_not_flipped_and_the_strength_is_the_gap():
    x = np.random.default_rng(0).normal(size=(600, 2))
    rep = gq.Rep.from_permutations([[1, 0], [0, 1]], [[1, 1], [-1, 1]])
    swap, flip = check_symmetry(1e-9 * x, 1e9 + x.sum(axis=1), rep)
    assert outcomes([swap, flip]) == ["agrees", "disagrees"]
    assert swap.strength < 0.05
    assert flip.strength == pytest.approx(np.sqrt(2), rel=0.1)
    assert str(flip).startswith("Generator 1: disagrees. ")
    assert "opposite sign" not in flip.text


def test_wrong_signs_are_named_and_verdicts_repeat():
    x = np.random.default_rng(0).normal(size=(600, 3))
    y = np.c_[x[:, 0] - x[:, 1], x[:, 0] + x[:, 1] + x[:, 2] * (x[:, 0] - x[:, 1])]
    arguments = {"rep_in": signed([1, 0, 2]), "names": ["l", "r", "tilt", "turn", "lift"]}
    (verdict,) = check_symmetry(x, y, **arguments)
    assert verdict.text.endswith("opposite sign on 'tilt', 'turn'.")
    assert check_symmetry(x, y, **arguments) == [verdict]


def test_the_nearest_generator_that_agrees_is_named():
    x = np.random.default_rng(0).normal(size=(800, 5))
    y = np.sin(x[:, 0] + x[:, 2] / 2 + 1) * (1 + x[:, 4]) + np.sin(x[:, 1] + x[:, 3] / 2 + 1) * (
        1 - x[:, 4]
    )
    (verdict,) = check_symmetry(x, y, signed([1, 0, 2, 3, 4]), names=[*"abcde", "y"])
    assert verdict.text.endswith(
        "with the opposite sign on 'e', and if 'c' took the value of 'd', and if 'd' took the "
        "value of 'c'."
    )


def test_a_move_of_columns_that_hardly_matter_is_untested():
    x = np.random.default_rng(0).normal(size=(600, 4))
    y = np.sin(x[:, :2]).sum(axis=1) + 0.01 * x[:, 2]
    alone, along = check_symmetry(x, y, gq.Rep.from_permutations([[0, 1, 3, 2], [1, 0, 3, 2]]))
    assert outcomes([alone, along]) == ["cannot tell", "agrees"]
    assert all(re.search(r"'x\[2]', 'x\[3]'.* untested", v.text) for v in (alone, along))


def test_an_agreement_needs_most_of_the_rows():
    (verdict,) = check_symmetry(*draw(LOPSIDED["shifted"], 600, 0, seed=0))
    assert verdict.outcome == "cannot tell"
    assert re.search(r"No gap shows, on the [12]\d% of rows", verdict.text)


def test_copies_of_a_row_do_not_shrink_a_standard_error():
    values = np.random.default_rng(0).normal(size=30)
    mean = Mean.of(np.tile(values, 9), np.tile(np.arange(30), 9))
    assert (mean.value, mean.error) == pytest.approx((values.mean(), stats.sem(values)))


def test_moved_classes():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = np.eye(2)[x.argmax(axis=1)]
    assert outcomes(check_symmetry(x, y, SWAP, SWAP, task="classification")) == ["agrees"]
    assert outcomes(check_symmetry(x, y, SWAP, task="classification")) == ["disagrees"]


def test_rows_whose_images_are_in_the_data():
    xor = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    (verdict,) = check_symmetry(xor, [0, 1, 1, 0], SWAP)
    assert (verdict.outcome, verdict.strength) == ("agrees", 0)
    x = np.indices((14, 14)).reshape(2, -1).T
    (verdict,) = check_symmetry(x, x @ [1, 2], SWAP)
    gaps = (x @ [1, -1])[x[:, 0] != x[:, 1]]
    assert verdict.outcome == "disagrees"
    assert verdict.strength == pytest.approx(np.sqrt(np.mean(gaps**2)) / (x @ [1, 2]).std())


def test_what_the_data_cannot_tell():
    x, y, rep = draw(WRONG["odd target"], 300, 0, seed=0)
    noise = np.random.default_rng(1).normal(size=300)
    cases = {
        "10 different rows": (x[:10], y[:10]),
        "cannot predict": (x, noise),
        "leaves every row": (x[:, [0, 0]], y),
        "out of range: 'x[0]', 'x[1]'": (x + np.array([0, 20]), y),
    }
    for words, data in cases.items():
        (verdict,) = check_symmetry(*data, rep)
        assert (verdict.outcome, verdict.strength) == ("cannot tell", None)
        assert words in verdict.text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"task": "classify"}, "Did you mean 'classification'"),
        ({"task": "classification"}, "one-hot"),
        ({"names": ["a"]}, "3 entries"),
        ({"rep_out": gq.groups.cyclic(3).trivial()}, "different groups"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(gq.InputError, match=words):
        check_symmetry(np.eye(2), [2, 3], SWAP, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOPSIDED)
def test_a_lopsided_region_is_not_an_error(name):
    assert outcomes(check_symmetry(*draw(LOPSIDED[name], 300, 0, seed=0))) != ["disagrees"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (RIGHT["rotation"], "agrees"),
        (RIGHT["wavy"], "agrees"),
        (WRONG["quarter turn"], "disagrees"),
        (WRONG["shifted odd"], "disagrees"),
    ],
)
def test_noisy_targets(scenario, expected):
    assert outcomes(check_symmetry(*draw(scenario, 1000, 0.3, seed=0))) == [expected]


def test_tic_tac_toe(real_data):
    assert outcomes(checked(helpers.tic_tac_toe(real_data))) == ["agrees"] * 2


@pytest.mark.slow
def test_grid_stability(real_data):
    producer = {"cycles": [["tau1", "tau2"], ["p1", "p2"], ["g1", "g2"]]}
    verdicts = checked(helpers.grid(real_data, [*helpers.GRID_GENERATORS, producer]))
    assert outcomes(verdicts) == ["agrees", "agrees", "disagrees"]


@pytest.mark.slow
def test_bolt(real_data):
    right = helpers.BOLT_GENERATOR
    unsigned = {"perm": right["perm"]}
    assert outcomes(checked(helpers.bolt(real_data))) == ["agrees"]
    (verdict,) = checked(helpers.bolt(real_data, unsigned))
    assert verdict.outcome == "disagrees"
    assert verdict.text.endswith("sign on 'x[0]', 'x[3]', 'x[6]', 'x[9]', 'y[1]', 'y[3]', 'y[5]'.")
    (verdict,) = checked(helpers.bolt(real_data, unsigned | {"sign": right["sign"]}))
    assert verdict.outcome == "disagrees"
    assert "opposite sign on 'y[1]', 'y[3]', 'y[5]'" in verdict.text


@pytest.mark.slow
def test_poker(real_data):
    assert outcomes(checked(helpers.poker(real_data))) == ["agrees"] * 4
    one_rank = {"values": [{"columns": ["d2"], "cycles": [list(range(1, 14))]}]}
    assert outcomes(checked(helpers.poker(real_data, [one_rank]))) == ["disagrees"]
