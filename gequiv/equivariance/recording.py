"""What the submodules of an NNX model take and return, in the order of their calls."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from flax import nnx

from gequiv.equivariance.copies import Method, without_dropout
from gequiv.jax_tools.rep_trees import Reps, called
from gequiv.jax_tools.trees import is_traced
from gequiv.jax_tools.types import PyTree


class LayerCall(NamedTuple):
    path: str
    """Empty for the model itself."""
    module: nnx.Module
    x: PyTree
    """The first argument. This and `y` are kept only for the layers that declare how they move."""
    y: PyTree


@dataclass
class _Recording:
    paths: dict[int, str]
    """Those of the watched modules, by their ids."""
    calls: list[LayerCall] = field(default_factory=list)
    is_paused: bool = False


_RECORDING: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def declared(module: nnx.Module) -> tuple[Reps, Reps] | None:
    """The actions on the input and the output of one of gequiv's layers."""
    if not any(kind.__module__.startswith("gequiv.") for kind in type(module).__mro__):
        return None
    if hasattr(module, "rep_in"):
        return module.rep_in, getattr(module, "rep_out", None)
    return (module.rep, module.rep) if hasattr(module, "rep") else None


def recorded_calls(model: nnx.Module, x: PyTree) -> list[LayerCall]:
    """The calls of gequiv's layers, and of the other modules inside which no call is seen.

    None is seen inside one of gequiv's layers, or under a transformation such as `jit`.
    """
    model = without_dropout(model)
    root: Any = model.owner if isinstance(model, Method) else model
    modules = [(path, module) for path, module in nnx.iter_modules(root) if callable(module)]
    recording = _Recording({id(module): ".".join(map(str, path)) for path, module in modules})
    for _, module in modules:
        object.__setattr__(module, "__class__", _watched(type(module)))
    token = _RECORDING.set(recording)
    try:
        called(model, x)  # type: ignore[arg-type]
    finally:
        _RECORDING.reset(token)
    return recording.calls


@cache
def _watched(kind: Any) -> type:
    """A subclass that reports its calls. Python looks for `__call__` on the class alone."""

    def call(self: nnx.Module, *args: Any, **kwargs: Any) -> PyTree:
        recording = _RECORDING.get()
        if recording is None or recording.is_paused or id(self) not in recording.paths:
            return kind.__call__(self, *args, **kwargs)
        before, is_layer = len(recording.calls), declared(self) is not None
        recording.is_paused = is_layer
        try:
            y = kind.__call__(self, *args, **kwargs)
        finally:
            recording.is_paused = False
        x = next(iter((*args, *kwargs.values())), None)
        if len(recording.calls) == before and not is_traced((x, y)):
            values = (x, y) if is_layer else (None, None)
            recording.calls.append(LayerCall(recording.paths[id(self)], self, *values))
        return y

    members = {"__call__": call, "__module__": kind.__module__}
    return type(kind)(
        kind.__name__, (kind,), members, pytree=getattr(kind, "_pytree__is_pytree", True)
    )
