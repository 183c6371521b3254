"""Sweeps and their results, from Python."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pandas as pd
from flax import linen

from gequiv import hosts
from gequiv.config.reading import PATH_KEYS, ConfigSource, read_config
from gequiv.config.tables import Config
from gequiv.datasets.dataset import load_dataset
from gequiv.datasets.earlier import Earlier
from gequiv.datasets.io.writing import write_table, write_xyz
from gequiv.datasets.io.xyz import SUFFIXES as XYZ_SUFFIXES
from gequiv.errors import InputError, StorageError
from gequiv.groups.rebuilding import rebuilding
from gequiv.jax_tools.types import PyTree
from gequiv.memory import within_memory
from gequiv.models.exporting import write_function, write_matrices
from gequiv.models.kinds import Kinds, Models
from gequiv.models.loading import FinishedRun, read_recorded, read_run
from gequiv.models.predictor import Predictor
from gequiv.models.surface import Surface, predictor_of, xyz_names
from gequiv.report import write_report
from gequiv.store.directory import CONFIG, restoring_config
from gequiv.store.files import PathLike, local_path
from gequiv.store.manifest import Manifest
from gequiv.store.outputs import output_path, owner
from gequiv.store.results import read_results
from gequiv.store.text import read_toml
from gequiv.sweep.execution.claim import claimed
from gequiv.sweep.execution.engine import Engine
from gequiv.sweep.execution.starts import Starts, data_of_starts
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.programs import tune_programs
from gequiv.sweep.tuning.search import Measurement
from gequiv.train.events import Callback, checked_callbacks
from gequiv.train.runtime.signals import held_among_hosts, stop_requests


def run_sweep(
    config: ConfigSource | Config,
    out: PathLike,
    data: object = None,
    *,
    models: Models | None = None,
    callbacks: Iterable[Callback] = (),
    report: bool = True,
    progress: bool = True,
) -> pd.DataFrame:
    """Train every run of a config into a run directory, and return the table of results.

    This is `gequiv sweep` from Python. It reads, splits and scales the data, and trains a model for
    each combination of the values under `[sweep]`, or one model if the config has no such table. On
    a directory that holds the same work, it trains only what is missing. Under `jax.distributed`,
    every process must call it.

    Args:
        config: The path of a TOML file, or a dict of its tables, which are "data", "symmetry",
            "molecule", "model", "train" and "sweep".
        out: The run directory, which is made if it does not exist.
        data: Data to use in place of the config's file or target. Give `(x, y)`, of shapes
            (rows, inputs) and (rows, outputs) or (rows,); a dict of arrays; a DataFrame; or a
            `Target`. By default the config says where the data are.
        models: A dict of your own kinds of model, under the names that the config's `kind` uses.
            Each is a function `(rep_in, rep_out, run, rngs)` that returns an NNX module from scaled
            (rows, inputs) to (rows, outputs). `Run` has an example.
        callbacks: Functions of an `Event`, called for each record of each run's history.
        report: Whether to write report.html and figures/ at the end. The default is True.
        progress: Whether to show progress on standard error. The default is True.

    Returns:
        The directory's results.csv as a DataFrame. It has a row for each run, with the run's id,
        settings, status and errors, as `gequiv.report.read_results` describes.

    Raises:
        InputError: If the config or the data are wrong, or the directory holds other work. Also if
            the data contradict their gradients, or a symmetry that every run relies on.
        LimitError: If the sweep is past a limit, or its largest run would not fit in memory.
        StorageError: If a checkpoint cannot be read, or it or a result cannot be written.
        Interrupted: After SIGTERM or Ctrl-C, once all is saved. The same call continues the sweep.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> results[["kind", "width", "steps", "status"]]
               kind  width  steps status
        0  averaged      8    200   done
        >>> bool(results["test_relative_rmse"][0] < 0.2)
        True
    """
    directory, listeners = local_path(out), checked_callbacks(callbacks)
    settings = config if isinstance(config, Config) else read_config(config)
    for file in _data_files(settings):
        if (holder := owner(Path(file))) and holder.resolve() == directory.resolve():
            raise InputError(f"Training would overwrite its own data, {file}. Move that file.")
    with held_among_hosts():
        sweep = plan(settings, data, models, _earlier_data(directory))
        starts = Starts(sweep, directory)
        with within_memory(), claimed(directory, sweep) as (manifest, saved):
            starts.save()
            for note in [*sweep.dataset.notes, *sweep.notes, *manifest.alarms]:
                warnings.warn(note, stacklevel=2)
            with stop_requests() as stop:
                Engine(sweep, directory, manifest, saved, starts, listeners, stop).run(progress)
            if report and hosts.is_primary():
                write_report(directory)
    return read_results(directory)


def tune(
    config: ConfigSource | Config,
    out: PathLike,
    data: object = None,
    *,
    models: Models | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Time the ways in which a config could train on this device, and save the fastest.

    For each compiled program of the sweep, it chooses the implementation, then the tile (the rows
    taken at a time), and then the number of runs that a device holds at a time. Each candidate
    costs a compilation, so tuning pays only before a long sweep. A sweep takes the choices only if
    its config names the file in `train.tuning`.

    Args:
        config: The path of a TOML file, or a dict of its tables, as in `run_sweep`.
        out: The JSON file to write. What it holds for other programs and other devices is kept.
        data: Data to use in place of the config's file or target, as in `run_sweep`.
        models: A dict of your own kinds of model, as in `run_sweep`.
        progress: Whether to show progress on standard error. The default is True.

    Returns:
        A DataFrame with a row for each candidate. `program` is the program's number and
        description. `setting` is "implementation", "tile" or "runs_a_device", and `value` is what
        was tried for it. `milliseconds` is the time of one step of all the runs that train
        together, and is missing for a candidate that was refused. `verdict` marks the "default" and
        the "chosen" candidates, or says why one was refused.

    Example:
        Under "lm", only the number of runs at a time is tuned, which keeps this example quick.

        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> config["train"]["optimizer"] = "lm"
        >>> times = gq.tune(config, "tuning.json", (x, x.max(axis=1)))
        >>> times[["setting", "value", "verdict"]]
                 setting  value          verdict
        0  runs_a_device      1  default, chosen
        >>> config["train"]["tuning"] = "tuning.json"  # a sweep of this config now takes them
    """
    settings = config if isinstance(config, Config) else read_config(config)
    path = output_path(out, _data_files(settings))
    with within_memory():
        measured = tune_programs(plan(settings, data, models), path, progress)
    return pd.DataFrame(measured, columns=list(Measurement._fields))


