"""Equivariant layers as Flax Linen modules.

These are the layers of `gequiv.nn`, whose docstrings describe them in full. They take the same
arguments, and hold the same parameters. There is no `rngs` argument, since `init` and `apply`
supply the keys, and each also takes Linen's own `name` and `parent`. Every argument can be read as
an attribute.

Call a method other than `__call__` through `apply`, as in
`module.apply(variables, method="to_dense")`. A parameter that is missing, unknown or of the wrong
shape is refused by name.

Example:
    >>> import jax
    >>> import jax.numpy as jnp
    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()
    >>> layer = gq.linen.LENLinear(pair, pair)
    >>> variables = layer.init(jax.random.key(0), jnp.ones(2))
    >>> jax.tree.map(jnp.shape, variables)
    {'params': {'bias': (1,), 'kernel': (2,)}}
    >>> layer.apply(variables, jnp.ones(2)).shape
    (2,)
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import jax
from flax import linen
from flax.core import FrozenDict, Scope
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.jax_tools.rep_trees import Reps
from gequiv.jax_tools.types import Params, PyTree
from gequiv.pure.base import features, set_fields
from gequiv.pure.initializers import Boxed, boxed_for
from gequiv.pure.network import Dense
from gequiv.pure.parameters import ParameterSpec

__all__ = [
    "LEN",
    "BatchNorm",
    "Conv",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "MultiHeadAttention",
    "Normalizer",
    "RMSNorm",
    "SetLinear",
    "Symmetrize",
]


_HASHABLE = ("mask", "hidden", "kernel_size", "strides", "kernel_init", "bias_init")
"""Arguments that may come as arrays or lists, and that the pure layer holds in a hashable form."""


class _Declared(linen.Module):
    """A subclass names a pure `layer`, and gets that layer's fields ahead of its own."""

    _layer: ClassVar[Any]

    def __init_subclass__(cls, layer: Any = None, **options: Any) -> None:
        if layer is not None:
            declared = [field for field in dataclasses.fields(layer) if field.init]
            for field in declared:
                copy = dataclasses.field(default=field.default, kw_only=field.kw_only)
                setattr(cls, field.name, copy)
            cls.__annotations__ = {f.name: f.type for f in declared} | cls.__annotations__
            cls._layer = layer
        super().__init_subclass__(**options)

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __post_init__(self) -> None:
        layer = self.pure  # bad arguments are refused here, not at the first call
        hashable = {name: getattr(layer, name) for name in _HASHABLE if hasattr(layer, name)}
        set_fields(self, **hashable)
        super().__post_init__()

    @cached_property
    def pure(self) -> Any:
        """The layer from `gequiv.pure` that has the same arguments, and does the work."""
        names = [field.name for field in dataclasses.fields(self._layer) if field.init]
        return self._layer(**{name: getattr(self, name) for name in names})

    @linen.nowrap
    def _given(self, collection: str) -> Params | None:
        """What the caller gave in `collection`, if it must be exactly this layer's variables.

        A subclass, or a module that shares this scope, may keep others there.
        """
        assert self.scope is not None
        stored = linen.meta.unbox(self.variables.get(collection, {}))
        is_alone = "_layer" in vars(type(self)) and self.scope.name == self.name
        is_new = self.is_initializing() or (not stored and self.is_mutable_collection(collection))
        return stored if is_alone and not is_new else None


