"""results.csv and history.csv. They hold no timings, so equal runs give equal files."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from gequiv.errors import InputError
from gequiv.store.files import Location, PathLike, location
from gequiv.store.run_directory.csv_files import read_csv, require_last_line, write_csv
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.paths import HISTORY, MANIFEST, PARITY, RESULTS, damaged_table

SETTINGS = (
    "kind",
    "width",
    "depth",
    "samples",
    "activation",
    "optimizer",
    "steps",
    "penalty",
    "learning_rate",
    "seed",
)
AXES = ("kind", "width", "samples", "seed")
"""The settings that a study varies, besides its cases. Validation chooses among all others."""
COMMON_METRICS = (
    "parameters",
    "neurons",
    "train_mse",
    "val_mse",
    "test_mse",
    "test_relative_rmse",
    "val_loss",
    "path_norm",
    "equivariance_error",
)
SYNTHETIC_METRICS = ("excess_risk",)
CLASSIFICATION_METRICS = ("val_accuracy", "test_accuracy")
BALANCE_METRICS = (
    "val_balanced_accuracy",
    "test_balanced_accuracy",
    "val_majority_rate",
    "test_majority_rate",
)
RELATIVE_METRICS = ("val_relative_rmse", "train_relative_rmse")
"""With several targets and no test rows, one of these stands in for `test_relative_rmse`."""
GRADIENT_METRICS = ("train_gradient_rmse", "val_gradient_rmse", "test_gradient_rmse")
METRICS = (
    *COMMON_METRICS,
    *SYNTHETIC_METRICS,
    *CLASSIFICATION_METRICS,
    *BALANCE_METRICS,
    *RELATIVE_METRICS,
    *GRADIENT_METRICS,
    "plain_share",
    "objective",
)
STATUSES = ("done", "diverged", "unfinished")
LOSSES = ("step", "train_loss", "val_loss")
PARITY_COLUMNS = ("run", "quantity", "true", "predicted")
BASELINES = ("plain", "augmented")
EQUIVARIANT = ("averaged", "len", "auto")
ROUGHLY_EQUIVARIANT = ("residual",)
MAX_EQUIVARIANCE_ERROR = 1e-4
_TARGET_COLUMN = re.compile(r"(?:test|val|train)_(rmse|relative_rmse)\[(.*)\]", re.DOTALL)


def target_column(metric: str, target: str) -> str:
    """The column of one target's own error.

    >>> target_errors(pd.Series({"test_mse": 1.0, target_column("test_rmse", "y[0]"): 2.0}))
          rmse  relative_rmse
    y[0]   2.0            NaN
    """
    return f"{metric}[{target}]"


def is_target_column(column: str) -> bool:
    return bool(_TARGET_COLUMN.fullmatch(column))


def target_errors(run: pd.Series) -> pd.DataFrame:
    """The "rmse" and "relative_rmse" of each target that a row of the results has them for."""
    errors: dict[str, dict[str, float]] = {"rmse": {}, "relative_rmse": {}}
    for column, value in run.dropna().items():
        if match := _TARGET_COLUMN.fullmatch(str(column)):
            errors[match[1]][match[2]] = value
    return pd.DataFrame(errors, index=list(errors["rmse"]), dtype=float)


def case_columns(columns: Iterable[str]) -> list[str]:
    """Those that say what was asked: under which group, and of which data."""
    return [key for key in columns if key in ("group", "noise") or key.startswith("data.options.")]


def lowest_validation(runs: pd.DataFrame, keys: Sequence[str]) -> pd.Index:
    """The rows that have the lowest `val_loss` among those with the same `keys`."""
    ranked = runs.sort_values("val_loss", kind="stable")
    return ranked.index[~ranked.duplicated(list(keys))].sort_values()


def write_results(
    directory: Location, rows: Sequence[Mapping[str, object]], more_columns: Iterable[str]
) -> None:
    columns = ["run", *SETTINGS, "status", *COMMON_METRICS, *more_columns]
    write_csv(pd.DataFrame(rows, columns=columns, dtype=object), directory / RESULTS)


def write_history(directory: Location, rows: Sequence[tuple]) -> None:
    write_csv(pd.DataFrame(rows, columns=["run", *LOSSES]), directory / HISTORY)


def write_parity(
    directory: Location, run: str, parity: Mapping[str, Sequence[Sequence[float]]]
) -> None:
    rows = [
        (run, name, *pair) for name, sides in parity.items() for pair in zip(*sides, strict=True)
    ]
    write_csv(pd.DataFrame(rows, columns=PARITY_COLUMNS), directory / PARITY)


def read_parity(directory: Location) -> pd.DataFrame | None:
    """parity.csv, if the directory has one."""
    if not (path := directory / PARITY).exists():
        return None
    require_last_line(path)
    parity = read_csv(path, PARITY_COLUMNS, PARITY_COLUMNS[2:])
    if parity.empty or not parity["quantity"].isin(["target", "gradient"]).all():
        raise damaged_table(path, "each row must be of a target or of a gradient")
    return parity


def read_history(directory: Location, finished: Iterable[str] = ()) -> pd.DataFrame:
    """history.csv, which must have rows for each of the `finished` runs."""
    path = directory / HISTORY
    history = read_csv(path, ["run", *LOSSES], LOSSES)
    if not np.isfinite(history["step"]).all():
        raise damaged_table(path, "a row has no step")
    if lost := {*finished} - {*history["run"].unique()}:
        raise damaged_table(path, f"it has no rows for run {min(lost)}")
    require_last_line(path)
    return history


def last_training_losses(directory: Location) -> pd.Series:
    """Each run's last in history.csv, by id, without holding that table. Empty if it is damaged."""
    path, columns = directory / HISTORY, {"run": str, "train_loss": float}
    try:
        require_last_line(path)
        with path.open("rb") as file:
            chunks = pd.read_csv(file, usecols=list(columns), dtype=columns, chunksize=2**18)
            rows = pd.concat(chunk.drop_duplicates("run", keep="last") for chunk in chunks)
    except (InputError, OSError, ValueError):
        return pd.Series(dtype=float)
    return rows.drop_duplicates("run", keep="last").set_index("run")["train_loss"]