def load(directory: PathLike, run: str | None = None, *, models: Models | None = None) -> Predictor:
    """Open a finished run as a function from raw inputs to raw outputs.

    Use it to predict with a model that `run_sweep` or the command line trained. The run directory
    holds the weights, the scaling and the columns' names, so the data file is not needed.

    Args:
        directory: The run directory.
        run: An id from the column `run` of results.csv. The default is the run with the lowest
            validation loss, an equivariant or residual one if there is any, unless the data
            contradict the symmetry.
        models: The dict that `run_sweep` was given, if the run is of your own kind. No code is ever
            imported because a run directory names it.

    Returns:
        A `Predictor`, which maps (..., inputs) to (..., outputs) in the data's own units. For a
        molecule it is a `Surface`, which takes positions of shape (..., atoms, 3).

    Raises:
        InputError: If there is no such run, or it is unfinished, diverged or damaged. Also if `run`
            is left out, and there are several runs but no validation rows to choose by.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> predictor = gq.load("runs")
        >>> predictor(np.array([[1.0, -0.5], [-0.5, 1.0]])).round(1)
        array([[1.],
               [1.]])
    """
    return predictor_of(read_run(local_path(directory), run, Kinds(models)))


def export(
    directory: PathLike | Callable[..., PyTree],
    out: PathLike,
    run: str | None = None,
    *,
    dtype: str | None = None,
    models: Models | None = None,
    example: PyTree = None,
) -> None:
    """Write a finished run, or a model, in a form that runs without gequiv.

    Use it to deploy a model. The exported run takes raw inputs and gives raw outputs, as `load`
    does. The suffix of `out` chooses the form:

    - ".npz" holds plain matrices `W0`, `b0`, `W1` and so on, with the scaling folded in. It needs
      one of gequiv's own networks.
    - ".jax" holds a serialised `jax.export` function of (rows, inputs), or of (rows, atoms, 3) for
      a molecule. It has two derivatives, in reverse mode. The file expires: JAX promises to load it
      only in versions up to six months newer than the one that wrote it, or three weeks older. Keep
      the run directory, and export again when you upgrade JAX.
    - ".onnx" holds the same function as an ONNX model, without derivatives. It is checked with
      onnxruntime before it is written, and needs the extra `onnx`.

    Args:
        directory: A run directory. For ONNX it may also be an NNX module, which is taken as it is
            after `eval()`, or any JAX function that treats its rows independently.
        out: The file to write, which ends in ".npz", ".jax" or ".onnx". An existing one is
            replaced, unless it holds data.
        run: The id of the run to export. The default is the best run, as in `load`.
        dtype: "float32" or "float64". By default matrices are float64. A run's function is float32
            unless that would cost accuracy, as it does for a molecule trained in float64. A module
            or a function of your own is float32.
        models: A dict of your own kinds of model, as in `load`.
        example: For a module or a function without a `rep_in`, a few rows of its input, as an array
            of shape (rows, ...) or a tree of them. A dict's keys become the names of the ONNX
            inputs.

    Raises:
        InputError: If the model cannot be written in that form, as when it uses an operation that
            has no translation to ONNX. Also if `out` is one of the run's data files, or an NPZ file
            with other arrays than an export's.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> gq.export("runs", "model.npz")
        >>> saved = dict(np.load("model.npz"))
        >>> hidden = np.maximum(x @ saved["W0"] + saved["b0"], 0)
        >>> np.allclose(hidden @ saved["W1"] + saved["b1"], gq.load("runs")(x), atol=1e-5)
        True
    """
    path = local_path(out)
    if path.is_dir() or path.suffix not in _EXPORTS:
        raise InputError(f"Cannot export to {path}. Give a file that ends in .npz, .jax or .onnx.")
    if dtype not in (None, "float32", "float64"):
        raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    if isinstance(directory, str | os.PathLike):
        if example is not None:
            raise InputError("A run knows its own inputs, so leave out example=.")
        path = output_path(path, recorded=_trained_on(directory))
        _EXPORTS[path.suffix](read_run(local_path(directory), run, Kinds(models)), path, dtype)
        return
    if path.suffix != ".onnx" or not callable(directory) or isinstance(directory, linen.Module):
        raise InputError(
            "export takes a run directory or, for an .onnx file, an NNX module or a function of "
            "the inputs. For a Linen or pure model, give lambda x: model.apply(variables, x). For "
            "other forms of a model, use gequiv.to_dense or jax.export."
        )
    if run is not None or models is not None:
        raise InputError(
            "run and models are for a run directory. Give a model's inputs by name, as example=."
        )
    from gequiv.interop.onnx.writing import write_model  # it needs an extra

    write_model(directory, output_path(path), example, dtype)


