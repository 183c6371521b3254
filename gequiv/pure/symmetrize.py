"""The group average of any parametrised function."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import jax

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.arrays import as_array
from gequiv.ops.numerics import floating
from gequiv.ops.reductions import REDUCTIONS
from gequiv.ops.rep_trees import Reps, RepTree
from gequiv.ops.symmetrize import group_average
from gequiv.ops.types import Params, PyTree
from gequiv.pure.base import Layer, features, set_fields


@dataclass(frozen=True, eq=False)
class Averaging:
    """How to average, apart from what is averaged."""

    rep_in: Reps
    rep_out: Reps
    chunk_size: int | None
    reduction: str = "mean"

    @cached_property
    def trees(self) -> tuple[RepTree, RepTree]:
        return RepTree(self.rep_in, "rep_in"), RepTree(self.rep_out, "rep_out")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Averaging) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple:
        return self.trees, self.chunk_size, self.reduction

    def bound(self, x: PyTree, args: tuple) -> tuple[PyTree, Callable[[PyTree], tuple]]:
        """What the group moves in a call `f(x, *args)`, and a function from that to the arguments.

        A tuple of representations matches a tuple `x`, or else as many separate arguments.
        """
        count = len(self.rep_in) if isinstance(self.rep_in, list | tuple) else 0
        if 1 < count <= 1 + len(args) and not self.trees[0].fits(x):
            return self._inputs((x, *args[: count - 1])), lambda x: (*x, *args[count - 1 :])
        return self._inputs(x), lambda x: (x, *args)

    def average(self, function: Callable[..., PyTree], x: PyTree, *args: Any) -> PyTree:
        """The average of `function(x, *args)`."""
        x, arguments = self.bound(x, args)
        how = self.rep_in, self.rep_out, self.chunk_size, self.reduction
        return group_average(lambda x: function(*arguments(x)), x, *how)

    def _inputs(self, x: PyTree) -> PyTree:
        def ready(leaf: Any, rep: Rep | None) -> Any:
            if rep is None:
                return leaf
            return as_array(leaf) if rep.is_signed_permutation else floating(as_array(leaf))

        x = features(x, self.rep_in) if isinstance(self.rep_in, Rep) else x
        reps = self.trees[0].of(x, "the input has the shapes")
        return jax.tree.unflatten(jax.tree.structure(x), map(ready, jax.tree.leaves(x), reps))


@dataclass(frozen=True, eq=False)
class Symmetrize:
    """The group average of any layer or function, as a pure layer.

    Its arguments are those of `gequiv.nn.Symmetrize`, except that `module` is a pure layer with
    parameters, or any function `(params, x) -> output`. Its parameters are those of what it wraps.

    The group moves only what `rep_in` describes. Anything else that the function reads, from
    `params` or a closure, stays as it is. If it should move too, make it part of `x` and of
    `rep_in`.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> averaged = gq.pure.Symmetrize(lambda weights, x: x @ weights, pair)
        >>> averaged.apply(jnp.array([1.0, 0.0]), jnp.array([[1.0, 3.0], [3.0, 1.0]])).tolist()
        [2.0, 2.0]
    """

    module: "Layer | Symmetrize | Callable[..., PyTree]"
    rep_in: Reps
    rep_out: Reps = None
    _: KW_ONLY
    chunk_size: int | None = None
    reduction: str = "mean"

    def __post_init__(self) -> None:
        if not (callable(self.module) or isinstance(self.module, Layer | Symmetrize)):
            raise InputError(f"Symmetrize takes a module or a function first, not {self.module!r}.")
        if self.chunk_size is not None:
            set_fields(self, chunk_size=whole_number("chunk_size", self.chunk_size))
        if self.reduction not in REDUCTIONS:
            raise InputError(
                f"Unknown reduction {self.reduction!r}. {suggest(self.reduction, REDUCTIONS)}"
            )
        ins, outs = self._averaging.trees
        require_same_group(*ins.reps, *outs.reps)
        ins.group.listing  # noqa: B018  (refuses a group too large to average over)
        if lacking := next(filter(None, map(REDUCTIONS[self.reduction].needs, outs.reps)), None):
            raise InputError(
                f"reduction={self.reduction!r} needs {lacking}. Use a character or a signed "
                "permutation as rep_out, or reduction='mean'."
            )

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Symmetrize) and self.module == other.module
        return is_alike and self._averaging == other._averaging  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.module, self._averaging))

    @cached_property
    def _averaging(self) -> Averaging:
        return Averaging(self.rep_in, self.rep_out, self.chunk_size, self.reduction)

    @property
    def averaging(self) -> Averaging:
        """The layer without what it wraps, for the Flax modules, which hold that themselves."""
        if not callable(self.module):
            raise InputError(
                f"A pure {type(self.module).__name__} holds no parameters, so a Flax module cannot "
                "call it. Wrap its Flax front instead, or use gequiv.pure.Symmetrize."
            )
        return self._averaging

    def init(self, key: jax.Array) -> Params:
        """Draw the wrapped layer's parameters from the random `key`. Averaging adds none.

        Raises:
            InputError: If a function is wrapped. Pass its own parameters to `apply`.
        """
        if not isinstance(self.module, Layer | Symmetrize):
            raise InputError("A wrapped function has no init. Pass its own parameters to apply.")
        return self.module.init(key)

    def apply(self, params: Params, x: PyTree, *args: Any) -> PyTree:
        """Average the wrapped layer's or function's outputs over all images of the input.

        Args:
            params: The parameters of what is wrapped, which the group does not move.
            x: An array of shape `(..., rep_in.dim)`, or a pytree that matches `rep_in`.
            *args: Further arguments to pass on. The group moves only those that a tuple `rep_in`
                describes.

        Returns:
            The average, with the structure and the shapes of the wrapped output.
        """
        function = self.module.apply if isinstance(self.module, Layer | Symmetrize) else self.module
        return self._averaging.average(partial(function, params), x, *args)
