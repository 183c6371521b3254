"""NetKet's symmetries as representations, and a wavefunction for its variational states.

NetKet's element g moves a configuration as `g @ x`, and so does its image here. NetKet's characters
are those of the operators `(U_g psi)(x) = psi(g^-1 x)`, and gequiv's obey
`psi(g.x) = chi(g) psi(x)`. Each is the other's complex conjugate, and this module converts.
"""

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
from gequiv.linen import LEN
from gequiv.ops.activations import Activation, Elementwise, canonical, resolve
from gequiv.ops.linear.masks import Mask
from gequiv.ops.reductions import log_weighted_sum
from gequiv.ops.types import DType

netket = import_extra("netket", "netket", "The NetKet adapter")

__all__ = ["Wavefunction", "character", "representation", "wavefunction"]


def representation(symmetries: Any, *, spin_flip: bool = False) -> Rep:
    """How a NetKet symmetry acts on a configuration of its sites.

    Args:
        symmetries: A `PermutationGroup`; a lattice, which stands for its space group; or any other
            graph, which stands for its automorphisms.
        spin_flip: Whether the group also has each element followed by `x -> -x`.
    """
    return Rep.from_elements(*_elements(symmetries, spin_flip))


def character(symmetries: Any, values: ArrayLike, *, parity: int | None = None) -> Rep:
    """One of NetKet's one-dimensional characters, as the `rep_out` of an amplitude.

    Args:
        symmetries: As for `representation`.
        values: One for each element, in NetKet's order, such as a row of its `character_table()`
            or a `momentum_irrep(k)`.
        parity: The eigenvalue under a spin flip, 1 or -1, if the group is to have that too.
    """
    group = representation(symmetries, spin_flip=parity is not None).group
    return group.character(_conjugates(symmetries, values, parity))


class Wavefunction(linen.Module):
    """`log psi(x)`, where `psi(x) = sum_c sum_g weights[g] exp f_cg(x)`. `wavefunction` builds one.

    `f` is a layer-wise equivariant network with one output for each channel c and element g.
    """

    rep: Rep
    """The group's action on a configuration."""
    weights: tuple[complex, ...]
    features: tuple[int, ...]
    mask: tuple[Mask, ...] | None
    activation: Activation
    param_dtype: DType

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """(..., sites) -> (...,)."""
        *hidden, last = (count * self.rep.group.regular() for count in self.features)
        sigma = _split(self.activation) if isinstance(self.activation, str) else self.activation
        options: Any = {"mask": self.mask, "param_dtype": self.param_dtype, "name": "net"}
        x = LEN(self.rep, hidden, last, sigma, **options)(x)  # type: ignore[call-arg,arg-type]
        return log_weighted_sum(x, np.tile(self.weights, self.features[-1]))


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
    parity: int | None = None,
    features: Sequence[int] = (4, 4),
    activation: Activation = "silu",
    mask: ArrayLike | None = None,
    param_dtype: DType = complex,
) -> Wavefunction:
    """A Linen module for NetKet's variational states, which lies in one sector of a symmetry.

    Args:
        symmetries: As for `representation`, or a `Rep` on the sites.
        character: The sector. Default: the invariant one. Give a row of NetKet's characters, of
            any dimension; or a `Rep`, by which `psi(g.x) = chi(g) psi(x)`.
        parity: The eigenvalue under `x -> -x`, 1 or -1. Default: that is no symmetry.
        features: The copies of the regular representation that each layer gives.
        activation: A name, which acts on real and imaginary parts separately, or any elementwise
            function, which gets the complex values.
        mask: (sites, sites) booleans, such as `graph.distances() <= 1`. Each layer then joins only
            those sites, with an element's features at the site to which it moves site 0.
        param_dtype: A real one is faster, and suits a state whose signs the symmetry alone sets.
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
    return Wavefunction(rep, weights, counts, masks, canonical(activation), param_dtype)


def _elements(symmetries: Any, spin_flip: bool) -> tuple[np.ndarray, np.ndarray]:
    """(elements, sites) permutations and signs: NetKet's in its order, then any flipped ones."""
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
    signs = np.repeat([1, -1][: 1 + spin_flip], perms.size).reshape(-1, perms.shape[1])
    return np.tile(perms, (1 + spin_flip, 1)), signs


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
        values, sites = sector.character(), np.arange(1, rep.dim + 1)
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
    values, (perms, signs) = (
        _conjugates(symmetries, sector, parity),
        _elements(symmetries, parity is not None),
    )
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
    products = [
        listing.times(element) for element in np.arange(listing.order)[:: -(-listing.order // 64)]
    ]
    squares = (
        np.array([values[own] @ values.conj() for own in products]) * values[0] / listing.order
    )
    return np.allclose(squares, values[[own[0] for own in products]], atol=1e-6)


def _masks(rep: Rep, near: Mask, counts: tuple[int, ...]) -> tuple[Mask, ...]:
    if near.shape != (rep.dim, rep.dim):
        raise InputError(
            f"The mask has shape {near.shape}, and must have one entry for each pair of the "
            f"{rep.dim} sites, as graph.distances() <= 1 has."
        )
    homes = np.abs(rep.orbit(np.arange(rep.dim) == 0)).argmax(axis=1)
    sites = [np.arange(rep.dim), *(np.tile(homes, count) for count in counts)]
    return tuple(Mask(np.asarray(near)[np.ix_(*ends)]) for ends in pairwise(sites))
