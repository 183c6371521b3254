"""NetKet's symmetries as representations, and a wavefunction for its variational states.

This module needs the extra `netket`, which `pip install "gequiv[netket]"` installs. Importing it
imports NetKet, which turns on float64 for the whole process.

NetKet's element g moves a configuration as `g @ x`, and so does its image here. NetKet's characters
are those of the operators `(U_g psi)(x) = psi(g^-1 x)`, and gequiv's obey
`psi(g.x) = chi(g) psi(x)`. Each is the other's complex conjugate, and this module converts.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from numpy.typing import ArrayLike

from gequiv.errors import InputError, import_extra, whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_real, require_same_group
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.types import DType
from gequiv.linen import LEN
from gequiv.ops.activations import Activation, Elementwise, canonical, resolve
from gequiv.ops.averaging.reductions import log_weighted_sum
from gequiv.ops.linear.masks import Mask
from gequiv.ops.numerics import floating

netket = import_extra("netket", "netket", "The NetKet adapter")

__all__ = ["Wavefunction", "character", "representation", "wavefunction"]


def representation(symmetries: Any, *, spin_flip: bool = False) -> Rep:
    """Convert a NetKet symmetry into its action on a configuration of the sites.

    Use it as the `rep_in` of any of gequiv's layers, to build a model of your own for NetKet.

    Args:
        symmetries: A NetKet `PermutationGroup`; a lattice, which stands for its space group; or any
            other graph, which stands for its automorphisms. So does a lattice that was built
            without a point group.
        spin_flip: Whether the group also has each element followed by `x -> -x`. The default is
            False. A model of qubits must then take `2 * x - 1`.

    Returns:
        A `Rep` with one feature for each site. It has no sign for the exchange of fermions.

    Example:
        >>> import netket as nk
        >>> from gequiv.interop.netket import representation
        >>> ring = nk.graph.Chain(6)
        >>> rep = representation(ring)  # six shifts, each with and without a reflection
        >>> rep.dim, rep.group.order
        (6, 12)
        >>> representation(ring, spin_flip=True).group.order
        24
    """
    return Rep.from_elements(*_elements(symmetries, spin_flip))


def character(symmetries: Any, values: ArrayLike, *, parity: int | None = None) -> Rep:
    """Convert one of NetKet's one-dimensional characters into the `rep_out` of an amplitude.

    Give it to `gequiv.linen.Symmetrize`, with the sites' `representation`, to project a model of
    your own onto a sector, such as a momentum. The values are conjugated, so that the sector is the
    one that NetKet's symmetry operators mean.

    Args:
        symmetries: A NetKet `PermutationGroup`, lattice or graph, as for `representation`.
        values: One number for each element, of shape (elements,) and in NetKet's order, such as a
            row of the group's `character_table()` or a `momentum_irrep(k)`.
        parity: The eigenvalue under a spin flip, 1 or -1, if the group is to have that too. The
            sites' `representation` then needs `spin_flip=True`. By default there is no flip.

    Returns:
        A `Rep` of dimension 1, which may be complex.

    Example:
        >>> import netket as nk
        >>> import numpy as np
        >>> from gequiv.interop.netket import character
        >>> shifts = nk.graph.Chain(6).translation_group()
        >>> phase = character(shifts, shifts.momentum_irrep(np.pi))
        >>> phase.dim, sorted(phase.character().real.round().tolist())
        (1, [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0])
    """
    group = representation(symmetries, spin_flip=parity is not None).group
    return group.character(_conjugates(symmetries, values, parity))


class Wavefunction(linen.Module):
    """A Linen module for the logarithm of a wavefunction in one sector of a symmetry.

    `wavefunction` builds one, and NetKet's variational states take it as they take their own
    models. It computes `log psi(x)`, where::

        psi(x) = sum_c sum_g weights[g] exp f_cg(x)

    `f` is a layer-wise equivariant network with one output for each channel c and element g.

    Attributes:
        rep: The group's action on a configuration.
        weights: The sector's character at each element of `rep.group`, in gequiv's convention.
        features: The channels of each layer. A channel is one copy of the regular representation.
        mask: For each layer, which of its inputs and outputs are joined. None joins them all.
        activation: The activation between the layers, as a name or as a function.
        param_dtype: The dtype of the parameters.
        center: The value of a site that a flip leaves as it is, such as 0.5 for qubits. None stands
            for spins that were not declared as such.

    Example:
        >>> import jax
        >>> import netket as nk
        >>> import numpy as np
        >>> from gequiv.interop.netket import wavefunction
        >>> model = wavefunction(nk.graph.Chain(6), features=(2,))
        >>> x = np.array([[1, 1, -1, 1, -1, -1], [-1, 1, 1, -1, 1, -1]])  # a row and its shift
        >>> log_psi = model.apply(model.init(jax.random.key(0), x), x)
        >>> log_psi.shape, np.allclose(log_psi[0], log_psi[1])
        ((2,), True)
    """

    rep: Rep
    weights: tuple[complex, ...]
    features: tuple[int, ...]
    mask: tuple[Mask, ...] | None
    activation: Activation
    param_dtype: DType
    center: float | None = None

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Map configurations `x` of shape (..., sites) to `log psi(x)`, of shape (...,)."""
        *hidden, last = (count * self.rep.group.regular() for count in self.features)
        sigma = _split(self.activation) if isinstance(self.activation, str) else self.activation
        options: Any = {"mask": self.mask, "param_dtype": self.param_dtype, "name": "net"}
        net = LEN(self.rep, hidden, last, sigma, **options)  # type: ignore[call-arg,arg-type]
        x = as_array(x)
        logs = net(floating(x) - self.center if self.center else x)
        log_psi = log_weighted_sum(logs, np.tile(self.weights, self.features[-1]))
        if self.center is not None:
            return log_psi
        is_counted = _are_occupations(x)
        if not isinstance(is_counted, jax.core.Tracer):
            _refuse_occupations(is_counted)
        elif self.is_initializing():  # NetKet jits even this first call
            jax.debug.callback(_refuse_occupations, is_counted)
        return log_psi + jnp.where(is_counted, jnp.nan, 0.0).astype(log_psi.dtype)