def read_results(directory: PathLike | Location) -> pd.DataFrame:
    """Read a run directory's results.csv, and check that it is whole.

    Use it to analyse a sweep that was trained earlier or is still going. It gives the table that
    `run_sweep` returns.

    Args:
        directory: The run directory.

    Returns:
        A DataFrame with a row for each run, and NaN for a value that is missing. `run` is the id,
        and `status` is "done", "diverged" or "unfinished". The other columns are settings, such as
        `kind`, `width` and `seed`, and measures. Among those, `test_mse` is in the data's units,
        and `val_loss`, by which runs are chosen, is in scaled units, as are `objective` and
        `path_norm`. A classifier's MSE is that of its probabilities. Errors obey any row weights.

    Raises:
        InputError: If the file is missing or damaged.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> _ = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> gq.report.read_results("runs")[["kind", "samples", "parameters", "status"]]
               kind  samples  parameters status
        0  averaged       72          32   done
    """
    path = location(directory) / RESULTS
    filled = ["run", "kind", "status", "width", "samples", "seed"]
    numeric = ["width", "samples", "seed", "penalty", *METRICS]
    results = read_csv(path, [*filled, "penalty", "val_loss"], numeric)
    if results.empty:
        raise damaged_table(path, "it lists no run")
    for name in filled:
        if results[name].isna().any():
            raise damaged_table(path, f"a row has no {name}")
    for name in ("width", "samples"):
        if not results[name].between(1, np.inf, inclusive="left").all():
            raise damaged_table(path, f"column {name!r} must hold positive counts")
    if len(unknown := results["status"][~results["status"].isin(STATUSES)]):
        raise damaged_table(path, f"{unknown.iloc[0]!r} is not a status")
    if len(repeated := results["run"][results["run"].duplicated()]):
        raise damaged_table(path, f"it lists run {repeated.iloc[0]} twice")
    for name in filter(is_target_column, results.columns):
        if not pd.api.types.is_numeric_dtype(results[name]):
            raise damaged_table(path, f"column {name!r} must hold numbers")
    require_last_line(path)
    if (manifest := path.with_name(MANIFEST)).exists():
        recorded = Manifest.read(manifest.parent)
        _require_every_run(path, results, recorded)
        results.attrs |= choice_attributes(recorded)
    if "chosen" in results:  # a spreadsheet saves it as TRUE
        results["chosen"] = results["chosen"].astype(str).str.lower() == "true"
    return results


