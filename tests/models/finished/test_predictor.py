"""A finished run reads new rows as it read its own."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.signature.reuse import ReusedJit
from tests.sweep.configs import table, table_config

ROWS = table(3)[["left", "mood", "right"]].assign(left=[12_000, 9_500, 7], mood="calm")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on a file with tabs and decimal commas, which the config does not mention."""
    folder = tmp_path_factory.mktemp("predicting")
    table().to_csv(folder / "t.tsv", index=False, sep="\t", decimal=",")
    gq.run_sweep(table_config(folder / "t.tsv"), folder / "run", report=False)
    return gq.load(folder / "run")


def by_position(model, rows=ROWS):
    assert model.features == ["left", "mood=calm", "mood=wild", "right"]
    return model(np.c_[rows.left, rows.mood == "calm", rows.mood == "wild", rows.right])


@pytest.mark.parametrize(
    "text",
    [
        "left\tmood\tright\n12.000\tcalm\t9.500\n",
        "left\tmood\tright\n12000,000\tcalm\t9500\n",
        "left,mood,right\n12000.0,calm,9500\n",
        "left\tmood\tright\n12000.0\tcalm\t9500\n",
    ],
)
def test_the_training_files_decimal_mark_holds_unless_a_cell_shows_another(model, tmp_path, text):
    (tmp_path / "new.tsv").write_text(text)
    wanted = by_position(model, ROWS[:1].assign(right=9500))
    assert np.array_equal(model.predict(tmp_path / "new.tsv"), wanted)


def test_an_empty_row_keeps_its_place(model, tmp_path):
    lines = ROWS.to_csv(index=False).splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:2], ",,", *lines[2:], ",,", ""]))
    with pytest.warns(UserWarning, match="1 empty row.*line 3"):
        predicted = model.predict(tmp_path / "new.csv")
    np.testing.assert_array_equal(predicted, np.insert(by_position(model), 1, np.nan, axis=0))


def test_names_count_and_their_order_does_not(model):
    turned, wanted = ROWS.iloc[:, ::-1], by_position(model)
    for named in (turned, turned.to_dict("list"), turned.to_records(index=False)):
        assert np.array_equal(model(named), wanted)
        assert np.array_equal(model.predict(named), wanted)
    for row in (turned.iloc[1], turned.iloc[1].to_dict()):
        np.testing.assert_allclose(model(row), wanted[1], rtol=1e-12)
    with pytest.raises(gq.InputError, match="lacks the column 'left'"):
        model(pd.Series([1.0, 0, 1, 2], ["lft", "calm", "mood", "right"]))


def test_predicting_from_an_array(model):
    wanted = by_position(model)
    coded = np.c_[ROWS.left, [1] * 3, [0] * 3, ROWS.right]
    for array in (coded, coded.tolist(), ROWS.to_numpy()):
        assert np.array_equal(model.predict(array)["energy"], wanted[:, 0])
    with pytest.raises(gq.InputError, match=r"shape \(3, 2\)"):
        model.predict(coded[:, :2])


def test_rows_and_columns_keep_their_names_in_any_container(model):
    turned, wanted = ROWS.iloc[:, ::-1], by_position(model)
    for rows in (
        [row for _, row in turned.iterrows()],
        list(turned.itertuples()),
        turned.to_dict("records"),
        dict(turned.items()) | {"left": turned.left[::-1]},
    ):
        assert np.array_equal(model.predict(rows), wanted)
    np.testing.assert_allclose(model(next(turned.itertuples())), wanted[0], rtol=1e-12)


def test_text_in_a_frame_is_read_with_the_training_files_decimal_mark(model):
    wanted = by_position(model, ROWS[:1].assign(right=9.5))
    row = {"left": ["12.000"], "mood": ["calm"], "right": ["9,500"]}
    assert np.array_equal(model.predict(pd.DataFrame(row)), wanted)


def test_float32_inputs_lose_nothing_to_a_shift_that_float32_cannot_hold(model):
    offset, scaling = np.array([1e7 + 0.4, 0, 0, 1e7 + 0.4]), model.scaling
    x = np.array([[1e7 + 40, 1, 0, 1e7 + 55], [1e7 + 61, 0, 1, 1e7 + 48]])
    shifted = replace(scaling, x_shift=scaling.x_shift + offset, y_shift=np.zeros(1))
    far = replace(model, scaling=shifted)
    wanted = model(x - offset) - scaling.y_shift
    np.testing.assert_allclose(jax.jit(far)(x.astype(np.float32)), wanted, rtol=0, atol=1e-4)


def test_masked_and_ragged_arrays(model):
    assert model.predict(np.ma.masked_equal([[7.0, 1, 0, 2]], 7)).isna().all(axis=None)
    with pytest.raises(gq.InputError, match="differ in length"):
        model.predict([[7, 1, 0, 2], [3]])


def test_few_rows_take_a_small_program_and_get_the_same_answers(model, monkeypatch):
    x = np.resize(np.c_[ROWS.left / 200, [1, 0, 1], [0, 1, 0], ROWS.right], (3000, 4))
    wanted, sizes, call = model(x), [], ReusedJit.compiled

    def counted(program, weights, rows, **options):
        sizes.append(len(rows))
        return call(program, weights, rows, **options)

    monkeypatch.setattr(ReusedJit, "compiled", counted)
    for count in (0, 1, 5, 8, 9):
        np.testing.assert_allclose(model(x[:count]) - 1e7, wanted[:count] - 1e7, atol=1e-4)
    assert sizes == [2, 2, 8, 8, 16]