def _are_occupations(x: jax.Array) -> jax.Array:
    """(...,): which rows are no spins, whose values in NetKet are all odd or all even."""
    x = x.real
    return (x >= 0).all(axis=-1) & (x % 2 == 0).any(axis=-1) & (x % 2 == 1).any(axis=-1)


def _refuse_occupations(is_counted: ArrayLike) -> None:
    if np.any(is_counted):
        raise InputError(
            "These configurations hold occupations, not spins, and a symmetry acts otherwise on "
            "qubits, bosons and fermions. Say which they are: wavefunction(..., hilbert=hilbert)."
        )


def _center(hilbert: Any, rep: Rep) -> float | None:
    """The value that `rep` negates a site's about. Without a flip, the values are left alone."""
    if hilbert is None:
        return None
    if isinstance(hilbert, netket.hilbert.SpinOrbitalFermions):
        raise InputError(
            "Moving fermions gives a sign that depends on the configuration, and wavefunction has "
            "none, so its state would leave the sector. Project a fermionic model with "
            "netket.symmetry.canonical_representation(hilbert, group) instead."
        )
    if not isinstance(hilbert, netket.hilbert.HomogeneousHilbert) or hilbert.size != rep.dim:
        raise InputError(
            f"hilbert must be a space of {rep.dim} like sites, such as a Spin, Qubit or Fock, not "
            f"{hilbert!r:.80}."
        )
    if rep.is_permutation:
        return 0.0
    if not hilbert.is_finite:
        raise InputError(f"The values of {hilbert!r} have no end, so no flip. Leave parity out.")
    return float(np.mean(hilbert.local_states))


@cache
def _split(name: str) -> Elementwise:
    """A named activation, which acts on the two parts of a complex number separately."""
    sigma = resolve(name)
    return lambda x: (
        jax.lax.complex(sigma(x.real), sigma(x.imag)) if jnp.iscomplexobj(x) else sigma(x)
    )


