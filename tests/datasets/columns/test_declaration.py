import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.errors import InputError
from tests.datasets.helpers import CARDS, POKER_SYMMETRY, numbers, whole
from tests.oracles import elements, rotation

FRAME = numbers("a b c u v").assign(hand=["L", "R"] * 20, foot=["L", "L", "R", "R"] * 10)


def declared(symmetry, **data):
    return whole(FRAME, symmetry, **{"inputs": ["a", "b", "c"], "targets": ["u", "v"]} | data)


def test_a_cycle_moves_each_value_to_the_next_and_then_negates():
    dataset = declared([{"cycles": [["a", "b", "c"]], "negate": ["b", "c"]}])
    assert dataset.rep_in.act([1, 2, 3], 0).tolist() == [3, -1, -2]
    assert dataset.rep_out.is_trivial


@pytest.mark.parametrize(
    "generator",
    [
        {"cycles": [["a", "b"], ["u", "v"]], "negate": ["c", "u", "v"]},
        {"cycles": [["A", " b"]], "negate": ["c"], "output_matrix": [[0, -1], [-1, 0]]},
        {"perm": [1, 0, 2], "sign": [1, 1, -1], "output_perm": [1, 0], "output_sign": [-1, -1]},
        {"perm": [1, 0, 2], "cycles": [["u", "v"]], "negate": ["c"], "output_sign": [-1, -1]},
        {"matrix": np.eye(3)[[1, 0, 2]], "negate": ["c", "u", "v"], "output_perm": [1, 0]},
    ],
)
def test_every_style_gives_the_same_representations(generator):
    dataset = declared({"generators": [generator], "order": 2})
    assert dataset.rep_in == gq.Rep.from_permutations([[1, 0, 2]], [[1, 1, -1]])
    assert dataset.rep_out.generator_matrices().tolist() == [[[0, -1], [-1, 0]]]


def test_rounded_matrices_beside_text_columns():
    turn = rotation(2 * np.pi / 3)
    matrix = np.eye(3)
    matrix[1:, 1:] = turn.round(4)
    generator = {"matrix": matrix, "output_matrix": turn.round(4)}
    dataset = declared([generator], inputs=["hand", "a", "b"])
    assert dataset.rep_in.group.order == 3
    assert np.allclose(dataset.rep_in.act([1, 0, 1, 0], 0), [1, 0, *turn[:, 0]], atol=1e-12)
    assert np.allclose(dataset.rep_out.generator_matrices(), turn, atol=1e-12)


def test_arrays_move_whole():
    arrays = {"left": FRAME[["a", "b"]], "right": FRAME[["c", "u"]], "y": FRAME[["u", "v"]]}
    dataset = whole(arrays, [{"cycles": [["left", "right"]], "negate": ["y[1]"]}])
    assert dataset.rep_in.act([1, 2, 3, 4], 0).tolist() == [3, 4, 1, 2]
    assert dataset.rep_out.act([1, 2], 0).tolist() == [1, -2]


def test_coding_commutes_with_moving_columns_values_and_classes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(list("rgb"), (30, 4)), columns=["p", "q", "s", "y"])
    cycle, step = [["r", "g", "b"]], {"r": "g", "g": "b", "b": "r"}
    generator = {"perm": [1, 0, 2], "values": [{"columns": ["p", "s"], "cycles": cycle}]}
    dataset = whole(frame, [generator | {"classes": cycle}], task="classification")
    moved = frame.assign(p=frame.q.map(step), q=frame.p, s=frame.s.map(step))
    assert np.array_equal(dataset.rep_in.act(dataset.pool[0], 0), dataset.schema.encode(moved))
    labels = dataset.schema.decode(dataset.rep_out.act(dataset.pool[1], 0))["y"]
    assert labels.tolist() == frame.y.map(step).tolist()


def test_named_groups():
    assert declared({"group": "S3"}).rep_in == gq.groups.symmetric(3).natural()
    actions = [{"columns": ["c", "a"]}, {"columns": ["u", "v"]}]
    dataset = declared({"group": "C4", "actions": actions})
    assert np.allclose(dataset.rep_in.act([1, 2, 3], 0), [3, 2, -1])
    assert np.allclose(dataset.rep_out.act([1, 0], 0), [0, 1])


def test_a_named_action_on_values_and_classes_is_a_representation():
    frame = pd.DataFrame({"p": list("rgb"), "a": 1.0, "b": 2.0, "c": 3.0, "y": list("xyz")})
    actions = [{"columns": ["p"], "values": list("gbr")}, {"classes": list("xzy")}]
    symmetry = {"group": "S3", "actions": [*actions, {"columns": list("abc")}]}
    dataset = whole(frame, symmetry, task="classification")
    assert len(elements((dataset.rep_in + dataset.rep_out).group.natural())[0]) == 6
    joint = (dataset.rep_in + dataset.rep_out).generator_matrices()
    assert gq.Rep.from_matrices(joint, group=dataset.rep_in.group).dim == 9


