"""A stack of transformer blocks, on tokens whose features the group acts on."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import ArrayLike

from gequiv.device.profile import profile
from gequiv.errors import InputError, whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.types import Params, Precision, PyTree
from gequiv.ops.activations import Activation, canonical
from gequiv.ops.attention.visibility import Visibility, by_sequence, read_visibility
from gequiv.ops.statistics.padding import is_finite, only
from gequiv.ops.tiles import is_explicitly_sharded, whole_batch
from gequiv.pure.attention import MultiHeadAttention, head_rep
from gequiv.pure.base import Weighted, compiled, features, set_fields
from gequiv.pure.commuting import commutes, require_commuting
from gequiv.pure.len import LEN
from gequiv.pure.matrices import Layered
from gequiv.pure.network import Network
from gequiv.pure.norms import LayerNorm
from gequiv.pure.orbitwise import Dropout
from gequiv.pure.parameters import ParameterSpec

TILE_TOKENS = 384
"""The fewest in a CPU's tile. Each tile adds to the gradient of all of a branch's weights."""


@dataclass(frozen=True)
class Transformer(Weighted):
    """A stack of pre-norm transformer blocks, as a pure layer.

    Its arguments are those of `gequiv.nn.Transformer`, without `rngs` and `deterministic`. Its
    parameters are a dict with those of a block under "attention_norm", "attention", "mlp_norm",
    "mlp_in" and "mlp_out". Each array has a first axis for the blocks.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> rep = 4 * gq.groups.symmetric(2).natural()
        >>> model = gq.pure.Transformer(rep, depth=3, num_heads=2)
        >>> params = model.init(jax.random.key(0))
        >>> params["mlp_in"]["kernel"].shape, model.apply(params, jnp.ones((5, 8))).shape
        ((3, 128), (5, 8))
    """

    rep: Rep
    depth: int
    num_heads: int
    mlp_ratio: int = 4
    _: KW_ONLY
    activation: Activation = "gelu"
    use_bias: bool = True
    head: Rep | Literal["rounded"] | None = None
    mlp_hidden: Rep = None  # type: ignore[assignment]
    dropout_rate: float = 0.0
    implementation: str = "auto"
    precision: Precision = "highest"
    _norm: LayerNorm = field(init=False, repr=False, compare=False)
    _attention: MultiHeadAttention = field(init=False, repr=False, compare=False)
    _mlp: LEN = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        set_fields(
            self,
            depth=whole_number("depth", self.depth),
            mlp_ratio=whole_number("mlp_ratio", self.mlp_ratio),
            activation=canonical(self.activation),
        )
        require_same_group(self.rep)
        head = head_rep(self.rep, self.num_heads, self.head)
        hidden = self._default_hidden() if self.mlp_hidden is None else self.mlp_hidden
        require_same_group(self.rep, hidden)
        require_commuting(self.activation, hidden, "mlp_hidden")
        self._settle_weights(self.rep, head, hidden)
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        shared = types | {name: getattr(self, name) for name in ("implementation", "precision")}
        shared["kernel_init"], shared["bias_init"] = self._initializers()
        attention = MultiHeadAttention(
            self.rep,
            self.num_heads,
            self.use_bias,
            head=head,
            dropout_rate=self.dropout_rate,
            **shared,
        )
        set_fields(
            self,
            num_heads=attention.num_heads,
            head=head,
            dropout_rate=attention.dropout_rate,
            mlp_hidden=hidden,
            _norm=LayerNorm(self.rep, use_bias=self.use_bias, **types),
            _attention=attention,
            _mlp=LEN(self.rep, [hidden], self.rep, self.activation, self.use_bias, **shared),
        )

    def _default_hidden(self) -> Rep:
        if commutes(self.activation, self.rep):
            return self.mlp_ratio * self.rep
        group, width = self.rep.group, self.mlp_ratio * self.rep.dim
        if not group.has_at_most(width):
            raise InputError(
                "The activation does not commute with rep, so the MLP needs hidden features that "
                f"the group permutes, and G.regular() has more than mlp_ratio * rep.dim = {width}. "
                "Give mlp_hidden= shorter orbits, such as copies of G.natural() or G.cosets(H), or "
                "raise mlp_ratio."
            )
        return width // group.order * group.regular()

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""

        def stacked(spec: ParameterSpec) -> ParameterSpec:
            shape = (self.depth, *spec.shape)
            return replace(spec, shape=shape, matrices=Layered(shape, spec.matrices))

        block = {
            "attention_norm": self._norm.parameter_specs(),
            "attention": self._attention.parameter_specs(),
            "mlp_norm": self._norm.parameter_specs(),
            "mlp_in": self._mlp.layers[0].parameter_specs(),
            "mlp_out": self._mlp.layers[1].parameter_specs(),
        }
        return jax.tree.map(stacked, block)

    def apply(
        self,
        params: Params,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        dropout_key: jax.Array | None = None,
    ) -> jax.Array:
        """Pass the tokens through all blocks.

        Args:
            params: The parameters, as `init` returns them.
            x: The tokens, of shape `(..., tokens, rep.dim)`.
            mask: Booleans that broadcast to `(..., num_heads, tokens, tokens)`, True where a query
                may see a key.
            bias: Numbers that broadcast to that shape, and are added to the scores in every block.
            dropout_key: The random key for dropout. Without one nothing is dropped, as in
                evaluation.

        Returns:
            An array in the shape of `x`.
        """
        x = features(x, self.rep)
        if x.ndim < 2:
            raise InputError(
                f"The input has shape {x.shape}. Give it as (..., tokens, {self.rep.dim})."
            )
        scores = (*x.shape[:-2], self.num_heads, x.shape[-2], x.shape[-2])
        visibility = read_visibility(mask, bias, scores)
        return self._apply(params, x, visibility, dropout_key if self.dropout_rate else None)

    @compiled
    def _apply(
        self, params: Params, x: jax.Array, visibility: Visibility | None, key: jax.Array | None
    ) -> jax.Array:
        x = self._in_dtype(params, x)
        if visibility is None:
            return self._blocks(params, x, None, None, key)
        is_sound = is_finite(x)
        y = self._blocks(params, only(is_sound, x), visibility.allowed, visibility.finite_bias, key)

        def spread(spoilt: jax.Array, _: None) -> tuple[jax.Array, None]:
            return visibility.reached(spoilt, spoilt, is_real=visibility.is_seen), None

        return visibility.marked(y, jax.lax.scan(spread, ~is_sound, length=self.depth)[0])

    def _blocks(
        self,
        params: Params,
        x: jax.Array,
        allowed: jax.Array | None,
        bias: jax.Array | None,
        key: jax.Array | None,
    ) -> jax.Array:
        flattened = partial(by_sequence, batch=x.shape[:-2])
        sequences, allowed, bias = jax.tree.map(flattened, (x, allowed, bias))

        def block(x: jax.Array, own: PyTree) -> tuple[jax.Array, None]:
            (attention, mlp), key = own
            first, second = _split(key, 2)
            x = _in_tiles(partial(self._attention_branch, *attention), first, x, allowed, bias)
            return _in_tiles(partial(self._mlp_branch, *mlp), second, x), None

        # Outside the loop, `freeze` sees that the expanded weights do not depend on the tokens.
        blocks = jax.vmap(partial(self._expanded, like=sequences))(params)
        keys = None if key is None else jax.random.split(key, self.depth)
        return jax.lax.scan(block, sequences, (blocks, keys))[0].reshape(x.shape)

    def _expanded(self, params: Params, like: jax.Array) -> PyTree:
        """One block's two branches, each as its norm's parameters and its maps."""
        parts = self._attention.parts.items()
        maps = {name: _bound(part, params["attention"][name], like) for name, part in parts}
        mlp = _bound(self._mlp, {"layers": [params["mlp_in"], params["mlp_out"]]}, like)
        return (params["attention_norm"], maps), (params["mlp_norm"], mlp)

    def _attention_branch(
        self,
        norm: Params,
        maps: dict[str, Partial],
        key: jax.Array | None,
        x: jax.Array,
        allowed: jax.Array | None,
        bias: jax.Array | None,
    ) -> jax.Array:
        for_weights, for_features = _split(key, 2)
        y = self._norm.apply(norm, x)
        y = self._attention._attended(maps, (y, y, y), allowed, bias, for_weights)
        return x + self._dropped(for_features, y)

    def _mlp_branch(
        self, norm: Params, mlp: Partial, key: jax.Array | None, x: jax.Array
    ) -> jax.Array:
        return x + self._dropped(key, mlp(self._norm.apply(norm, x)))

    def _dropped(self, key: jax.Array | None, x: jax.Array) -> jax.Array:
        return x if key is None else Dropout(self.rep, self.dropout_rate).apply(key, x)


def _bound(layer: Network, params: Params, like: jax.Array) -> Partial:
    """The layer as a function of tokens `like` these, and as a tree of its expanded weights."""
    net, _ = layer.tiled_for(params, jnp.zeros((*like.shape[:-1], layer._ends[0].dim), like.dtype))
    bare = net._replace(weights=None)
    return Partial(lambda weights, x: whole_batch(bare._replace(weights=weights), x), net.weights)


def _split(key: jax.Array | None, count: int) -> list[jax.Array | None]:
    return [None] * count if key is None else list(jax.random.split(key, count))


def _in_tiles(
    branch: Callable[..., jax.Array], key: jax.Array | None, x: jax.Array, *others: jax.Array | None
) -> jax.Array:
    """`branch(key, x, *others)`. The first axis of each array is for the sequences, or is 1 long.

    A CPU takes a few sequences at a time, and recomputes them for the gradient. That is faster than
    to store every block's hidden values, whose memory each call would have to fault in anew.
    """
    if not profile().tiles_fit_cache or is_explicitly_sharded(x):
        return branch(key, x, *others)
    branch = jax.checkpoint(branch, prevent_cse=False)
    counts = range(1, len(x) * x.shape[1] // TILE_TOKENS + 1)
    tiles = max((count for count in counts if len(x) % count == 0), default=1)
    if tiles == 1:
        return branch(key, x, *others)

    def cut(array: jax.Array | None) -> jax.Array | None:
        if array is None or len(array) == 1:
            return None
        return array.reshape(tiles, -1, *array.shape[1:])

    def visit(tile: PyTree) -> jax.Array:
        key, x, parts = tile
        pairs = zip(parts, others, strict=True)
        return branch(key, x, *(whole if part is None else part for part, whole in pairs))

    keys = None if key is None else jax.random.split(key, tiles)
    return jax.lax.map(visit, (keys, cut(x), list(map(cut, others)))).reshape(x.shape)
