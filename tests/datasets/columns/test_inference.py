import numpy as np
import pandas as pd
import pytest

from gequiv.errors import InputError
from tests.datasets.helpers import numbers, whole


def test_inputs_are_the_other_columns_or_those_listed():
    frame = numbers("b y a c")
    assert whole(frame, ignore=["C"]).schema.inputs == ["b", "a"]
    assert np.array_equal(whole(frame, inputs=["c", "b"]).pool[0], frame[["c", "b"]])


def test_names_that_differ_only_in_case_are_both_usable():
    frame = numbers("v V y")
    assert np.array_equal(whole(frame, inputs=["V"]).pool[0], frame[["V"]])
    with pytest.raises(InputError, match="could mean 'v', 'V'"):
        whole(frame, inputs=[" v"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"targets": ["enrgy"]}, "data.targets names 'enrgy'.*Did you mean 'energy'"),
        ({"inputs": ["a", "y"]}, "'y' is in data.inputs and data.targets"),
        ({"inputs": ["a", "A"]}, "'a' twice"),
        ({"ignore": ["y"]}, "data.targets and data.ignore"),
        ({"ignore": ["a", "energy"]}, "no column left"),
        ({"targets": ["a", "y"], "task": "classification"}, "one target column"),
        ({"categorical": ["y"]}, "categorical target"),
    ],
)
def test_bad_choices_of_columns(data, words):
    with pytest.raises(InputError, match=words):
        whole(numbers("a energy y"), **data)


def test_exchanged_columns_share_one_coding():
    frame = pd.DataFrame({"l": ["b", "a"], "r": ["c", " a"], "n": [10, 9], "m": [2, 9.0], "y": 0})
    dataset = whole(frame, [{"cycles": [["l", "r"], ["n", "m"]]}], categorical=["n"])
    expected = [
        "l=a",
        "l=b",
        "l=c",
        "r=a",
        "r=b",
        "r=c",
        "n=2",
        "n=9",
        "n=10",
        "m=2",
        "m=9",
        "m=10",
    ]
    assert dataset.schema.features == expected
    assert dataset.pool[0][0].tolist() == [0, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([f"run{n}" for n in range(40)], "40 different texts.*data.ignore"),
        (["2024-01-31", "2024-02-01"] * 20, "'2024-01-31' is not a number"),
        (["J", "Q", "K", "10"] * 10, "'J' is not a number, though other cells"),
        (["left", "right", "Left", "left"] * 10, "'Left', 'left', which look like one category"),
    ],
)
def test_doubtful_text_is_coded_only_on_request(cells, words):
    frame = numbers("a y").assign(text=cells)
    with pytest.raises(InputError, match=words):
        whole(frame, drop_bad_rows=True)
    assert whole(frame, categorical=["text"]).rep_in.dim == 1 + len(set(cells))


def test_a_target_that_is_mostly_text_shows_a_cell_that_is_no_number():
    with pytest.raises(InputError, match="'2 kg' is not a number"):
        whole(numbers("a", 3).assign(y=["1.5", "2 kg", "3 kg"]))


def test_classes():
    frame = numbers("a", 4).assign(y=["up", "down", "up", "up"])
    with pytest.raises(InputError, match="holds text.*classification"):
        whole(frame)
    dataset = whole(frame, task="classification")
    assert dataset.schema.classes == ("down", "up")
    assert dataset.pool[1].tolist() == [[0, 1], [1, 0], [0, 1], [0, 1]]
    with pytest.raises(InputError, match="only one class"):
        whole(frame.assign(y="up"), task="classification")


def test_moved_values_that_the_data_lack():
    frame = numbers("a").assign(y=["left", "stay"] * 20)
    generator = {"negate": ["a"], "classes": [["left", "right"]]}
    dataset = whole(frame, [generator], task="classification")
    assert dataset.schema.classes == ("left", "right", "stay")
    assert "'right', which 'y' never holds" in dataset.notes[0]
    with pytest.raises(InputError, match="'Stay'.*never holds. Did you mean 'stay'"):
        whole(frame, [generator | {"classes": [["left", "Stay"]]}], task="classification")
