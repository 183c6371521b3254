"""`gequiv predict`: a file of predictions, from a file of inputs."""

from pathlib import Path

from gequiv.api.data_files import trained_on
from gequiv.api.loading import load
from gequiv.datasets.io.writing import write_table, write_xyz
from gequiv.datasets.io.xyz import SUFFIXES as XYZ_SUFFIXES
from gequiv.errors import InputError
from gequiv.models.finished.surface import Surface, xyz_names
from gequiv.models.kinds import Models
from gequiv.store.files import PathLike
from gequiv.store.outputs import output_path


def write_predictions(
    directory: PathLike,
    file: PathLike,
    out: PathLike,
    run: str | None,
    models: Models | None,
    coverage: float | None,
) -> tuple[int, str]:
    """Write what a run predicts for each row of `file`. Gives their number, and the run's id."""
    path = output_path(out, [file], trained_on(directory))
    predictor = load(directory, run, models=models)
    if isinstance(predictor, Surface):
        return _write_energies(predictor, file, path, coverage), predictor.run
    table = predictor.predict(file, coverage)
    write_table(table, path)
    return len(table), predictor.run


def _write_energies(surface: Surface, file: PathLike, out: Path, coverage: float | None) -> int:
    """With their forces. An XYZ file can hold only one energy for each geometry."""
    positions = surface.positions(file)
    table = surface.predict(positions, coverage)
    has_one_energy = surface.rep_out.dim == 1
    if has_one_energy and out.suffix.lower() in XYZ_SUFFIXES:
        if coverage is not None:
            raise InputError(f"{out.name} has no place for intervals. Write a .csv or .npz file.")
        energies, forces = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:].to_numpy()
        write_xyz(out, surface.elements, positions, energies, forces, xyz_names(surface))
    else:
        shape = positions.shape[1:] if has_one_energy else (-1, *positions.shape[1:])
        write_table(table, out, {surface.forces_name: shape})
    return len(table)
