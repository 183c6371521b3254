"""Nets with one hidden layer in one form, whatever their parameters: a sum of averaged units."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.flatten_util import ravel_pytree

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.jax_tools.types import Array, Params
from gequiv.ops.activations import Elementwise, resolve
from gequiv.ops.averaging.actions import ElementMaps, element_table
from gequiv.ops.linear.layout import Piece, pieces
from gequiv.ops.two_layer.neurons import with_ones
from gequiv.pure import LEN, GroupAveragedMLP
from gequiv.pure.network import Network
from gequiv.train.problem.derivatives import Derivatives

MAX_LEN_FEATURES = 2048
MAX_TABLE = 2**26


class Units(NamedTuple):
    """The function `sum_i mean_g rep_out(g)^-1 outer_i sigma(inner_i . [g x, 1]) + shift`."""

    inner: jax.Array
    """(units, inputs + 1)."""
    outer: jax.Array
    """(units, outputs)."""
    shift: jax.Array
    """(outputs,)."""


class Shallow(ABC):
    """A unit is an orbit of neurons. Its type is the kind of orbit, which may tie its weights."""

    types: np.ndarray
    """(units,), in ascending order."""
    elements: np.ndarray
    """The numbers of the group's elements that the mean needs."""
    shifts: np.ndarray
    """(outputs, n): an orthonormal basis of the shifts that the net can hold."""

    def __init__(self, net: GroupAveragedMLP | LEN) -> None:
        self.net, self.sigma = net, resolve(net.activation)
        self._specs = jax.tree.leaves(net.parameter_specs())
        self.block = 1 if net.rep_out.is_trivial else net.rep_out.dim
        """How many of a unit's output weights the group mixes."""
        self.rounding = float(jnp.finfo(net.param_dtype).eps)

    @abstractmethod
    def units(self, params: Params) -> Units:
        """A linear function of the parameters."""

    @abstractmethod
    def flat_params(self, units: Units) -> jax.Array:
        """The inverse of `units`, in the order of `ravel_pytree`."""

    @abstractmethod
    def pulled_back(self, slopes: Units) -> jax.Array:
        """(parameters, n): the transpose of `units`, for arrays with one more axis of n."""

    @abstractmethod
    def _entries(self) -> np.ndarray:
        """(units,): the flat position of one parameter of each."""

    def in_use(self, scales: Params) -> jax.Array:
        """(units,): which are not padding, given the factors of a `Job`."""
        pairs = zip(jax.tree.leaves(scales), self._specs, strict=True)
        full = [jnp.broadcast_to(scale, spec.shape).ravel() for scale, spec in pairs]
        return jnp.concatenate(full)[self._entries()] != 0

    def tied_inner(self, inner: jax.Array, types: jax.Array) -> jax.Array:
        """The nearest hidden weights that units of these types can have."""
        return inner

    def outer_projectors(self, types: jax.Array) -> jax.Array | None:
        """(units, block, block), onto the output weights that they can have. None if all can."""
        return None

    def moves(self, form: str = "plain") -> ElementMaps:
        return element_table(self.net.rep_in, form, small_as_dense=True).take(self.elements)

    @cached_property
    def backs(self) -> np.ndarray | None:
        """(elements, outputs, outputs): the inverse actions on the outputs. None if trivial."""
        rep = self.net.rep_out
        return None if rep.is_trivial else np.linalg.inv(rep.matrices()[self.elements])

    def images(self, x: jax.Array) -> jax.Array:
        """(inputs + 1, elements, rows): `[g x, 1]`."""
        moved = self._moved(x.T)
        return jnp.concatenate([moved, jnp.ones_like(moved[:1])])

    def tangent_images(self, tangents: Array | None) -> jax.Array:
        """(inputs + 1, elements, directions, rows): `[g t, 0]`, the derivatives of `images`.

        `tangents` are as in `Derivatives`. Without them, all rows share one column.
        """
        directions = jnp.eye(self.net.rep_in.dim)[..., None] if tangents is None else tangents.T
        moved = self._moved(jnp.asarray(directions, float).reshape(len(directions), -1))
        moved = moved.reshape(*moved.shape[:2], *directions.shape[1:])
        return jnp.concatenate([moved, jnp.zeros_like(moved[:1])])

    def _moved(self, columns: jax.Array) -> jax.Array:
        return columns[:, None] if len(self.elements) == 1 else self.moves().on_columns(columns)

    def rates(self, inner: jax.Array, tangents: Array | None) -> jax.Array:
        """(elements, units, directions, rows or 1): the derivatives of the `arguments`."""
        weights = inner[:, :-1].T[:, None]
        if len(self.elements) > 1:
            weights = self.moves("transpose").on_columns(weights[:, 0])
        if tangents is None:
            return weights.transpose(1, 2, 0)[..., None]
        return jnp.einsum("dgi,nkd->gikn", weights, tangents.astype(float))

    def slope(self, arguments: jax.Array) -> jax.Array:
        """The activation's derivative. It goes backwards: a `custom_vjp` has no forward mode."""
        return jax.grad(lambda z: self.sigma(z).sum())(arguments)

    def respond_along(self, inner: jax.Array, x: jax.Array, tangents: Array | None) -> jax.Array:
        """The derivatives of `respond`, with an axis of directions times rows."""
        changes = self.slope(self.arguments(inner, x))[:, :, None] * self.rates(inner, tangents)
        return self.responses(changes.reshape(*changes.shape[:2], -1))

    def along(self, units: Units, x: jax.Array, derivatives: Derivatives) -> jax.Array:
        """(rows, outputs, directions): what the targets of these rows are for."""

        def call(x: jax.Array) -> tuple[jax.Array, None]:
            return self.outputs(units, self.respond(units.inner, x)).T, None

        return derivatives.along(derivatives.of(call, x)[1])

    def arguments(self, inner: jax.Array, x: jax.Array) -> jax.Array:
        """(elements, units, rows): what the activation gets. Rows come last, to be vectorised."""
        if len(self.elements) == 1:
            return (inner @ with_ones(x).T)[None]
        moved = self.moves("transpose").on_columns(inner[:, :-1].T)
        weights = jnp.concatenate([moved, jnp.broadcast_to(inner[:, -1], (1, *moved.shape[1:]))])
        return jnp.einsum("dgi,nd->gin", weights, with_ones(x))

    def responses(self, hidden: jax.Array) -> jax.Array:
        """(units, c, o, rows), from the activations: what output weight c adds to output o.

        Where the group leaves the outputs alone, all respond alike, and both axes have length 1.
        """
        if self.backs is None:
            return hidden.mean(axis=0)[:, None, None]
        return jnp.einsum("goc,gin->icon", self.backs / len(hidden), hidden)

    def respond(self, inner: jax.Array, x: jax.Array) -> jax.Array:
        """The `responses` to (rows, inputs)."""
        return self.responses(self.sigma(self.arguments(inner, x)))

    def outputs(self, units: Units, responses: jax.Array) -> jax.Array:
        """(outputs, rows)."""
        if self.backs is None:
            return units.outer.T @ responses[:, 0, 0] + units.shift[:, None]
        return jnp.einsum("ic,icon->on", units.outer, responses) + units.shift[:, None]


