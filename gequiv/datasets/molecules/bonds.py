"""Which atoms are bonded, from geometries in any unit of length.

Every exchange of like atoms is exact, so a misjudged bond only changes how many of them are used.
"""

from collections.abc import Sequence

import numpy as np

from gequiv.datasets.molecules.pairs import sampled_distances

RADII = {"H": 0.31, "B": 0.84, "C": 0.76, "N": 0.71, "O": 0.66, "F": 0.57}
RADII |= {"Si": 1.11, "P": 1.07, "S": 1.05, "Cl": 1.02, "Se": 1.2, "Br": 1.2, "I": 1.39}
"""Covalent, in angstrom."""
OTHER_RADIUS = 1.35
STRETCH = 1.3


def bonds(elements: Sequence[str], positions: np.ndarray) -> np.ndarray:
    """(atoms, atoms): the pairs that mostly lie as close, for their radii, as neighbours do."""
    radii = np.array([RADII.get(element, OTHER_RADIUS) for element in elements])
    lengths = np.median(sampled_distances(positions), axis=0) / np.add.outer(radii, radii)
    return lengths < STRETCH * np.median(lengths.min(axis=1))