def choice_attributes(manifest: Manifest) -> dict[str, bool]:
    """What `best_run` reads in a table's `attrs`."""
    return {"contradicted": manifest.is_contradicted, "target_per_group": manifest.target_per_group}


def _require_every_run(path: Location, results: pd.DataFrame, manifest: Manifest) -> None:
    planned = {name for runs in manifest.stored_runs.values() for name in runs}
    rules = results.reindex(columns=["penalty_rule"])["penalty_rule"]
    if planned and (strays := {*results["run"][rules.isna()]} - planned):
        raise damaged_table(path, f"run {min(strays)} is not one of this directory's")
    expected = manifest.runs or (len(planned) if rules.isna().all() else 0)  # a rule trains several
    if len(results) < expected:
        raise damaged_table(path, f"it lists only {len(results):,} of the {expected:,} runs")


def equivariant_kinds(results: pd.DataFrame) -> set[str]:
    """The kinds that obey the symmetry: by construction, or else as all their runs measured."""
    errors = results.reindex(columns=["kind", "equivariance_error"]).groupby("kind").max()
    measured = errors.index[errors["equivariance_error"] < MAX_EQUIVARIANCE_ERROR]
    return {*EQUIVARIANT, *measured} - {*BASELINES}


def best_run(results: pd.DataFrame) -> str:
    """Choose the finished run with the lowest validation loss, an equivariant one if any is.

    This is the run that `load` and `export` take by default. Give it some of the rows to choose
    among those alone. A residual net counts as equivariant, and so does a kind of your own if all
    its runs measured an `equivariance_error` below 1e-4. A lone run needs no validation rows. Test
    errors play no part. If the data contradict the symmetry, which `read_results` notes in the
    table's `attrs["contradicted"]`, the validation loss alone decides.

    Args:
        results: A DataFrame from `read_results` or `run_sweep`. It needs the columns `run`, `kind`,
            `status` and `val_loss`.

    Returns:
        The run's id, which `load` takes as `run`.

    Raises:
        InputError: If no run has the status "done", or there are several runs and no validation
            loss to choose by. Also if they had different noises or targets.

    Example:
        >>> import pandas as pd
        >>> import gequiv as gq
        >>> results = pd.DataFrame({
        ...     "run": ["r1", "r2", "r3"], "kind": ["plain", "averaged", "len"],
        ...     "status": "done", "val_loss": [0.1, 0.3, 0.2],
        ... })
        >>> gq.report.best_run(results)
        'r3'
        >>> gq.report.best_run(results[results["kind"] == "plain"])
        'r1'
    """
    done = results[results["status"] == "done"]
    if done.empty:
        if (results["status"] == "unfinished").any():
            raise InputError("No run has finished. Continue with `gequiv resume DIR`.")
        raise InputError("Every run diverged. Train again with a lower learning_rate.")
    if len(results) == 1:
        return str(done["run"].iloc[0])
    for key in case_columns(done.columns):
        if done[key].nunique() > 1 and (key != "group" or results.attrs.get("target_per_group")):
            raise InputError(
                f"The runs differ in {key}, and so in their data, and none is the best. Name one "
                f"from results.csv, such as run={done['run'].iloc[0]!r} (or --run)."
            )
    scored = done[done["val_loss"].notna()]
    if scored.empty:
        raise InputError(
            f"There are {len(results)} runs and no validation rows to choose between them. Name "
            f"one from results.csv, such as run={done['run'].iloc[0]!r} (or --run)."
        )
    equivariant = scored[scored["kind"].isin({*equivariant_kinds(results), *ROUGHLY_EQUIVARIANT})]
    pool = scored if equivariant.empty or results.attrs.get("contradicted") else equivariant
    return str(pool["run"].iloc[pool["val_loss"].argmin()])
