"""Sweeps and their results, from Python."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from flax import linen

from gequiv import hosts
from gequiv.config.reading import ConfigSource, read_config
from gequiv.config.tables import Config
from gequiv.data.columns.schema import Schema
from gequiv.data.dataset import load_dataset
from gequiv.data.io.reading import is_xyz, read_table
from gequiv.data.io.writing import write_table, write_xyz
from gequiv.data.io.xyz import SUFFIXES as XYZ_SUFFIXES
from gequiv.data.molecules.recognition import recognise
from gequiv.data.starter import starter_config
from gequiv.errors import InputError
from gequiv.memory import within_memory
from gequiv.models.exporting import write_function, write_matrices
from gequiv.models.kinds import Kinds, Models
from gequiv.models.loading import FinishedRun, read_recorded, read_run
from gequiv.models.predictor import Predictor
from gequiv.models.surface import Surface, predictor_of
from gequiv.ops.types import PyTree
from gequiv.report import write_report
from gequiv.store.directory import CONFIG, HISTORY, RESULTS, restoring_config
from gequiv.store.files import PathLike, local_path
from gequiv.store.manifest import Manifest
from gequiv.store.results import read_results
from gequiv.store.text import read_toml
from gequiv.sweep.execution.claim import claimed
from gequiv.sweep.execution.engine import Engine
from gequiv.sweep.execution.starts import Starts
from gequiv.sweep.planning.starter import molecule_starter
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.programs import tune_programs
from gequiv.sweep.tuning.search import Measurement
from gequiv.train.events import Callback, checked_callbacks
from gequiv.train.runtime.signals import stop_requests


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
    """Train every run of a config into the directory `out`, and return its results.csv.

    On a directory that holds the same work, this trains only what is missing. SIGTERM or Ctrl-C
    saves and raises `Interrupted`. Under `jax.distributed`, every process must call it.

    Args:
        config: The path of a TOML file, or a dict of its tables.
        out: The run directory.
        data: In place of the config's file or target: `(x, y)`, a dict of arrays, a DataFrame or a
            `Target`.
        models: Your own kinds of model, by name. Each is a function `(rep_in, rep_out, run, rngs)`
            that returns an NNX module from (rows, inputs) to (rows, outputs).
        callbacks: Functions of an `Event`, called for each record of each run's history.
        report: Whether to write report.html and figures/.
        progress: Whether to show progress on standard error.
    """
    directory, listeners = local_path(out), checked_callbacks(callbacks)
    settings = config if isinstance(config, Config) else read_config(config)
    sweep = plan(settings, data, models, _earlier_schema(directory))
    starts = Starts(sweep, directory)
    with within_memory(), claimed(directory, sweep) as manifest:
        starts.save()
        for note in [*sweep.dataset.notes, *sweep.notes, *(manifest.contradictions or ())]:
            warnings.warn(note, stacklevel=2)
        with stop_requests() as stop:
            Engine(sweep, directory, manifest, starts, listeners, stop).run(progress)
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
    """Time the ways in which a config could train on this device, and save the fastest in `out`.

    A sweep takes the choices only if its config names the file in `train.tuning`. The result has a
    row for each candidate: its `program`, `setting`, `value`, `milliseconds` and `verdict`.

    Args:
        config: As in `run_sweep`.
        out: A JSON file. What it holds for other programs and other devices is kept.
        data: As in `run_sweep`.
        models: As in `run_sweep`.
        progress: Whether to show progress on standard error.
    """
    settings = config if isinstance(config, Config) else read_config(config)
    with within_memory():
        measured = tune_programs(plan(settings, data, models), local_path(out), progress)
    return pd.DataFrame(measured, columns=list(Measurement._fields))


def load(directory: PathLike, run: str | None = None, *, models: Models | None = None) -> Predictor:
    """A finished run as a function from raw inputs to raw outputs. Its data file is not needed.

    For a molecule it is a `Surface`, which takes the positions.

    Args:
        directory: The run directory.
        run: An id from results.csv. The default is the run with the lowest validation loss, an
            equivariant one if there is any.
        models: As `run_sweep` was given them, if the run is of your own kind. No code is ever
            imported because a run directory names it.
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
    """Write a run, chosen as by `load`, or a model, in a form that runs without gequiv.

    Args:
        directory: A run directory. For ONNX, also an NNX module, which is taken as after `eval()`,
            or any JAX function that treats its rows independently.
        out: A file ending in ".npz", for plain matrices with the scaling folded in; in ".jax", for
            a serialised `jax.export` function of (rows, inputs), or of (rows, atoms, 3) for a
            molecule, which has two derivatives in reverse mode; or in ".onnx", for the same
            function as an ONNX model, which is checked with onnxruntime first.
        dtype: "float32" or "float64". By default matrices are float64, and a function is float32
            unless that would cost accuracy, as it does for a molecule trained in float64.
        models: As in `load`.
        example: For a model without a `rep_in`: a few rows of its input, an array or a tree. A
            dict's keys become the names of the ONNX inputs.
    """
    path = local_path(out)
    if path.is_dir() or path.suffix not in _EXPORTS:
        raise InputError(f"Cannot export to {path}. Give a file that ends in .npz, .jax or .onnx.")
    if dtype not in (None, "float32", "float64"):
        raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    if isinstance(directory, str | os.PathLike):
        _EXPORTS[path.suffix](read_run(local_path(directory), run, Kinds(models)), path, dtype)
        return
    if path.suffix != ".onnx" or not callable(directory) or isinstance(directory, linen.Module):
        raise InputError(
            "export takes a run directory or, for an .onnx file, an NNX module or a function of "
            "the inputs. For a Linen or pure model, give lambda x: model.apply(variables, x). For "
            "other forms of a model, use gequiv.to_dense or jax.export."
        )
    from gequiv.interop.onnx.writing import write_model  # it needs an extra

    write_model(directory, path, example, dtype)


