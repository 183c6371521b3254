"""A finished run on a molecule, as a function of its atoms' positions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from gequiv.chunks import chunks, power_of_two_for
from gequiv.config.molecule import MoleculeConfig
from gequiv.datasets.io.table import XyzNames, element_names
from gequiv.datasets.molecules.geometries import require_apart
from gequiv.datasets.molecules.pairs import PairEncoding
from gequiv.datasets.molecules.reading import read_positions
from gequiv.errors import InputError
from gequiv.jax_tools.types import Array
from gequiv.models.finished.loading import FinishedRun
from gequiv.models.finished.predictor import Columns, Predictor, real_input
from gequiv.ops.numerics import widened
from gequiv.store.files import PathLike
from gequiv.train.problem.derivatives import jacobians

CHUNK_VALUES = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Predictor):
    """A molecule's energy as a function of its atoms' positions.

    `load` returns one for a run whose config has a `[molecule]` table. Call it for energies that
    JAX can differentiate, or use `energies_and_forces` for both in NumPy. Positions and energies
    are in the units of the training file. It is a `Predictor` whose `model`, `scaling`, `features`
    and `rep_in` are those of the net, whose inputs are `exp(-distance / range)` for each pair of
    atoms.

    Attributes:
        run: The run's id in results.csv.
        config: The config's tables as a dict, with this run's own settings in place of the sweep.
        scaling: The `gequiv.data.Scaling` of the net's inputs and of the energies.
        rep_in: How the exchanges of like atoms permute the pairs of atoms.
        rep_out: Their action on the energies, which they leave unchanged.

    Example:
        This fits a spring of length 0.8 between two atoms, and then stretches it by 0.1.

        >>> import numpy as np
        >>> import gequiv as gq
        >>> bonds = np.linspace(0.6, 1.0, 40)
        >>> positions = np.zeros((40, 2, 3))
        >>> positions[:, 1, 0] = bonds
        >>> data = {"positions": positions, "energy": (bonds - 0.8) ** 2}
        >>> config = {"molecule": {"elements": ["H", "H"]}, "model": {"width": 4}}
        >>> results = gq.run_sweep(config, "runs", data, report=False)
        >>> surface = gq.load("runs")
        >>> energy, forces = surface.energies_and_forces([[0, 0, 0], [0, 0, 0.9]])
        >>> energy.round(3), forces[:, 2].round(2)
        (array([0.01]), array([ 0.2, -0.2]))
    """

    @property
    def elements(self) -> tuple[str, ...]:
        """The symbol of each atom, in the order that the positions must have."""
        return self.schema.elements

    @property
    def encoding(self) -> PairEncoding:
        """The map from positions to the net's inputs.

        Its method `features` takes (..., atoms, 3) to (..., pairs), and its `range` is this run's.
        """
        return PairEncoding(self.config["molecule"]["range"])

    @property
    def forces_name(self) -> str:
        """The name that `predict` gives the forces, which is the training file's if it had any."""
        return self.config["molecule"].get("forces", XyzNames().vectors)

    def __repr__(self) -> str:
        return f"Surface(run={self.run!r}, elements={' '.join(self.elements)!r})"

    def __call__(self, positions: ArrayLike | Columns) -> Array:
        """Compute the energies of some geometries.

        On NumPy input it computes in float64. On JAX arrays it is plain JAX in the dtype of the
        positions, and can be differentiated any number of times. Turn on `jax_enable_x64` to get
        all of its accuracy there.

        Args:
            positions: An array of shape (..., atoms, 3), with the atoms in the order of `elements`,
                or anything else that the method `positions` takes.

        Returns:
            The energies, of shape (..., 1), or (..., k) for a run with k targets.
        """
        if isinstance(positions, jax.Array):
            features = self.encoding.features(widened(jnp.asarray(self._checked(positions))))
            return self._traced(jnp.asarray(features))
        with jax.enable_x64():
            return self._evaluated(self.positions(positions), forces=False)[0]

    def energies_and_forces(self, positions: ArrayLike | Columns) -> tuple[np.ndarray, np.ndarray]:
        """Compute the energies and the forces in float64, whatever JAX's settings are.

        Args:
            positions: An array of shape (..., atoms, 3), or anything else that the method
                `positions` takes. It cannot be traced by JAX.

        Returns:
            Two NumPy arrays, the energies (..., 1) and the forces (..., atoms, 3). The forces are
            minus the gradient, in the file's unit of energy over that of its positions. For k
            targets, the shapes are (..., k) and (..., k, atoms, 3).
        """
        with jax.enable_x64():
            given = self.positions(positions)
            energies, slopes = self._evaluated(given, forces=True)
        several = energies.shape[-1:] if self.rep_out.dim > 1 else ()
        return energies, -slopes.reshape(*given.shape[:-2], *several, *given.shape[-2:])

    def predict(
        self, table: ArrayLike | Columns | PathLike, coverage: float | None = None
    ) -> pd.DataFrame:
        """Tabulate the energy and the forces of each geometry.

        Args:
            table: An array of shape (..., atoms, 3), a file, or anything else that the method
                `positions` takes.
            coverage: As in `Predictor.predict`. The intervals are for the energy alone.

        Returns:
            A DataFrame with a row for each geometry. It has the energy under the target's name, and
            then x, y and z of the force on each atom in turn. Those columns are named after
            `forces_name`, as `F[0]`, `F[1]` and so on.
        """
        return super().predict(table, coverage)

    def _predicted(self, table: ArrayLike | Columns | PathLike) -> pd.DataFrame:
        given = self.positions(table).reshape(-1, len(self.elements), 3)
        energies, forces = self.energies_and_forces(given)
        size = self.rep_out.dim * len(self.elements) * 3
        names = element_names(self.forces_name, size)
        values = np.hstack([energies, forces.reshape(len(given), size)])
        index = table.index if isinstance(table, pd.DataFrame) else None
        return pd.DataFrame(values, index, [*self.schema.targets, *names])

    def positions(self, source: ArrayLike | Columns | PathLike) -> np.ndarray:
        """Read geometries, and check that they are of this molecule.

        Args:
            source: An array of shape (..., atoms, 3). Or an XYZ or NPZ file, a dict of arrays or a
                DataFrame, which names the positions as the training file did.

        Returns:
            The positions as a float64 array of shape (..., atoms, 3).

        Raises:
            InputError: If the atoms are not this molecule's, or two of them are at one place.
        """
        source = Path(source) if isinstance(source, str | os.PathLike) else source
        if isinstance(source, Path | Mapping | pd.DataFrame):
            return read_positions(source, MoleculeConfig(**self.config["molecule"]), self.schema)
        given = np.asarray(self._checked(source), float)
        require_apart(given.reshape(-1, *given.shape[-2:]), self.elements, "the positions")
        return given

    def _checked(self, positions: object) -> Array:
        given = real_input(positions)
        if given.shape[-2:] != (len(self.elements), 3):
            raise InputError(
                f"The positions have shape {given.shape}, and the surface takes (..., "
                f"{len(self.elements)}, 3), for the atoms {' '.join(self.elements)} in that order."
            )
        return given

    def _evaluated(self, positions: np.ndarray, *, forces: bool) -> list[np.ndarray]:
        rows = positions.reshape(-1, *positions.shape[-2:])
        most = max(1, CHUNK_VALUES // (self._finished.architecture.hidden_units + self.rep_in.dim))
        size = power_of_two_for(min(len(rows), most))
        parts = []
        for chunk in chunks(max(1, len(rows)), size):
            results = self._compiled(np.resize(rows[chunk], (size, *rows.shape[1:])), forces)
            parts.append([np.asarray(result)[: len(rows[chunk])] for result in results])
        joined = map(np.concatenate, zip(*parts, strict=True))
        return [part.reshape(*positions.shape[:-2], *part.shape[1:]) for part in joined]

    @cached_property
    def _compiled(self) -> jax.stages.Wrapped:
        def of_rows(positions: jax.Array, forces: bool) -> tuple[Array, ...]:
            if not forces:
                return (self(positions),)
            return jacobians(lambda rows: (self(rows), None), positions, [True])[:2]

        return jax.jit(of_rows, static_argnums=1)


def xyz_names(surface: Surface) -> XyzNames:
    """Those of the training file.

    ASE takes `energy` and `forces` to be in its own units. So if the file named no forces, they
    get ASE's name only beside an energy that has it.
    """
    usual, energy = XyzNames(), surface.schema.targets[0]
    unnamed = usual.vectors if energy == usual.energy else f"{energy}_{usual.vectors}"
    return XyzNames(energy=energy, vectors=surface.config["molecule"].get("forces", unnamed))


def predictor_of(finished: FinishedRun) -> Predictor:
    """A `Surface`, if the run was on a molecule."""
    return (Surface if finished.schema.elements else Predictor).of(finished)
