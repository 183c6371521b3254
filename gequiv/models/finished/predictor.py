"""A finished run as a function of raw inputs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import jax
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from gequiv.chunks import power_of_two_for
from gequiv.datasets.columns.layout import are_ids, flattened
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.io.arrays import unmasked
from gequiv.datasets.io.table import Names
from gequiv.datasets.recorded import RecordedData
from gequiv.datasets.scaling import Scaling
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.jax_tools.types import Array
from gequiv.models.finished.loading import FinishedRun, read_recorded
from gequiv.models.intervals import half_widths
from gequiv.ops.numerics import widened
from gequiv.store.files import Json, PathLike

if TYPE_CHECKING:
    from flax import nnx

Columns: TypeAlias = pd.DataFrame | pd.Series | Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """A finished run as a function from raw inputs to raw outputs, which `load` returns.

    Call it on arrays, also inside `jax.jit` and `jax.grad`, or give `predict` a table or a file to
    get a table back. It codes and scales the inputs as training did, and undoes the scaling of the
    outputs.

    Attributes:
        run: The run's id in results.csv.
        config: The config's tables as a dict, with this run's own settings in place of the sweep.
        scaling: The `gequiv.data.Scaling` between the data's units and those of `model`.
        rep_in: The group's action on the `features`.
        rep_out: The group's action on the outputs.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> predictor = gq.load("runs")
        >>> predictor.features
        ['x[0]', 'x[1]']
        >>> predictor(x).shape
        (100, 1)
        >>> predictor.predict({"x[1]": [1.0, -0.5], "x[0]": [-0.5, 1.0]}).round(1)
             y
        0  1.0
        1  1.0
    """

    run: str
    config: Json
    scaling: Scaling
    rep_in: Rep
    rep_out: Rep
    _finished: FinishedRun

    @classmethod
    def of(cls, finished: FinishedRun) -> Self:
        """Wrap `finished`, gequiv's internal record of a run. To open a run, call `load`."""
        reps = finished.symmetry.rep_in, finished.symmetry.rep_out
        return cls(finished.name, finished.tables, finished.scaling, *reps, finished)

    @cached_property
    def model(self) -> "nnx.Module":
        """The trained NNX module, which maps (rows, inputs) to (rows, outputs) in scaled units.

        For the kind "auto" it is a weighted sum, whose nets are its `members`, with the factors
        `shares` and the constant `shift`. For "residual" it has the parts `equivariant` and
        `plain`. A model of your own takes rows in the shape that it was trained on, and when it is
        called directly its products have JAX's default precision.
        """
        with jax.ensure_compile_time_eval():
            return self._finished.architecture.module(self._finished.weights)

    @property
    def schema(self) -> Schema:
        """The run's columns and categories, and how its training file was read.

        Its `inputs` and `targets` list the names of the columns.
        """
        return self._finished.schema

    @property
    def features(self) -> list[str]:
        """The name of each input, in the order that an array must have.

        A text column gives one input for each category, such as "suit=3".
        """
        return self.schema.features

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The label of each output of a classifier, or None for regression."""
        return self.schema.classes

    def __repr__(self) -> str:
        return f"Predictor(run={self.run!r}, inputs={self.rep_in.dim}, outputs={self.rep_out.dim})"

    def __call__(self, x: ArrayLike | Columns) -> Array:
        """Compute the outputs for raw inputs.

        On NumPy input, it scales in float64 and returns NumPy float64. On JAX arrays, traced or
        not, it is plain JAX in their precision (at least float32), so `jax.jit` and `jax.grad`
        apply.

        Args:
            x: An array of shape (..., inputs), whose last axis holds the coded `features` in order.
                If the run's inputs were one array of images or tokens, it may end in their shape.
                Or a DataFrame, a Series or a dict, whose columns are matched by name.

        Returns:
            An array of shape (..., outputs), in the data's units. For classification, the outputs
            are the logits of `classes`. If the run's targets were one array with more than two
            axes, the outputs of a row have the shape that its targets had, unless inputs that had
            a shape are given in another form than an array of it.
        """
        outputs, shape = self._flat_outputs(x), self.schema.layout.input_shape
        is_flat = shape and getattr(x, "shape", ())[-len(shape) :] != shape
        return outputs if is_flat else self.schema.layout.targets(outputs)

    def _flat_outputs(self, x: ArrayLike | Columns) -> Array:
        shape = self.schema.layout.input_shape
        if (named := _named_columns(x, self.schema)) is not None:
            coded = self.schema.encode(named)
            x = coded[0] if _is_one_row(x) else coded
        else:
            x = flattened(real_input(x), shape)
        if x.shape[-1:] != (self.rep_in.dim,):
            shaped = f"(..., {', '.join(map(str, shape))}) or " if shape else ""
            raise InputError(
                f"The input has shape {x.shape}, and the model takes {shaped}"
                f"(..., {self.rep_in.dim}): its features, in order. To match columns by name, pass "
                "a DataFrame."
            )
        if isinstance(x, jax.Array):
            return self._traced(x)
        if self._finished.architecture.takes_ids and not are_ids(x):
            raise InputError("The model takes token ids. Give whole numbers of at least 0.")
        scaling = self.scaling
        rows = ((x - scaling.x_shift) / scaling.x_scale).reshape(-1, self.rep_in.dim)
        most = power_of_two_for(max(2, len(rows)))  # a user's module may squeeze a lone row away
        out = self._finished.architecture.outputs(self._finished.weights, rows, most)
        return (out * scaling.y_scale + scaling.y_shift).reshape(*x.shape[:-1], self.rep_out.dim)

    def _traced(self, x: jax.Array) -> jax.Array:
        x, scaling = widened(x), self.scaling
        # The shift goes in two parts, so that float32 loses nothing that x itself still holds.
        coarse = scaling.x_shift.astype(x.dtype)[None]
        fine = (scaling.x_shift - coarse).astype(x.dtype)
        centred = x.reshape(-1, self.rep_in.dim) - coarse - fine
        scaled = centred / scaling.x_scale.astype(x.dtype)[None]
        out = self._finished.architecture.apply_in_dtype(self._finished.weights, scaled)
        out = out * scaling.y_scale.astype(x.dtype)[None] + scaling.y_shift.astype(x.dtype)[None]
        return out.reshape(*x.shape[:-1], self.rep_out.dim)

    def predict(
        self, table: ArrayLike | Columns | PathLike, coverage: float | None = None
    ) -> pd.DataFrame:
        """Predict for each row of a table or a file, and name the outputs.

        Args:
            table: A file, a DataFrame, a dict of columns or a Series, whose names are matched in
                any order. Or an array with no names, of the `features` or of the input columns,
                or in the shape that the run's inputs had.
            coverage: The share of new rows whose true value an interval should hold, such as 0.9.
                Each target then gets the columns `<target>_low` and `<target>_high`. They are
                conformal intervals, from the run's errors on its test rows, or else on the folds
                of its cross-validation. The share holds for each target alone, and takes no account
                of row weights. From n rows, the share that one run attains varies by about
                `sqrt(coverage * (1 - coverage) / n)`.

        Returns:
            A DataFrame with a row for each row of `table`, and columns named after the targets. A
            classifier gives the likeliest class, and then each class's probability in a column
            `<target>_prob_<class>`. The index of a DataFrame is kept.

        Raises:
            InputError: If a column is missing or has a bad cell. Also for a `coverage` of a
                classifier, or one that the run has too few held-out rows for.
        """
        widths = None if coverage is None else self._half_widths(coverage)
        frame = self._predicted(table)
        if widths is None:
            return frame
        bounds = {
            f"{target}_{side}": frame[target].to_numpy() + sign * width
            for target, width in zip(self.schema.targets, widths, strict=True)
            for side, sign in (("low", -1), ("high", 1))
        }
        if taken := sorted(bounds.keys() & {*frame}):
            raise InputError(f"An interval's column would hide the target {taken[0]!r}. Rename it.")
        return pd.concat([frame, pd.DataFrame(bounds, frame.index)], axis=1)

    def _half_widths(self, coverage: float) -> np.ndarray:
        if self.classes:
            raise InputError(
                "coverage gives intervals for numbers, and this run predicts classes. Leave it "
                "out, and read each class's probability."
            )
        return half_widths(self._finished.trained.calibration, coverage) * self.scaling.y_scale

    def _predicted(self, table: ArrayLike | Columns | PathLike) -> pd.DataFrame:
        schema = self.schema
        if isinstance(table, str | os.PathLike):
            x = schema.read_inputs(table)
            kept = ~np.isnan(x[:, 0])
            return _with_gaps(
                schema.decode(self._flat_outputs(x[kept]).reshape(-1, self.rep_out.dim)), kept
            )
        if _named_columns(table, schema) is None:
            table = flattened(unmasked(table), schema.layout.input_shape)
            is_one_column = table.ndim == self.rep_in.dim == 1
            table = table.reshape(-1, 1) if is_one_column else np.atleast_2d(table)
            if table.shape[1:] == (len(schema.inputs),) != (self.rep_in.dim,):
                table = schema.encode(table)
        frame = schema.decode(self._flat_outputs(table).reshape(-1, self.rep_out.dim))
        return frame.set_axis(table.index) if isinstance(table, pd.DataFrame) else frame


def recorded_data(predictor: Predictor) -> RecordedData:
    """How its run directory read and split the data."""
    directory = predictor._finished.directory
    return read_recorded(directory).earlier()


def _is_one_row(x: object) -> bool:
    if isinstance(x, Mapping):
        return all(np.ndim(value) == 0 for value in x.values())
    return isinstance(x, pd.Series | np.void) or hasattr(x, "_asdict")


def _named_columns(x: Any, schema: Schema) -> object | None:
    """`x` in a form that `Schema.encode` takes, or None if it has no names."""
    if isinstance(x, pd.Series):
        has_text_labels = any(isinstance(name, str) for name in x.index)
        is_named = has_text_labels or set(map(str, x.index)) == set(schema.inputs)
        return pd.DataFrame([x.tolist()], columns=x.index) if is_named else None
    if hasattr(x, "_asdict"):  # a named tuple, whose names may mean something else
        return pd.DataFrame([x]) if all(map(Names(x._fields).find, schema.inputs)) else None
    if isinstance(x, list | tuple) and x and _is_one_row(x[0]):
        return None if _named_columns(x[0], schema) is None else pd.DataFrame(list(x))
    if isinstance(x, Mapping) and x and all(isinstance(c, pd.Series) for c in x.values()):
        is_shuffled = len({frozenset(c.index) for c in x.values()}) == 1
        return pd.DataFrame(x, next(iter(x.values())).index) if is_shuffled else x
    if isinstance(x, pd.DataFrame | Mapping):
        return pd.DataFrame([x]) if _is_one_row(x) else x
    if isinstance(x, np.ndarray | np.void) and x.dtype.names:
        return np.atleast_1d(x)
    # The tables of Arrow, and those of Polars and its like.
    names = getattr(x, "column_names", None) or getattr(x, "columns", None)
    return None if names is None else {name: x[name] for name in names}


def real_input(x: object) -> Array:
    """A JAX array as it is, and anything else as NumPy float64."""
    if np.iscomplexobj(array := x if isinstance(x, jax.Array) else _numbers(x)):
        raise InputError("The input is complex, and the model takes real numbers. Pass x.real.")
    return array


def _numbers(x: Any) -> np.ndarray:
    try:
        return np.ma.filled(np.ma.asarray(x, complex if np.iscomplexobj(x) else float), np.nan)
    except (TypeError, ValueError):
        raise InputError(
            "The input must be an array of numbers, or named columns, such as a DataFrame. To read "
            "a file, use predict."
        ) from None


def _with_gaps(frame: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """With an empty row for each one that was not kept."""
    if kept.all():
        return frame
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(int), "Int64"))
    return frame.set_axis(np.flatnonzero(kept)).reindex(range(len(kept)))
