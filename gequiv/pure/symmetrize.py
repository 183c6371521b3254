"""The group average of any parametrised function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import jax
from jax.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.numerics import floating
from gequiv.ops.symmetrize import group_average
from gequiv.ops.types import Params, PyTree
from gequiv.pure.base import Layer, features, set_fields


@dataclass(frozen=True)
class Averaging:
    """How to average, apart from what is averaged."""

    rep_in: Rep
    rep_out: Rep | None
    chunk_size: int | None

    def average(self, function: Callable[[jax.Array], PyTree], x: ArrayLike) -> PyTree:
        x = features(x, self.rep_in)
        x = x if self.rep_in.is_signed_permutation else floating(x)
        return group_average(function, x, self.rep_in, self.rep_out, self.chunk_size)


@dataclass(frozen=True)
class Symmetrize:
    """`gequiv.nn.Symmetrize` for a pure layer, or for any function `(params, x) -> output`.

    The group moves `x` alone. Anything else that the function reads, from `params` or a closure,
    stays as it is: if it should move too, make it part of `x` and of `rep_in`.
    """

    module: "Layer | Symmetrize | Callable[[Params, jax.Array], PyTree]"
    rep_in: Rep
    rep_out: Rep | None = None
    chunk_size: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not (callable(self.module) or isinstance(self.module, Layer | Symmetrize)):
            raise InputError(f"Symmetrize takes a module or a function first, not {self.module!r}.")
        require_same_group(self.rep_in, self.rep_in if self.rep_out is None else self.rep_out)
        self.rep_in.group.listing  # noqa: B018  (refuses a group too large to average over)
        if self.chunk_size is not None:
            set_fields(self, chunk_size=whole_number("chunk_size", self.chunk_size))

    @property
    def averaging(self) -> Averaging:
        """The layer without what it wraps, which the Flax fronts hold themselves."""
        if not callable(self.module):
            raise InputError(
                f"A pure {type(self.module).__name__} holds no parameters, so a Flax module cannot "
                "call it. Wrap its Flax front instead, or use gequiv.pure.Symmetrize."
            )
        return Averaging(self.rep_in, self.rep_out, self.chunk_size)

    def init(self, key: jax.Array) -> Params:
        """The wrapped layer's parameters. Averaging adds none."""
        if not isinstance(self.module, Layer | Symmetrize):
            raise InputError("A wrapped function has no init. Pass its own parameters to apply.")
        return self.module.init(key)

    def apply(self, params: Params, x: ArrayLike) -> PyTree:
        """(..., inputs) -> whatever the wrapped function returns."""
        function = self.module.apply if isinstance(self.module, Layer | Symmetrize) else self.module
        averaging = Averaging(self.rep_in, self.rep_out, self.chunk_size)
        return averaging.average(partial(function, params), x)