def _write_onnx(run: FinishedRun, path: Path, dtype: str | None) -> None:
    from gequiv.interop.onnx.writing import write_run  # it needs an extra

    write_run(run, path, dtype)


_EXPORTS = {".npz": write_matrices, ".jax": write_function, ".onnx": _write_onnx}


def write_predictions(predictor: Predictor, file: str, out: str) -> int:
    """Write what it predicts for each row of `file`, and return their number."""
    if not isinstance(predictor, Surface):
        write_table(table := predictor.predict(file), out)
        return len(table)
    positions, forces = predictor.positions(file), predictor.forces_name
    table, several = predictor.predict(positions), predictor.rep_out.dim > 1
    if Path(out).suffix.lower() in XYZ_SUFFIXES and not several:
        energies, vectors = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:].to_numpy()
        write_xyz(Path(out), predictor.elements, positions, energies, vectors)
    else:
        write_table(table, out, {forces: (-1,) * several + positions.shape[1:]})
    return len(table)


def starter(path: str | None) -> str:
    """The config that `gequiv init` prints."""
    if path is None:
        return starter_config()
    table = read_table(path)
    found = recognise(table.arrays)
    if found and (found.energy or is_xyz(path)):
        return molecule_starter(Path(path), table, found)
    return starter_config(path, table)


def plan(
    config: Config, data: object = None, models: Models | None = None, earlier: Schema | None = None
) -> Sweep:
    """Read a config's data and check its runs, without writing anything."""
    kinds = Kinds(models)
    config = _with_range_of_start(config, kinds)
    with within_memory():
        dataset = load_dataset(config.data, config.symmetry, data, earlier, config.molecule)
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


def _earlier_schema(directory: Path) -> Schema | None:
    """That of the work in a directory. One that cannot be continued is refused when claimed."""
    with suppress(InputError):
        return read_recorded(directory).schema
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


def require_spare(out: str, directory: PathLike, *inputs: str) -> None:
    """Refuse to write over a run directory's tables, its data, or `inputs`."""
    path = local_path(directory)
    data = read_recorded(path).config.data
    needed = [
        *inputs,
        data.path,
        data.test_path,
        data.validation_path,
        path / RESULTS,
        path / HISTORY,
    ]
    if any(file and Path(file).resolve() == Path(out).resolve() for file in needed):
        raise InputError(f"--out {out} would overwrite data or results. Choose another file.")