class _Layer(_Declared):
    def setup(self) -> None:
        """Declare the parameters, and check any that were given. Linen calls this itself."""

        def draw(key: jax.Array, spec: ParameterSpec) -> Boxed:
            return boxed_for("linen", spec.draw(key, layer.param_dtype))

        def declare(scope: Scope, name: str, specs: Params) -> Params:
            if isinstance(specs, ParameterSpec):
                return scope.param(name, partial(draw, spec=specs))
            if isinstance(specs, list):
                return [declare(scope, f"{name}_{i}", part) for i, part in enumerate(specs)]
            inner = scope.push(name)
            return {key: declare(inner, key, part) for key, part in specs.items()}

        assert self.scope is not None
        layer, scope = self.pure, self.scope
        if (stored := self._given("params")) is not None:
            # `scope.param` would trace each initialiser, only to check the shapes again.
            self._params = layer.checked(self._pure_tree(stored))
            return
        specs = layer.parameter_specs()
        self._params = {name: declare(scope, name, part) for name, part in specs.items()}

    @linen.nowrap
    def _pure_tree(self, stored: Params) -> Params:
        """The parameters as the pure layer names them."""
        return stored

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Apply the layer to `x` of shape `(..., inputs)`, giving `(..., outputs)`."""
        return self.pure.apply(self._params, x)


class _Network(_Layer):
    def risk(self, x: ArrayLike, y: ArrayLike, **options: Any) -> jax.Array:
        """Compute the mean loss plus the penalty on the path norm, as `gequiv.risk` does.

        Call it as `module.apply(variables, x, y, method="risk")`.

        Args:
            x: The inputs, of shape `(..., rep_in.dim)`.
            y: The targets, of shape `(..., rep_out.dim)`. The axis of a lone output may be left
                out, and classes may be given as integers of shape `(...)`.
            **options: `penalty`, `loss` and `plus_one`, as for `gequiv.risk`, except that the loss
                must be "mse" or "cross_entropy".

        Returns:
            The risk as a scalar array.
        """
        return self.pure.risk(self._params, x, y, **options)

    def path_norm(self, *, plus_one: bool = True) -> jax.Array:
        """Compute the path norm as a scalar array, with `plus_one` as in `gequiv.path_norm`.

        Call it as `module.apply(variables, method="path_norm")`.
        """
        return self.pure.path_norm(self._params, plus_one=plus_one)

    def to_dense(self) -> Dense:
        """Expand the weights into plain matrices, as `gequiv.to_dense` does.

        Call it as `module.apply(variables, method="to_dense")`.

        Returns:
            A list with a pair `(W, b)` for each layer, of shapes `(inputs, outputs)` and
            `(outputs,)`.
        """
        return self.pure.to_dense(self._params)


class GroupAveragedMLP(_Network, layer=pure.GroupAveragedMLP):
    """A two-layer network averaged over the group, as a Linen module.

    Its arguments are those of `gequiv.nn.GroupAveragedMLP`, without `rngs`. Its parameters are `w`
    of shape `(width, rep_in.dim)`, `b` of shape `(width,)` and `a` of shape `(width, rep_out.dim)`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> net = gq.linen.GroupAveragedMLP(gq.groups.plane_rotations(4), 8)
        >>> variables = net.init(jax.random.key(0), jnp.ones((2, 2)))
        >>> jax.tree.map(jnp.shape, variables["params"])
        {'a': (8, 1), 'b': (8,), 'w': (8, 2)}
    """


class LENLinear(_Network, layer=pure.LENLinear):
    """Any equivariant affine map between two representations, as a Linen module.

    Its arguments are those of `gequiv.nn.LENLinear`, without `rngs`. Its parameters `kernel` and
    `bias` are flat vectors of free weights. One that would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> layer = gq.linen.LENLinear(pair, pair)
        >>> variables = layer.init(jax.random.key(0), jnp.ones(2))
        >>> [(W, b)] = layer.apply(variables, method="to_dense")
        >>> bool(W[0, 0] == W[1, 1]), bool(W[0, 1] == W[1, 0])
        (True, True)
    """


class LEN(_Network, layer=pure.LEN):
    """A layer-wise equivariant network of any depth, as a Linen module.

    Its arguments are those of `gequiv.nn.LEN`, without `rngs`. Each layer has the parameters of a
    `LENLinear`, under `layers_0`, `layers_1` and so on.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> net = gq.linen.LEN(pair, [4 * pair], pair, "tanh")
        >>> variables = net.init(jax.random.key(0), jnp.ones((2, 2)))
        >>> jax.tree.map(jnp.shape, variables["params"])
        {'layers_0': {'bias': (4,), 'kernel': (8,)}, 'layers_1': {'bias': (1,), 'kernel': (8,)}}
    """

    @linen.nowrap
    def _pure_tree(self, stored: Params) -> Params:
        others = dict(stored)
        layers = [others.pop(f"layers_{i}", {}) for i in range(len(self.hidden) + 1)]
        return {"layers": layers} | others


class SetLinear(_Layer, layer=pure.SetLinear):
    """An affine map on sets of any size, as a Linen module.

    Its arguments are those of `gequiv.nn.SetLinear`, without `rngs`. Its parameters are `kernel`,
    of shape `(2, features_in, features_out)`, and `bias`, of shape `(features_out,)`, which
    `use_bias=False` leaves out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> layer = gq.linen.SetLinear(3, 8)
        >>> variables = layer.init(jax.random.key(0), jnp.ones((2, 3)))
        >>> layer.apply(variables, jnp.ones((7, 3))).shape  # a set of another size
        (7, 8)
    """

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """Apply the layer to each set in a batch.

        Args:
            x: The sets, of shape `(..., n, features_in)`.
            mask: Booleans of shape `(..., n)`, True at the real elements. The others may hold
                anything, and come out as zeros. By default all are real.

        Returns:
            An array of shape `(..., n, features_out)`.
        """
        return self.pure.apply(self._params, x, mask)


class Conv(_Layer, layer=pure.Conv):
    """An equivariant convolution on a grid, as a Linen module.

    Its arguments are those of `gequiv.nn.Conv`, without `rngs`. A call maps
    `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`. Its parameters `kernel` and
    `bias` are flat vectors of free weights. One that would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> plane = space.group.trivial()
        >>> conv = gq.linen.Conv(space, plane, plane, 3, padding="VALID")
        >>> y, variables = conv.init_with_output(jax.random.key(0), jnp.ones((9, 9, 1)))
        >>> y.shape, variables["params"]["kernel"].shape
        ((7, 7, 1), (3,))
    """

    def to_dense(self) -> Dense:
        """Expand the free weights into the kernel and bias of a plain convolution.

        Call it as `module.apply(variables, method="to_dense")`.

        Returns:
            A list of one pair, the kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)` and
            the bias of shape `(rep_out.dim,)`.
        """
        return self.pure.to_dense(self._params)


class MultiHeadAttention(_Layer, layer=pure.MultiHeadAttention):
    """Attention between tokens whose features the group moves, as a Linen module.

    Its arguments are those of `gequiv.nn.MultiHeadAttention`, without `rngs`. It has the parameters
    of a `LENLinear` under each of `query`, `key`, `value` and `out`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> rep = 4 * gq.groups.symmetric(2).natural()
        >>> layer = gq.linen.MultiHeadAttention(rep, num_heads=2)
        >>> y, variables = layer.init_with_output(jax.random.key(0), jnp.ones((3, 8)))
        >>> y.shape, sorted(variables["params"])
        ((3, 8), ['key', 'out', 'query', 'value'])
    """

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Let each token of `x` attend to the keys, and gather their values.

        Args:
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
        return self.pure.apply(self._params, x, keys, values, mask=mask)


class BatchNorm(_Layer, layer=pure.BatchNorm):
    """Batch normalisation over the rows and their images, as a Linen module.

    Its arguments are those of `gequiv.nn.BatchNorm`, without `rngs`. As for Linen's own,
    `use_running_average` defaults to None, and must be given either here or in the call.

    Its parameters are `scale`, with one entry for each orbit, and `bias`, with one for each
    independent invariant vector. One that is switched off or would have no entries is left out. The
    running `mean` and `variance`, each of shape `(rep.dim,)`, are in the collection "batch_stats",
    which must be mutable in training.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> norm = gq.linen.BatchNorm(pair, momentum=0.5, use_running_average=False)
        >>> x = jnp.array([[1.0, 3.0], [1.0, 3.0]])
        >>> y, updated = norm.apply(norm.init(jax.random.key(0), x), x, mutable="batch_stats")
        >>> y.round(3).tolist(), updated["batch_stats"]["mean"].tolist()
        ([[-1.0, 1.0], [-1.0, 1.0]], [1.0, 1.0])
    """

    use_running_average: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether to use the running statistics, or None if each call says so."""

    def setup(self) -> None:
        """Declare the parameters and the running statistics. Linen calls this itself."""
        super().setup()
        first = self.pure.init_state()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: bool | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Normalise a batch and, in training, update the running statistics.

        Args:
            x: The batch, of shape `(..., rep.dim)`.
            use_running_average: Whether to use the running statistics and leave them as they are.
                Give it only if the module was built without it.
            mask: Booleans of shape `(...)`, False for rows that are padding and do not count
                towards the batch's statistics. By default every row counts.

        Returns:
            An array in the shape of `x`.
        """
        state = {name: stat.value for name, stat in self._stats.items()}
        if linen.merge_param("use_running_average", self.use_running_average, use_running_average):
            return self.pure.apply(self._params, x, state, mask=mask)
        if self.is_initializing():  # outside any mapped axis
            return self.pure.apply(self._params, x, state)
        for name, value in self.pure.update(state, x, mask=mask).items():
            self._stats[name].value = value
        return self.pure.apply(self._params, x, mask=mask)


class RMSNorm(_Layer, layer=pure.RMSNorm):
    """Root-mean-square normalisation with one scale for each orbit, as a Linen module.

    Its arguments are those of `gequiv.nn.RMSNorm`, without `rngs`. Its one parameter is `scale`,
    with an entry for each orbit, which `use_scale=False` leaves out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.RMSNorm(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([1.0, 7.0])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> [round(y, 3) for y in norm.apply(variables, x).tolist()]
        [0.2, 1.4]
    """


class LayerNorm(_Layer, layer=pure.LayerNorm):
    """Layer normalisation that keeps the symmetry, as a Linen module.

    Its arguments are those of `gequiv.nn.LayerNorm`, without `rngs`. Its parameters are `scale`,
    with one entry for each orbit, and `bias`, with one for each independent invariant vector. One
    that is switched off or would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.LayerNorm(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([1.0, 7.0])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> [round(y, 3) for y in norm.apply(variables, x).tolist()]
        [-1.0, 1.0]
    """


class Normalizer(_Declared, layer=pure.Normalizer):
    """Standardisation by the running statistics of rows and their images, as a Linen module.

    Its arguments are those of `gequiv.nn.Normalizer`. It has no parameters. Its state is in the
    collection "batch_stats", as `mean` and `variance` of shape `(rep.dim,)` and the scalar `count`.
    Only the method `update` changes it.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> norm = gq.linen.Normalizer(gq.groups.symmetric(2).natural())
        >>> x = jnp.array([[1.0, 3.0]])
        >>> variables = norm.init(jax.random.key(0), x)
        >>> _, variables = norm.apply(variables, x, method="update", mutable="batch_stats")
        >>> variables["batch_stats"]["mean"].tolist(), norm.apply(variables, x).round(3).tolist()
        ([2.0, 2.0], [[-1.0, 1.0]])
    """

    def setup(self) -> None:
        """Declare the statistics, and check any that were given. Linen calls this itself."""
        if (stored := self._given("batch_stats")) is not None:
            self.pure.checked(stored)
        first = self.pure.init()
        self._stats = {name: self.variable("batch_stats", name, first.get, name) for name in first}

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Return `(x - mean) / sqrt(variance + epsilon)` for `x` of shape `(..., rep.dim)`."""
        return self.pure.apply({name: stat.value for name, stat in self._stats.items()}, x)

    def update(self, x: ArrayLike) -> None:
        """Add the rows `x`, of shape `(..., rep.dim)`, and their images to the statistics.

        Call it as `module.apply(variables, x, method="update", mutable="batch_stats")`. It does
        nothing during `init`.
        """
        state = {name: stat.value for name, stat in self._stats.items()}
        if not self.is_initializing():
            for name, value in self.pure.update(state, x).items():
                self._stats[name].value = value


class Dropout(_Declared, layer=pure.Dropout):
    """Dropout of whole orbits of features, as a Linen module.

    Its arguments are those of `gequiv.nn.Dropout`, without `rngs`. As for Linen's own,
    `deterministic` defaults to None, and must be given either here or in the call. It has no
    parameters, and draws its masks from the "dropout" stream of the `rngs` given to `apply`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> layer = gq.linen.Dropout(8 * gq.groups.symmetric(2).natural(), 0.5, deterministic=False)
        >>> y = layer.apply({}, jnp.ones(16), rngs={"dropout": jax.random.key(0)})
        >>> sorted(set(map(tuple, y.reshape(8, 2).tolist())))  # pairs stay together
        [(0.0, 0.0), (2.0, 2.0)]
    """

    deterministic: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether the layer is switched off, or None if each call says so."""

    def __call__(self, x: ArrayLike, deterministic: bool | None = None) -> jax.Array:
        """Drop random orbits from each row.

        Args:
            x: The rows, of shape `(..., rep.dim)`.
            deterministic: Whether to return `x` as it is. Give it only if the module was built
                without it.

        Returns:
            An array in the shape of `x`.
        """
        if linen.merge_param("deterministic", self.deterministic, deterministic) or not self.rate:
            return features(x, self.rep)
        return self.pure.apply(self.make_rng("dropout"), x)


class InvariantPool(_Declared, layer=pure.InvariantPool):
    """Pooling of each orbit of features to one invariant number, as a Linen module.

    Its arguments are those of `gequiv.nn.InvariantPool`. It has no parameters or state.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pool = gq.linen.InvariantPool(2 * gq.groups.symmetric(3).natural(), "max")
        >>> pool.apply({}, jnp.arange(6.0)).tolist()
        [2.0, 5.0]
    """

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Pool `x` of shape `(..., rep_in.dim)`, giving `(..., orbits)`."""
        return self.pure.apply(x)


class Symmetrize(_Declared, layer=pure.Symmetrize):
    """The group average of any module or function, as a Linen module.

    Its arguments are those of `gequiv.nn.Symmetrize`, except that `module` is a Linen module or a
    function. Its only variables are those of the wrapped module. Around a recurrent cell, it is a
    cell that `linen.RNN` takes.

    `rep_in` must describe every array in a call, with None for one that stays as it is.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import linen
        >>> import gequiv as gq
        >>> net = gq.linen.Symmetrize(linen.Dense(1), gq.groups.symmetric(2).natural())
        >>> x = jnp.array([[1.0, 3.0], [3.0, 1.0]])
        >>> dense = {"kernel": jnp.eye(2, 1), "bias": jnp.zeros(1)}
        >>> y = net.apply({"params": {"module": dense}}, x)
        >>> y.tolist()  # the dense layer alone would give 1 and 3
        [[2.0], [2.0]]
    """

    def __post_init__(self) -> None:
        set_fields(self, rep_in=_frozen(self.rep_in), rep_out=_frozen(self.rep_out))
        super().__post_init__()

    def __call__(self, x: PyTree, *args: Any, **kwargs: Any) -> PyTree:
        """Average the module's outputs over all images of the input.

        Args:
            x: An array of shape `(..., rep_in.dim)`, or a pytree that matches `rep_in`.
            *args: Further arguments for the module. A tuple `rep_in` must describe those that
                hold arrays.
            **kwargs: Keyword arguments for the module. A dict at the end of that tuple must
                describe those that hold arrays.

        Returns:
            The average, with the structure and the shapes of the module's output.
        """
        averaging = self.pure.averaging
        if not isinstance(self.module, linen.Module):
            return averaging.average(self.module, x, args, kwargs)
        inputs, call_once = averaging.bound(x, args, kwargs)
        if self.is_initializing():
            call_once(self.module, inputs)
        module, variables = self.module.unbind()
        rngs = {name: self.make_rng(name) for name in self.scope.rngs}  # type: ignore[union-attr]

        def call(*given: Any, **named: Any) -> PyTree:
            return module.apply(variables, *given, **named, rngs=rngs, mutable=True)[0]

        out = averaging.average(call, x, args, kwargs)
        if not self.is_initializing() and any(map(self.is_mutable_collection, variables)):
            call_once(self.module, inputs)  # under jit, only its changes of state remain
        return out

    @linen.nowrap
    def initialize_carry(self, *args: Any, **kwargs: Any) -> PyTree:
        """Return the initial state of a wrapped recurrent cell, passing all arguments on to it.

        That state must be invariant, as Flax's default of zeros is.
        """
        return self.module.initialize_carry(*args, **kwargs)

    @property
    def num_feature_axes(self) -> int:
        """The number of feature axes in the input of a wrapped recurrent cell."""
        return self.module.num_feature_axes


def _frozen(reps: Reps) -> Reps:
    """The same tree, in containers that can be hashed."""
    if isinstance(reps, Mapping):
        return FrozenDict({key: _frozen(part) for key, part in reps.items()})
    return tuple(map(_frozen, reps)) if type(reps) in (list, tuple) else reps
