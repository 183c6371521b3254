"""The config that `gequiv init` prints, for whatever a file holds."""

from gequiv.datasets.io.reading import is_xyz, read_table
from gequiv.datasets.molecules.recognition import recognise
from gequiv.starter.molecule import molecule_starter
from gequiv.starter.table import starter_config as table_starter
from gequiv.store.files import PathLike, expanded


def starter_config(path: PathLike | None = None) -> str:
    """A config that runs as it stands: on a file's table or molecule, or on a built-in source."""
    if path is None:
        return table_starter()
    file = expanded(path)
    table = read_table(file)
    molecule = recognise(table.arrays)
    if molecule and (molecule.energy or is_xyz(file)):
        return molecule_starter(file, table, molecule)
    return table_starter(file, table)