class _Averaged(Shallow):
    def __init__(self, net: GroupAveragedMLP) -> None:
        super().__init__(net)
        self.types = np.zeros(net.width, int)
        self.elements = np.arange(net.rep_in.group.order)
        self.shifts = np.zeros((net.rep_out.dim, 0))

    def units(self, params: Params) -> Units:
        w, b, a = (self.net.as_parameter_tree(params)[name] for name in "wba")
        return Units(jnp.column_stack([w, b]), a / len(a), jnp.zeros_like(a[0]))

    def flat_params(self, units: Units) -> jax.Array:
        inner, outer, _ = units
        return ravel_pytree({"w": inner[:, :-1], "b": inner[:, -1], "a": outer * len(outer)})[0]

    def pulled_back(self, slopes: Units) -> jax.Array:
        inner, outer, _ = slopes
        parts = outer / len(outer), inner[:, -1], inner[:, :-1]
        return jnp.concatenate([part.reshape(-1, inner.shape[-1]) for part in parts])

    def _entries(self) -> np.ndarray:
        return np.arange(len(self.types)) * self.net.rep_out.dim  # "a" comes first


class _Tie(NamedTuple):
    """Weights that are `flat_params[places] @ matrix`, for each unit of one type."""

    places: np.ndarray
    matrix: np.ndarray

    @property
    def projector(self) -> np.ndarray:
        return np.linalg.pinv(self.matrix) @ self.matrix


