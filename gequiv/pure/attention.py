"""Attention between tokens whose features the group acts on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, non_negative, whole_number
from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.groups.group import require_same_group
from gequiv.groups.rebuilding import refuse_new
from gequiv.jax_tools.types import Params, Precision
from gequiv.ops.attention.heads import attend
from gequiv.ops.attention.visibility import Visibility, read_visibility
from gequiv.ops.numerics import Numerics, common_dtype
from gequiv.ops.statistics.padding import is_finite, only
from gequiv.pure.base import Weighted, compiled, features, set_fields
from gequiv.pure.linear import LENLinear

Tokens = tuple[jax.Array, jax.Array, jax.Array]
"""Those that give the queries, the keys and the values."""


@dataclass(frozen=True)
class MultiHeadAttention(Weighted):
    """Attention between tokens whose features the group moves, as a pure layer.

    Its arguments are those of `gequiv.nn.MultiHeadAttention`, without `rngs` and `deterministic`.
    Its parameters are a dict with those of a `LENLinear` under each of "query", "key", "value" and
    "out".

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> rep = 4 * gq.groups.symmetric(2).natural()
        >>> layer = gq.pure.MultiHeadAttention(rep, num_heads=2)
        >>> params = layer.init(jax.random.key(0))
        >>> sorted(params), layer.apply(params, jnp.ones((3, 8))).shape
        (['key', 'out', 'query', 'value'], (3, 8))
    """

    rep: Rep
    num_heads: int
    use_bias: bool = True
    _: KW_ONLY
    head: Rep | Literal["rounded"] | None = None
    dropout_rate: float = 0.0
    implementation: str = "auto"
    precision: Precision = "highest"
    parts: dict[str, LENLinear] = field(init=False, repr=False, compare=False)
    """The four `LENLinear` maps, under the keys "query", "key", "value" and "out"."""

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        heads = whole_number("num_heads", self.num_heads)
        head = head_rep(self.rep, heads, self.head)
        if (rate := non_negative("dropout_rate", self.dropout_rate)) > 1:
            raise InputError(f"dropout_rate is the share that is dropped, from 0 to 1; got {rate}.")
        self._settle_weights(self.rep, head)
        options = (
            "dtype",
            "param_dtype",
            "implementation",
            "precision",
            "kernel_init",
            "bias_init",
        )
        shared = {name: getattr(self, name) for name in options}
        # Keys move by the dual, so that their product with a query is invariant. A bias of theirs
        # would add the same to all of a query's scores.
        parts = {
            "query": LENLinear(self.rep, heads * head, self.use_bias, **shared),
            "key": LENLinear(self.rep, heads * head.dual(), False, **shared),
            "value": LENLinear(self.rep, heads * head, self.use_bias, **shared),
            "out": LENLinear(heads * head, self.rep, self.use_bias, **shared),
        }
        set_fields(self, num_heads=heads, head=head, dropout_rate=rate, parts=parts)

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return {name: part.parameter_specs() for name, part in self.parts.items()}

    def apply(
        self,
        params: Params,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        dropout_key: jax.Array | None = None,
    ) -> jax.Array:
        """Let each token of `x` attend to the keys, and gather their values.

        Args:
            params: The parameters, as `init` returns them.
            x: The tokens that ask, of shape `(..., tokens, rep.dim)`.
            keys: The tokens that they look at, of shape `(..., others, rep.dim)`. By default they
                are `x`.
            values: The tokens whose features they take, in the shape of `keys`. By default they are
                `keys`.
            mask: Booleans that broadcast to `(..., num_heads, tokens, others)`, True where a query
                may see a key.
            bias: Numbers that broadcast to that shape, and are added to the scores.
            dropout_key: The random key for dropout. Without one nothing is dropped, as in
                evaluation.

        Returns:
            An array in the shape of `x`.
        """
        is_self = keys is None or keys is x
        x = features(x, self.rep)
        keys = x if keys is None else features(keys, self.rep)
        values = keys if values is None else features(values, self.rep)
        is_alike = x.ndim == keys.ndim > 1 and x.shape[:-2] == keys.shape[:-2]
        if not is_alike or keys.shape != values.shape:
            raise InputError(
                f"The queries have shape {x.shape}, the keys {keys.shape} and the values "
                f"{values.shape}. Give each as (..., tokens, {self.rep.dim}), with the same "
                "leading axes and as many keys as values, and pass a mask by name."
            )
        scores = (*x.shape[:-2], self.num_heads, x.shape[-2], keys.shape[-2])
        visibility = read_visibility(mask, bias, scores)
        dropout_key = dropout_key if self.dropout_rate else None
        return self._apply(params, (x, keys, values), visibility, is_self, dropout_key)

    @compiled
    def _apply(
        self,
        params: Params,
        tokens: Tokens,
        visibility: Visibility | None,
        is_self: jax.Array,
        dropout_key: jax.Array | None,
    ) -> jax.Array:
        maps = {name: partial(part.apply, params[name]) for name, part in self.parts.items()}
        if visibility is None:
            return self._attended(maps, tokens, None, None, dropout_key)
        x, keys, values = tokens
        asks, is_sound_query = visibility.asks, is_finite(x)
        is_seen, is_sound = visibility.is_seen, is_finite(keys) & is_finite(values)
        # In self-attention, a token that none may see is padding.
        is_real = asks & jnp.where(is_self, is_seen, True) if x.shape == keys.shape else asks
        keys, values = (only(is_seen & is_sound, part) for part in (keys, values))
        tokens = only(asks & is_sound_query, x), keys, values
        y = self._attended(maps, tokens, visibility.allowed, visibility.finite_bias, dropout_key)
        return visibility.marked(y, visibility.reached(~is_sound_query, ~is_sound, is_real))

    def _attended(
        self,
        maps: Mapping[str, Callable[[jax.Array], jax.Array]],
        tokens: Tokens,
        allowed: jax.Array | None,
        bias: jax.Array | None,
        dropout_key: jax.Array | None,
    ) -> jax.Array:
        """The layer's arithmetic, given a function for each of its `parts`."""
        shape = self.num_heads, self.parts["query"].rep_out.dim // self.num_heads
        query, key, value = (
            maps[name](part).reshape(*part.shape[:-1], *shape)
            for name, part in zip(("query", "key", "value"), tokens, strict=True)
        )
        mixed = attend(
            query,
            key,
            value,
            allowed,
            bias,
            numerics=Numerics(common_dtype(query, key, value), self.precision),
            dropout_rate=self.dropout_rate,
            dropout_key=dropout_key,
        )
        return maps["out"](jax.lax.collapse(mixed, -2))


def head_rep(rep: Rep, num_heads: int, head: Rep | str | None) -> Rep:
    """The `head` that was given, or else one head's share of the copies of each block of `rep`."""
    heads = whole_number("num_heads", num_heads)
    if isinstance(head, Rep):
        require_same_group(rep, head)
        return head
    if not isinstance(head, str | None) or head not in (None, "rounded"):
        raise InputError(f"head must be a representation, 'rounded' or None, not {head!r:.40}.")
    blocks = split_blocks(rep.generators)
    first, *others = (-(-b.channels // heads) * Rep(rep.group, b.action) for b in blocks)
    share = sum(others, first)
    if head is None and heads * share.dim != rep.dim:
        common = math.gcd(*(block.channels for block in blocks))
        counts = [count for count in range(1, common + 1) if common % count == 0]
        refuse_new(
            f"num_heads={heads} does not divide the copies of each kind of orbit in rep, which are "
            f"{[block.channels for block in blocks]}. Take num_heads from {counts}, or give one "
            "head's representation as head=. With head='rounded', each head's share is rounded up, "
            f"as in release 0.2, and the heads are {heads * share.dim:,} wide in place of "
            f"{rep.dim:,}."
        )
    return share