def wavefunction(
    symmetries: Any,
    character: Rep | ArrayLike | None = None,
    *,
    hilbert: Any = None,
    parity: int | None = None,
    features: Sequence[int] = (4, 4),
    activation: Activation = "silu",
    mask: ArrayLike | None = None,
    param_dtype: DType = complex,
) -> Wavefunction:
    """Build a model for NetKet's variational states that lies in one sector of a symmetry.

    A sector holds the states that share a character, such as a momentum. Minimising the energy
    within it finds its lowest state, even if that is an excited one.

    Args:
        symmetries: A NetKet `PermutationGroup`, lattice or graph, as for `representation`, or a
            `Rep` on the sites.
        character: The sector, by default the invariant one. Give a row of NetKet's characters, of
            any dimension and of shape (elements,); or a `Rep`, by which `psi(g.x) = chi(g) psi(x)`.
            If `symmetries` is a `Rep`, this must be one too.
        hilbert: NetKet's Hilbert space, such as a `Qubit` or a `Fock`. By default the sites are
            spins, and occupations are refused. Under `jit`, after the first call, they give NaN.
        parity: The eigenvalue, 1 or -1, under the flip that reverses each site's values: `x -> -x`
            for spins, and `x -> 1 - x` for qubits. By default that flip is no symmetry. It cannot
            be given if `symmetries` is a `Rep`.
        features: The copies of the regular representation that each layer gives, by default (4, 4).
        activation: A name, which acts on real and imaginary parts separately, or any elementwise
            function, which gets the complex values. The default is "silu".
        mask: Booleans of shape (sites, sites), such as `graph.distances() <= 1`. Each layer then
            joins only those sites, with an element's features at the site to which it moves site 0.
            That saves parameters, but no time. By default all sites are joined.
        param_dtype: The dtype of the parameters, `complex` by default. A real one is faster, and
            suits a state whose signs the symmetry alone sets.

    Returns:
        A `Wavefunction`, the Linen module that maps configurations (..., sites) to the logarithms
        of their amplitudes (...,).

    Raises:
        InputError: If `character` is no character of the group, or `hilbert` holds fermions.

    Example:
        At momentum pi, a shift by one site negates the amplitude.

        >>> import netket as nk
        >>> import numpy as np
        >>> from gequiv.interop.netket import wavefunction
        >>> shifts = nk.graph.Chain(6).translation_group()
        >>> model = wavefunction(shifts, shifts.momentum_irrep(np.pi), features=(2,))
        >>> state = nk.vqs.FullSumState(nk.hilbert.Spin(0.5, 6), model, seed=0)
        >>> x = np.array([[1, 1, -1, 1, -1, -1], [-1, 1, 1, -1, 1, -1]])
        >>> psi = np.exp(state.log_value(x))
        >>> np.allclose(psi[1] / psi[0], -1)
        True
    """
    if isinstance(symmetries, Rep) and parity is not None:
        raise InputError("parity needs one of NetKet's groups. Give a Rep the flip as a generator.")
    is_rep = isinstance(symmetries, Rep)
    rep = symmetries if is_rep else representation(symmetries, spin_flip=parity is not None)
    require_real(rep)
    if not isinstance(features, list | tuple) or not features:
        raise InputError(f"features lists each layer's copies, as in (4, 4); got {features!r}.")
    counts = tuple(whole_number("Each of features", count) for count in features)
    weights = tuple(_weights(symmetries, rep, character, parity).astype(complex).tolist())
    masks = None if mask is None else _masks(rep, Mask(mask), counts)
    center = _center(hilbert, rep)
    return Wavefunction(rep, weights, counts, masks, canonical(activation), param_dtype, center)