class _Layerwise(Shallow):
    """An orbit stands as its first neuron, whose weights that neuron's stabiliser must fix."""

    def __init__(self, net: LEN) -> None:
        super().__init__(net)
        (hidden,) = net.hidden
        invariant = net.rep_in.group.trivial()
        blocks = split_blocks(hidden.generators)
        self.types = np.repeat(np.arange(len(blocks)), [block.channels for block in blocks])
        # Elements that bring every orbit's first neuron from the same places add the same term.
        listing = hidden.group.listing
        sources = [listing.signed_images(block.action)[0][:, 0] for block in blocks]
        self.elements = np.unique(np.column_stack(sources), axis=0, return_index=True)[1]
        sizes = jax.tree.map(lambda spec: np.zeros(spec.shape), net.parameter_specs())
        leaves, tree = jax.tree.flatten(sizes)
        self._count = sum(map(len, leaves))
        ends = np.cumsum([len(leaf) for leaf in leaves])[:-1]
        first, last = jax.tree.unflatten(tree, np.split(np.arange(self._count), ends))["layers"]
        self._inner, self._outer = [], []
        for number, block in enumerate(blocks):
            w = _incoming(net.rep_in, hidden, number, first.get("kernel"))
            b = _incoming(invariant, hidden, number, first.get("bias"))
            places = np.hstack([w.places, b.places])
            self._inner.append(_Tie(places, scipy.linalg.block_diag(w.matrix, b.matrix)))
            a = _outgoing(hidden, net.rep_out, number, last.get("kernel"))
            self._outer.append(a._replace(matrix=a.matrix * block.sites))
        self._shift = _outgoing(invariant, net.rep_out, 0, last.get("bias"))
        self.shifts = np.linalg.qr(self._shift.matrix.T)[0]

    @property
    def _ties(self) -> list[list[_Tie]]:
        return [self._inner, self._outer, [self._shift]]

    def units(self, params: Params) -> Units:
        flat = ravel_pytree(params)[0]
        inner, outer, shift = (
            jnp.concatenate([flat[tie.places] @ tie.matrix for tie in ties]) for ties in self._ties
        )
        return Units(inner, outer, shift[0])

    def flat_params(self, units: Units) -> jax.Array:
        return self._placed(units, np.linalg.pinv)

    def pulled_back(self, slopes: Units) -> jax.Array:
        return self._placed(slopes, np.transpose)

    def _placed(self, units: Units, reverse: Callable[[np.ndarray], np.ndarray]) -> jax.Array:
        flat = jnp.zeros((self._count, *units.shift.shape[1:]))
        for ties, weights in zip(self._ties, (*units[:2], units.shift[None]), strict=True):
            parts = jnp.split(weights, np.cumsum([len(tie.places) for tie in ties])[:-1])
            for tie, part in zip(ties, parts, strict=True):
                values = jnp.einsum("id...,dp->ip...", part, reverse(tie.matrix))
                flat = flat.at[tie.places].set(values)
        return flat

    def _entries(self) -> np.ndarray:
        ties = zip(self._inner, self._outer, strict=True)
        # A unit with no parameter at all does nothing, whether it is padding or not.
        places = [np.hstack([inner.places, outer.places]) for inner, outer in ties]
        return np.concatenate([of_type.max(axis=1, initial=0) for of_type in places])

    def tied_inner(self, inner: jax.Array, types: jax.Array) -> jax.Array:
        by_type = jnp.stack([inner @ tie.projector for tie in self._inner])
        return by_type[types, jnp.arange(len(types))]

    def outer_projectors(self, types: jax.Array) -> jax.Array | None:
        if self.backs is None:
            return None
        return jnp.asarray([tie.projector for tie in self._outer])[types]


