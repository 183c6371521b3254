"""Attention between tokens whose features the group acts on."""

from dataclasses import KW_ONLY, dataclass, field

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.types import Params, Precision
from gequiv.ops.numerics import Numerics, common_dtype, widened
from gequiv.ops.statistics.padding import CallMask, is_finite, only, read_mask
from gequiv.pure.base import Weighted, compiled, features, set_fields
from gequiv.pure.linear import LENLinear


@dataclass(frozen=True)
class MultiHeadAttention(Weighted):
    """Attention between tokens whose features the group moves, as a pure layer.

    Its arguments are those of `gequiv.nn.MultiHeadAttention`, without `rngs`. Its parameters are a
    dict with those of a `LENLinear` under each of "query", "key", "value" and "out".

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
    head: Rep = None  # type: ignore[assignment]
    precision: Precision = "highest"
    parts: dict[str, LENLinear] = field(init=False, repr=False, compare=False)
    """The four `LENLinear` maps, under the keys "query", "key", "value" and "out"."""

    def __post_init__(self) -> None:
        require_same_group(self.rep)
        heads = whole_number("num_heads", self.num_heads)
        head = _share(self.rep, heads) if self.head is None else self.head
        require_same_group(self.rep, head)
        self._settle_weights(self.rep, head)
        options = ("dtype", "param_dtype", "precision", "kernel_init", "bias_init")
        shared = {name: getattr(self, name) for name in options}
        # Keys move by the dual, so that their product with a query is invariant. A bias of theirs
        # would add the same to all of a query's scores.
        parts = {
            "query": LENLinear(self.rep, heads * head, self.use_bias, **shared),
            "key": LENLinear(self.rep, heads * head.dual(), False, **shared),
            "value": LENLinear(self.rep, heads * head, self.use_bias, **shared),
            "out": LENLinear(heads * head, self.rep, self.use_bias, **shared),
        }
        set_fields(self, num_heads=heads, head=head, parts=parts)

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
        if mask is None:
            return self._apply(params, x, keys, values, None)
        return self._masked(params, x, keys, values, _allowed(mask, scores), is_self)

    @compiled
    def _masked(
        self,
        params: Params,
        x: jax.Array,
        keys: jax.Array,
        values: jax.Array,
        allowed: CallMask,
        is_self: jax.Array,
    ) -> jax.Array:
        """A weight of 0 would not stop a NaN, so such tokens enter as zeros.

        The NaN is then put back in the outputs that the mask lets it reach.
        """
        sees = allowed.where.any(axis=-3)
        is_seen, is_sound = sees.any(axis=-2), is_finite(keys) & is_finite(values)
        asks, is_sound_query = sees.any(axis=-1), is_finite(x)
        # In self-attention, a token that none may see is padding.
        is_real = asks & jnp.where(is_self, is_seen, True) if x.shape == keys.shape else asks
        is_spoilt = (sees & ~is_sound[..., None, :]).any(axis=-1) | (is_real & ~is_sound_query)
        keys, values = (only(is_seen & is_sound, tokens) for tokens in (keys, values))
        y = self._apply(params, only(asks & is_sound_query, x), keys, values, allowed.where)
        return allowed.vouched(y + jnp.where(is_spoilt, jnp.nan, 0.0)[..., None].astype(y.dtype))

    @compiled
    def _apply(
        self,
        params: Params,
        x: jax.Array,
        keys: jax.Array,
        values: jax.Array,
        allowed: jax.Array | None,
    ) -> jax.Array:
        def heads(name: str, tokens: jax.Array) -> jax.Array:
            mapped = self.parts[name].apply(params[name], tokens)
            return mapped.reshape(*tokens.shape[:-1], self.num_heads, self.head.dim)

        query, key, value = heads("query", x), heads("key", keys), heads("value", values)
        numerics = Numerics(common_dtype(query, key, value), self.precision)
        scores = numerics.einsum("...qhd,...khd->...hqk", query * self.head.dim**-0.5, key)
        weights = jax.nn.softmax(widened(scores.real), where=allowed)
        mixed = numerics.einsum("...hqk,...khd->...qhd", weights, value)
        return self.parts["out"].apply(params["out"], jax.lax.collapse(mixed, -2))


def _share(rep: Rep, heads: int) -> Rep:
    """One head's part of the copies of each block, rounded up."""
    first, *others = (
        -(-block.channels // heads) * Rep(rep.group, block.action)
        for block in split_blocks(rep.generators)
    )
    return sum(others, first)


def _allowed(mask: ArrayLike, scores: tuple[int, ...]) -> CallMask:
    mask = as_array(mask)
    sizes = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.ndim > len(scores) or any(given not in (1, size) for given, size in sizes):
        raise InputError(
            f"The mask has shape {mask.shape}, and must broadcast to (..., heads, queries, keys), "
            f"here {scores}. For padding, give real[..., None, None, :]."
        )
    return read_mask(mask, "a query may see a key", len(scores))
