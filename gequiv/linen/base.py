"""What makes a layer of `gequiv.pure` into a Linen module."""

import dataclasses
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import jax
from flax import linen
from flax.core import Scope
from jax.typing import ArrayLike

from gequiv.jax_tools.types import Params
from gequiv.pure.base import set_fields
from gequiv.pure.initializers import Boxed, boxed_for
from gequiv.pure.parameters import ParameterSpec

_PER_AXIS = ("kernel_size", "kernel_dilation", "strides", "padding", "window", "factor", "shape")
_HASHABLE = ("mask", "hidden", "kernel_init", "bias_init", *_PER_AXIS)
"""Arguments that may come as arrays or lists, and that the pure layer holds in a hashable form."""


class DeclaredModule(linen.Module):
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


class LayerModule(DeclaredModule):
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