def _elements(symmetries: Any, spin_flip: bool) -> tuple[np.ndarray, np.ndarray]:
    """(elements, sites) permutations and signs: NetKet's in its order, then any flipped ones."""
    if spin_flip not in (True, False):
        raise InputError(
            f"spin_flip is True or False, not {spin_flip!r}. Give its sign as parity=."
        )
    if isinstance(symmetries, netket.graph.Lattice):
        try:
            symmetries = symmetries.space_group()
        except (TypeError, ValueError):  # it was built without a point group
            symmetries = symmetries.automorphisms()
    elif isinstance(symmetries, netket.graph.AbstractGraph):
        symmetries = symmetries.automorphisms()
    if not isinstance(symmetries, netket.utils.group.PermutationGroup):
        raise InputError(
            f"Expected a NetKet graph or PermutationGroup, got {symmetries!r:.80}. Give, for "
            "example, netket.graph.Square(4), or its translation_group()."
        )
    perms = symmetries.to_array()
    signs = np.ones(perms.shape, int)
    if spin_flip:
        return np.vstack([perms, perms]), np.vstack([signs, -signs])
    return perms, signs


def _conjugates(symmetries: Any, values: ArrayLike | None, parity: int | None) -> np.ndarray:
    """gequiv's value for each of the `_elements`, from NetKet's."""
    if parity not in (None, 1, -1):
        raise InputError(f"parity is the eigenvalue under a spin flip, 1 or -1; got {parity!r}.")
    count = len(_elements(symmetries, False)[0])
    row = np.ones(count) if values is None else np.asarray(values)
    if row.shape != (count,) or row.dtype.kind not in "iufc":
        raise InputError(
            f"A character has one number for each of the group's {count} elements, and this has "
            f"shape {row.shape}. Give one row of the group's character_table()."
        )
    return row.conj() if parity is None else np.outer([1, parity], row.conj()).ravel()


def _weights(symmetries: Any, rep: Rep, sector: Any, parity: int | None) -> np.ndarray:
    """(order,): the character, in gequiv's convention and its numbering of the elements."""
    if isinstance(sector, Rep):
        require_same_group(rep, sector)
        values = sector.character()
        sites = np.arange(1, rep.dim + 1)
        is_flip = (rep.orbit(sites) == -sites).all(axis=1)
        if parity is not None and not np.allclose(values[is_flip], parity * sector.dim):
            raise InputError(
                f"parity={parity}, but the character has another one. Give both the same parity."
            )
        return values
    if isinstance(symmetries, Rep):
        if sector is not None:
            raise InputError("With a Rep on the sites, give rep.group.character(values).")
        return np.ones(rep.group.order)
    values = _conjugates(symmetries, sector, parity)
    perms, signs = _elements(symmetries, parity is not None)
    images = rep.orbit(np.arange(1, rep.dim + 1)).tolist()
    numbers = {tuple(image): number for number, image in enumerate(images)}
    listed = [numbers[tuple(image)] for image in ((perms + 1) * signs).tolist()]
    weights = np.zeros(len(images), complex)
    weights[listed] = values
    if not np.allclose(weights[listed], values, atol=1e-6) or not _is_irreducible(rep, weights):
        raise InputError(
            "These values are no character of the group: a one-dimensional one is a homomorphism. "
            "Give one row of its character_table(), in the order of its elements."
        )
    return weights


def _is_irreducible(rep: Rep, values: np.ndarray) -> bool:
    """Whether they are constant on classes and, times their dimension, make a projection."""
    listing = rep.group.listing
    conjugates = (values[left] - values[listing.times(left[0])] for left in listing.left)
    if not np.allclose(list(conjugates), 0, atol=1e-6) or abs(values[0]) < 0.5:
        return False
    stride = math.ceil(listing.order / 64)  # so many elements are enough to show a mistake
    products = np.array([listing.times(element) for element in range(0, listing.order, stride)])
    squares = values[products] @ values.conj() * values[0] / listing.order
    return np.allclose(squares, values[products[:, 0]], atol=1e-6)


def _masks(rep: Rep, near: Mask, counts: tuple[int, ...]) -> tuple[Mask, ...]:
    if near.shape != (rep.dim, rep.dim):
        raise InputError(
            f"The mask has shape {near.shape}, and must have one entry for each pair of the "
            f"{rep.dim} sites, as graph.distances() <= 1 has."
        )
    homes = np.abs(rep.orbit(np.arange(rep.dim) == 0)).argmax(axis=1)
    sites = [np.arange(rep.dim), *(np.tile(homes, count) for count in counts)]
    return tuple(Mask(np.asarray(near)[np.ix_(*ends)]) for ends in pairwise(sites))
