"""The group average of any parametrised function."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import jax

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups import Field, Rep
from gequiv.groups.field import feature_rep
from gequiv.groups.group import require_same_group
from gequiv.jax_tools import rep_trees
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.keys import is_key
from gequiv.jax_tools.rep_trees import Reps, RepTree
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.averaging.reductions import REDUCTIONS
from gequiv.ops.averaging.symmetrize import group_average
from gequiv.ops.numerics import floating
from gequiv.pure.base import Layer, PicklesFields, features, set_fields

# A layer that release 0.2 pickled holds its `trees`, whose class it names by this module.
sys.modules["gequiv.ops.rep_trees"] = rep_trees


@dataclass(frozen=True, eq=False)
class Averaging(PicklesFields):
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

    def bound(
        self, x: PyTree, args: tuple, kwargs: dict[str, Any]
    ) -> tuple[PyTree, Callable[[Callable, PyTree], PyTree]]:
        """What the group moves in `f(x, *args, **kwargs)`, and that call as one of `f` and it.

        A tuple of representations matches a tuple `x`, or else as many separate arguments. A
        mapping after those of all the positional arguments matches keyword arguments.
        """
        reps = self.rep_in if isinstance(self.rep_in, list | tuple) else ()
        given, count = (x, *args), len(reps)
        has_names = count == len(given) + 1 and isinstance(reps[-1], Mapping)
        is_spread = (has_names or 1 < count <= len(given)) and not self.trees[0].fits(x)
        names = reps[-1] if is_spread and has_names else ()
        named = {name: value for name, value in kwargs.items() if name in names}
        others = {name: value for name, value in kwargs.items() if name not in names}
        rest = given[count if is_spread else 1 :]
        for number, value in enumerate(rest, len(given) - len(rest) + 1):
            _require_no_array(number, value)
        for name, value in others.items():
            _require_no_array(name, value)
        if not is_spread:
            return self._inputs(x), lambda f, x: f(x, *rest, **others)
        if has_names:
            return self._inputs((*given, named)), lambda f, x: f(*x[:-1], **x[-1], **others)
        return self._inputs(given[:count]), lambda f, x: f(*x, *rest, **others)

    def average(
        self, function: Callable[..., PyTree], x: PyTree, args: tuple, kwargs: dict[str, Any]
    ) -> PyTree:
        """The average of `function(x, *args, **kwargs)`."""
        x, call = self.bound(x, args, kwargs)
        return group_average(
            partial(call, function), x, self.rep_in, self.rep_out, self.chunk_size, self.reduction
        )

    def _inputs(self, x: PyTree) -> PyTree:
        def ready(leaf: Any, rep: Rep | Field | None) -> Any:
            if rep is None:
                return leaf
            array = as_array(leaf)
            return array if feature_rep(rep).is_signed_permutation else floating(array)

        if isinstance(self.rep_in, Rep | Field):
            x = features(x, feature_rep(self.rep_in))
        reps = self.trees[0].of(x, "the input has the shapes")
        return jax.tree.unflatten(jax.tree.structure(x), map(ready, jax.tree.leaves(x), reps))


def _require_no_array(name: int | str, value: PyTree) -> None:
    """Only the caller knows whether an array moves. Scalars and random keys have no features."""
    leaves = [leaf for leaf in jax.tree.leaves(value) if not is_key(leaf)]
    is_listed = isinstance(value, list) and any(isinstance(leaf, int | float) for leaf in leaves)
    if is_listed or any(getattr(leaf, "ndim", 0) for leaf in leaves):
        entry = "rep" if isinstance(name, int) else f"{{{name!r}: rep}}"
        raise InputError(
            f"Argument {name!r} of this call holds an array, and rep_in does not say how the group "
            f"moves it. Describe every array, as in rep_in=(rep_x, {entry}), with None in "
            "place of rep for one that stays as it is."
        )


@dataclass(frozen=True, eq=False)
class Symmetrize(PicklesFields):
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
        require_same_group(*ins.feature_reps, *outs.feature_reps)
        ins.group.listing  # noqa: B018  (refuses a group too large to average over)
        needs = map(REDUCTIONS[self.reduction].needs, outs.feature_reps)
        if lacking := next(filter(None, needs), None):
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
            x: An array of shape `(..., features)`, or a pytree that matches `rep_in`.
            *args: Further arguments to pass on. A tuple `rep_in` must describe those that hold
                arrays.

        Returns:
            The average, with the structure and the shapes of the wrapped output.
        """
        function = self.module.apply if isinstance(self.module, Layer | Symmetrize) else self.module
        return self._averaging.average(partial(function, params), x, args, {})