def _incoming(rep: Rep, hidden: Rep, block: int, places: np.ndarray | None) -> _Tie:
    """The weights into the first neurons of one block of `hidden`."""
    block_pieces = [row[block] for row in pieces(rep, hidden)]
    return _tie(block_pieces, rep.dim, places, incoming=True)


def _outgoing(hidden: Rep, rep: Rep, block: int, places: np.ndarray | None) -> _Tie:
    return _tie(list(pieces(hidden, rep)[block]), rep.dim, places, incoming=False)


def _tie(block_pieces: list[Piece], dim: int, places: np.ndarray | None, *, incoming: bool) -> _Tie:
    channels = (block_pieces[0].target if incoming else block_pieces[0].source).channels
    numbers = [np.zeros((channels, 0), int)]
    matrices = [np.zeros((0, dim))]
    if places is None:
        return _Tie(numbers[0], matrices[0])
    for piece in block_pieces:
        far = piece.source if incoming else piece.target
        sites = piece.target.sites
        columns = np.arange(far.sites) * (sites if incoming else 1)
        maps = piece.basis.rows()[:, columns].toarray()
        matrix = np.zeros((len(maps), far.channels, dim))
        matrix[:, np.arange(far.channels)[:, None], far.positions] = maps[:, None]
        matrices.append(matrix.reshape(-1, dim))
        grid = np.moveaxis(np.asarray(piece.of(places)), 2 if incoming else 1, 0)
        numbers.append(grid.reshape(channels, -1))
    return _Tie(np.hstack(numbers), np.vstack(matrices))


@lru_cache(maxsize=64)
def obstacle(net: Network | None) -> str | None:
    """What keeps a model from this form, or None."""
    if not (isinstance(net, GroupAveragedMLP) or (isinstance(net, LEN) and len(net.hidden) == 1)):
        return "it is not a plain, averaged or layer-wise net with one hidden layer"
    if any(np.dtype(dtype).kind == "c" for dtype in (net.dtype or float, net.param_dtype)):
        return "it computes with complex numbers"
    if not _treats_all_alike(resolve(net.activation)):
        return "its activation is not one function of a real number, the same for every neuron"
    if isinstance(net, LEN):
        return _layerwise_obstacle(net)
    if not net.rep_out.is_trivial and net.rep_in.group.order * net.rep_out.dim**2 > MAX_TABLE:
        return "the group's matrices on its outputs are too large to list"
    return None


def _treats_all_alike(sigma: Elementwise) -> bool:
    lone = jax.ShapeDtypeStruct((1, 1, 1), jnp.float32)
    try:
        return jax.eval_shape(sigma, lone).shape == lone.shape
    except (TypeError, ValueError):  # it wants the layer's own shape
        return False


def _layerwise_obstacle(net: LEN) -> str | None:
    (hidden,), group = net.hidden, net.rep_in.group
    if net.mask:
        return "its layers have masks"
    if not hidden.is_permutation:
        return "the group does more to its hidden neurons than permute them"
    if (features := net.rep_in.dim + net.rep_out.dim) > MAX_LEN_FEATURES:
        return f"it is a LEN of {features:,} inputs and outputs, past {MAX_LEN_FEATURES:,}"
    sites = sum(block.sites for block in split_blocks(hidden.generators))
    entries = sites + net.rep_in.dim + net.rep_out.dim**2
    if not group.is_listable or group.order * entries > MAX_TABLE:
        return "its group has too many elements to list"
    return None


@lru_cache(maxsize=64)
def shallow(net: Network | None) -> Shallow:
    """The form of a net that has no `obstacle`."""
    if isinstance(net, GroupAveragedMLP):
        return _Averaged(net)
    assert isinstance(net, LEN)
    return _Layerwise(net)
