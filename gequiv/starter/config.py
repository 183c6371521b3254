"""The config that `gequiv init` prints, for whatever a file holds."""

from gequiv.datasets.io.reading import is_xyz, read_table
from gequiv.starter.table import synthetic_config, table_config
from gequiv.store.files import PathLike, expanded


def starter_config(path: PathLike | None = None) -> str:
    """A config that runs as it stands: on a file's table or molecule, or on a built-in source."""
    if path is None:
        return synthetic_config()
    file = expanded(path)
    table = read_table(file)
    if table.arrays:  # a table of cells is no molecule, and needs no JAX
        from gequiv.datasets.molecules.recognition import recognise
        from gequiv.starter.molecule import molecule_config

        arrays = recognise(table.arrays)
        if arrays and (arrays.energy or is_xyz(file)):
            return molecule_config(file, table, arrays)
    return table_config(file, table)
