"""The group average of any parametrised function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.symmetrize import group_average
from gequiv.ops.types import Params
from gequiv.pure.base import Layer, features, set_fields


@dataclass(frozen=True)
class Averaging:
    """How to average, apart from what is averaged. All three fronts use it."""

    rep_in: Rep
    rep_out: Rep | None
    chunk_size: int | None

    @classmethod
    def of(cls, module: object, rep_in: Rep, rep_out: Rep | None, chunk: int | None) -> Averaging:
        """Check a user's arguments."""
        if not (callable(module) or isinstance(module, Layer)):
            raise InputError(f"Symmetrize takes a module or a function first, not {module!r}.")
        require_same_group(rep_in, rep_in if rep_out is None else rep_out)
        rep_in.group.listing  # noqa: B018  (refuses a group too large to average over)
        return cls(rep_in, rep_out, None if chunk is None else whole_number("chunk_size", chunk))

    def average(self, function: Callable[[jax.Array], Any], x: ArrayLike) -> Any:
        x = features(x, self.rep_in)
        x = x if self.rep_in.is_signed_permutation else x.astype(jnp.result_type(x, 1.0))
        return group_average(function, x, self.rep_in, self.rep_out, self.chunk_size)


@dataclass(frozen=True)
class Symmetrize:
    """`gequiv.nn.Symmetrize` for a pure layer, or for any function `(params, x) -> output`."""

    module: Layer | Callable[[Params, jax.Array], Any]
    rep_in: Rep
    rep_out: Rep | None = None
    chunk_size: int | None = field(default=None, kw_only=True)
    _averaging: Averaging = field(init=False, repr=False)

    def __post_init__(self) -> None:
        set_fields(
            self, _averaging=Averaging.of(self.module, self.rep_in, self.rep_out, self.chunk_size)
        )

    def init(self, key: jax.Array) -> Params:
        """The wrapped layer's parameters. Averaging adds none."""
        if not isinstance(self.module, Layer):
            raise InputError("A wrapped function has no init. Pass its own parameters to apply.")
        return self.module.init(key)

    def apply(self, params: Params, x: ArrayLike) -> Any:
        """(..., inputs) -> whatever the wrapped function returns."""
        function = self.module.apply if isinstance(self.module, Layer) else self.module
        return self._averaging.average(partial(function, params), x)
