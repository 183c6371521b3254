import numpy as np
import pandas as pd
import pytest

from gequiv.errors import InputError
from tests.datasets.helpers import numbers, whole

FRAME = numbers("a b y", 20)


@pytest.mark.parametrize("labels", [["Mean", "SD"], ["Total"], ["min", "max", "Average:"]])
def test_summary_rows_are_refused_wherever_their_labels_stand(tmp_path, labels):
    tags = [f"t{row}" for row in range(20 - len(labels))] + labels
    FRAME.assign(tag=tags).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="looks like a summary.*Delete such lines"):
        whole(tmp_path / "t.csv", targets=["y"], ignore=["tag"])


def test_a_category_called_mean_is_data(tmp_path):
    FRAME.assign(pool=["max", "mean"] * 10).to_csv(tmp_path / "t.csv", index=False)
    assert whole(tmp_path / "t.csv", targets=["y"]).notes == []


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", 7 * np.arange(20)[::-1]),
        ("sample_id", range(20)),
        ("shot", range(520, 500, -1)),
        ("SampleID", range(0, 60, 3)),
        ("index", [*range(5)] * 4),
    ],
)
def test_a_counter_among_the_inputs_is_named(name, values):
    frame = FRAME.assign(**{name: values})
    with pytest.raises(InputError, match=f"the input {name!r} seems to number the rows"):
        whole(frame)
    assert whole(frame, inputs=[name]).notes == []


def test_whole_numbers_that_repeat_are_no_counter():
    assert whole(FRAME.assign(id=[1, 2] * 10, legs=[2, 4, 6, 8] * 5)).notes == []


def test_a_summary_among_unnamed_row_labels_is_refused(tmp_path):
    pd.concat([FRAME, FRAME.describe()]).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"line 23 \('mean'\) looks like a summary"):
        whole(tmp_path / "t.csv", targets=["y"])


@pytest.mark.parametrize(
    ("row", "label", "others"),
    [(19, "Somme", range(20)), (19, "Mean (n=19)", ["p", "q"] * 10), (3, "Mean", ["p", "q"] * 10)],
)
def test_a_row_that_may_be_a_summary_gets_a_note(tmp_path, row, label, others):
    tags = [label if at == row else tag for at, tag in enumerate(others)]
    FRAME.assign(tag=tags).to_csv(tmp_path / "t.csv", index=False)
    (note,) = whole(tmp_path / "t.csv", targets=["y"], ignore=["tag"]).notes
    assert f"line {row + 2} ({label!r}) was read as an example" in note


def test_rounded_means_with_no_label_get_a_note(tmp_path):
    pd.concat([FRAME, FRAME.agg(["mean", "std"]).round(3)]).to_csv(tmp_path / "t.csv", index=False)
    (note,) = whole(tmp_path / "t.csv", targets=["y"]).notes
    assert "line 22 was read as an example" in note


def test_an_input_with_no_name_gets_a_note(tmp_path):
    FRAME.set_axis(np.arange(20) / 4).to_csv(tmp_path / "t.csv")
    (note,) = whole(tmp_path / "t.csv", targets=["y"]).notes
    assert "the input 'column1' has no name" in note
