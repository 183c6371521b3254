"""The search for a symmetry in a config's data, and its result as TOML."""

from gequiv.config.symmetry import SymmetryConfig
from gequiv.config.tables import Config
from gequiv.datasets.dataset import load_dataset
from gequiv.errors import InputError
from gequiv.memory import within_memory
from gequiv.starter.symmetry import symmetry_table
from gequiv.sweep.planning.checks import found_symmetry


def symmetry_of(config: Config) -> str:
    """The `[symmetry]` table that its training and validation rows support, with comments."""
    if config.molecule:
        raise InputError(
            "A molecule needs no search: its like atoms are exchanged by default. `gequiv check` "
            "shows its group, and molecule.permutations sets another."
        )
    with within_memory():
        return symmetry_table(found_symmetry(load_dataset(config.data, SymmetryConfig())))
