import numpy as np
import pytest

from gequiv.errors import InputError
from tests.data.helpers import numbers, whole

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
    [("id", 7 * np.arange(20)[::-1]), ("sample_id", range(20)), ("shot", range(500, 520))],
)
def test_a_counter_among_the_inputs_is_named(name, values):
    frame = FRAME.assign(**{name: values})
    assert f"the input {name!r} seems to number the rows" in whole(frame).notes[0]
    assert whole(frame, inputs=[name]).notes == []


def test_whole_numbers_that_repeat_are_no_counter():
    assert whole(FRAME.assign(id=[1, 2] * 10, legs=[2, 4, 6, 8] * 5)).notes == []