def test_cards_and_suits():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(1, [5, 14] * 5, (200, 10)), columns=CARDS).assign(y=1.0)
    dataset = whole(frame, POKER_SYMMETRY, categorical=CARDS)
    index = np.arange(85).reshape(5, 17)
    cards = [index[order].ravel() for order in ([1, 0, 2, 3, 4], [4, 0, 1, 2, 3])]
    suits = [index[:, [*order, *range(4, 17)]].ravel() for order in ([1, 0, 2, 3], [3, 0, 1, 2])]
    assert np.array_equal(dataset.rep_in.generators.perms, cards + suits)
    assert dataset.rep_in.group.order == 2880


def test_outputs_of_a_group_too_large_to_list():
    shift, swap = np.roll(range(12), 1), [1, 0, *range(2, 12)]
    x = np.random.default_rng(0).normal(size=(5, 12))
    both = [{"perm": perm, "output_perm": perm} for perm in (swap, shift)]
    assert whole((x, x), both).rep_out.act(x, 1).tolist() == x[:, shift].tolist()
    with pytest.raises(InputError, match="does not fit the inputs"):
        whole((x, x), [{"perm": swap}, both[1]])


SWAP = {"cycles": [["a", "b"]]}
TEXT = {"inputs": ["a", "hand", "foot"]}


@pytest.mark.parametrize(
    ("symmetry", "data", "words"),
    [
        ([{"perm": [1, 0]}], {}, r"generators\[0\].perm has size 2, but there are 3 input"),
        ([SWAP, {"perm": [1, 2, 3]}], {}, r"generators\[1\].perm .*counted from 1"),
        ([SWAP | {"output_sign": [1]}], {}, "size 1, but there are 2 target"),
        ([{"matrix": [[1, 0, 0], [0, 1], [0, 0, 1]]}], {}, "matrix has size 2"),
        ([{"sign": [1, 2, 1]}], {}, "1 or -1"),
        ([{"matrix": 2 * np.eye(3)}], {}, "infinite"),
        ([{"matrix": np.diag([1, 1, 0])}], {}, "singular"),
        ([{"matrix": np.eye(3)[[0, 0, 1]]}], {}, "singular"),
        ([{"cycles": [["a", "bb"]]}], {}, "'bb'.*Did you mean 'b'"),
        ([{"cycles": [["a", "b"], ["b", "c"]]}], {}, "'b' more than once"),
        ([{"cycles": [["a", "u"]]}], {}, "mixes the input 'a' with the target 'u'"),
        ([SWAP | {"perm": [0, 2, 1]}], {}, "both cycles and perm"),
        ([{"negate": ["a"], "sign": [1, 1, -1]}], {}, "both negate and sign"),
        ([SWAP, {"negate": ["u"]}], {}, "Generator 1 changes the targets but no input"),
        ([{"perm": [1, 2, 0], "negate": ["u"]}], {}, "does not fit the inputs.*generator 0"),
        ({"generators": [SWAP | {"negate": ["a"]}], "order": 2}, {}, "order 4, not 2"),
        ([SWAP | {"classes": [[1, 2]]}], {}, "classification"),
        ([{"negate": ["hand"]}], TEXT, "negates or mixes 'hand'"),
        ([{"cycles": [["a", "hand"]]}], TEXT, "links 'hand', which holds text, with 'a'"),
        ([{"values": [{"columns": ["hand"], "cycles": [[1, 2]]}]}], TEXT, "never holds"),
        ({"group": "Q8"}, {}, "Unknown group"),
        ({"group": "S5"}, {}, "acts on 5 features, and there are 3.*symmetry.actions"),
        ({"group": "S3", "order": 3}, {}, "does not have order 3"),
        ({"group": "C2", "actions": [{"columns": ["u", "v"]}]}, {}, "acts on no input"),
        ({"group": "C2 x C2", "actions": [{"columns": ["a", "b"]}]}, {}, "needs a factor"),
        (
            {
                "group": "C2 x C2",
                "actions": [{"factor": n, "columns": list(c)} for n, c in enumerate(["ab", "bc"])],
            },
            {},
            "do not commute",
        ),
    ],
)
def test_refusals(symmetry, data, words):
    with pytest.raises(InputError, match=words):
        declared(symmetry, **data)