def _write_onnx(run: FinishedRun, path: Path, dtype: str | None) -> None:
    from gequiv.interop.onnx.writing import write_run  # it needs an extra

    write_run(run, path, dtype)


_EXPORTS = {".npz": write_matrices, ".jax": write_function, ".onnx": _write_onnx}


def write_predictions(
    directory: PathLike, file: PathLike, out: PathLike, run: str | None, models: Models | None
) -> tuple[int, str]:
    """Write what a run predicts for each row of `file`. Gives their number, and the run's id."""
    path = output_path(out, [file], _trained_on(directory))
    predictor = load(directory, run, models=models)
    return _write_predictions(predictor, file, path), predictor.run


def _write_predictions(predictor: Predictor, file: PathLike, out: Path) -> int:
    if not isinstance(predictor, Surface):
        write_table(table := predictor.predict(file), out)
        return len(table)
    positions, forces = predictor.positions(file), predictor.forces_name
    table, several = predictor.predict(positions), predictor.rep_out.dim > 1
    if out.suffix.lower() in XYZ_SUFFIXES and not several:
        energies, vectors = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:].to_numpy()
        write_xyz(out, predictor.elements, positions, energies, vectors, xyz_names(predictor))
    else:
        write_table(table, out, {forces: (-1,) * several + positions.shape[1:]})
    return len(table)


