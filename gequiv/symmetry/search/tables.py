"""`find_symmetry`, on arrays or DataFrames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gequiv.config.data import DataConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.coding import Column
from gequiv.datasets.io.arrays import from_arrays, from_frame, unmasked
from gequiv.datasets.io.table import listed
from gequiv.datasets.rows import read_rows
from gequiv.datasets.scaling import require_task
from gequiv.errors import InputError
from gequiv.symmetry.search.finding import require_searchable, search_rows
from gequiv.symmetry.search.found import FoundSymmetry


def find_symmetry(
    x: object, y: object, *, task: str = "regression", categorical: Sequence[str | int] = ()
) -> FoundSymmetry:
    """Find the exchanges and changes of sign under which `y(g.x) = g.y(x)`.

    It searches the signed permutations of the inputs and of the targets, and the exchanges of
    categories and of class labels. A generator is returned only if rows that the search never saw
    confirm it. This takes seconds to a minute, and the same data give the same result.

    It uses at most 30,000 rows, and usually needs a thousand. It finds no other rotation, and no
    mirror about a value other than 0. Two categorical columns are exchanged only if they hold the
    same categories. True and false are numbers, unless their column is listed as categorical.

    Args:
        x: The inputs, as an array of shape (rows, columns) or a DataFrame. Give them unscaled, or
            all scaled alike. Columns of text, or of pandas' dtype `category`, hold categories.
        y: The targets, as an array, a Series or a DataFrame. For classification, they are labels
            or are one-hot.
        task: "regression" (the default) or "classification".
        categorical: The columns of `x` whose numbers are categories, by name or by position.

    Returns:
        A `FoundSymmetry`, whose `rep_in` and `rep_out` can go straight to a layer.

    Raises:
        InputError: If a cell is missing, or there are fewer than 100 different rows.
        LimitError: For more than 128 inputs or 64 targets, with each category counted as one.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(600, 3))
        >>> found = gq.data.find_symmetry(x, np.tanh(x[:, 0] + 1) * np.tanh(x[:, 2] + 1) + x[:, 1])
        >>> found.symmetry
        {'order': 2, 'generators': [{'cycles': [['x[0]', 'x[2]']]}]}
    """
    require_task(task)
    inputs, targets = _frame(x, "x"), _frame(y, "y")
    require_searchable(inputs.shape[1], targets.shape[1])
    if len(inputs) != len(targets):
        raise InputError(f"x has {len(inputs):,} rows and y has {len(targets):,}. Give as many.")
    if both := [name for name in targets if name in inputs]:
        raise InputError(
            f"{listed(both)} is a column of both x and y. Drop it from x, or rename it."
        )
    listed_columns = [_name(column, inputs) for column in np.array(categorical, object).flat]
    labelled = {*listed_columns, *inputs.select_dtypes("category")}
    is_one_hot = targets.isin([0, 1]).all(axis=None) and (targets.sum(axis=1) == 1).all()
    has_class_columns = task == "classification" and targets.shape[1] > 1 and is_one_hot
    data = DataConfig.model_validate(
        {
            "inputs": list(inputs),
            "targets": list(targets),
            "task": "regression" if has_class_columns else task,
            "categorical": sorted(labelled),
        }
    )
    try:
        tables = read_rows(data, SymmetryConfig(), pd.concat([inputs, targets], axis=1), None)
    except InputError as error:  # whose advice names the keys of a config
        raise type(error)(
            f"{error} Here, task= and categorical= are arguments, and you leave out a row or a "
            "column by dropping it from x and y."
        ) from None
    rows, schema = tables.parts["training"], tables.schema
    if has_class_columns:
        classes = tuple(name.removeprefix("y[").removesuffix("]") for name in targets)
        schema = replace(schema, target_columns=(Column("y", classes),))
    return search_rows(rows.x, rows.y, schema)


def _frame(values: object, name: str) -> pd.DataFrame:
    """Columns that are only numbered are named as an array's are."""
    if isinstance(values, pd.Series) and isinstance(values.name, str):
        values = values.to_frame()
    if isinstance(values, pd.DataFrame) and not isinstance(values.columns, pd.RangeIndex):
        table = from_frame(values, name)
    else:
        table = from_arrays({name: unmasked(values)}, name, (), {})
    if table.unusable:
        raise InputError(next(iter(table.unusable.values())))
    return table.frame


def _name(column: object, inputs: pd.DataFrame) -> str:
    if str(column) in inputs or not isinstance(column, int | np.integer):
        return str(column)
    if not 0 <= column < inputs.shape[1]:
        raise InputError(f"categorical has {column}, and x has {inputs.shape[1]} columns, from 0.")
    return str(inputs.columns[column])