def plan(
    config: Config,
    data: object = None,
    models: Models | None = None,
    earlier: Earlier | None = None,
) -> Sweep:
    """Read a config's data and check its runs, without writing anything."""
    kinds = Kinds(models)
    config = _with_range_of_start(config, kinds)
    with within_memory():
        starts = [] if earlier and earlier.split else data_of_starts(config)
        with rebuilding() if earlier else nullcontext():
            dataset = load_dataset(
                config.data, config.symmetry, data, earlier, config.molecule, starts
            )
        return Sweep(config, dataset, kinds)


def _with_range_of_start(config: Config, kinds: Kinds) -> Config:
    """Weights to start from bring their range, as they bring their scaling, unless one is set."""
    grid = config.grid()
    if config.molecule and grid["range"] == [None] and (path := grid["init_from"][0]):
        with suppress(InputError):  # `Starts` says what is wrong with them
            start = read_run(Path(path), grid["init_run"][0], kinds)
            molecule = config.molecule.model_copy(update={"range": start.run.range})
            return config.model_copy(update={"molecule": molecule})
    return config


def _earlier_data(directory: Path) -> Earlier | None:
    """That of the work in a directory. One that cannot be continued is refused when claimed."""
    with suppress(InputError):
        return read_recorded(directory).earlier(directory)
    return None


def stored_config(directory: PathLike, data: str | None, overrides: Sequence[str]) -> Config:
    """The config that resumes a run directory. `data` says where its data file is now."""
    path = local_path(directory)
    recorded = read_recorded(path).manifest.config
    moved = [] if data is None else [f"data.path={json.dumps(data, ensure_ascii=False)}"]
    is_written = (path / CONFIG).exists() and (path / CONFIG).stat().st_size
    config = read_config(path / CONFIG if is_written else recorded, [*moved, *overrides])
    if (file := config.data.path) and not Path(file).exists():
        raise InputError(f"The data file {file} is not there. Say where it is with --data FILE.")
    return config


@contextmanager
def suspecting_config(directory: PathLike) -> Iterator[None]:
    """If a refusal may come from a config.toml that was edited or damaged, say how to undo that."""
    try:
        yield
    except InputError as error:
        if not _has_changed_config(path := local_path(directory)):
            raise
        raise type(error)(f"{error} {restoring_config(path)}") from None


def _has_changed_config(directory: Path) -> bool:
    try:
        trained = Manifest.read(directory).config
    except InputError:
        return False
    with suppress(InputError):
        return read_toml(directory / CONFIG) != trained
    return (directory / CONFIG).is_file()


def _data_files(config: Config) -> list[str]:
    return [file for key in PATH_KEYS if (file := getattr(config.data, key))]


def _trained_on(directory: PathLike) -> list[str]:
    """Where a run directory's data files were when it was last trained, and those of init_from."""
    config = read_recorded(local_path(directory)).config
    files = _data_files(config)
    for start in filter(None, config.grid()["init_from"]):
        with suppress(InputError, StorageError):  # it may be gone
            files += _data_files(read_recorded(Path(start)).config)
    return files
