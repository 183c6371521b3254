"""A fitted model is in `eval()` mode, and its layers remember the modes that they trained in."""

from typing import TypeVar

from flax import nnx

from gequiv.signature.modules import set_eval

Module = TypeVar("Module", bound=nnx.Module)

_SWITCHED = "_switched_by_fit"
"""A layer's attribute: (name, in training, in evaluation) for each setting that `eval()` changed.

It is on the layer, so it goes along into a copy or a larger model.
"""


def switch_to_eval(model: nnx.Module) -> None:
    before = [(layer, _settings(layer)) for _, layer in nnx.iter_modules(model)]
    set_eval(model)
    for layer, then in before:
        now = then | _settings(layer)
        switched = tuple(
            (name, old, now[name]) for name, old in then.items() if now[name] is not old
        )
        if switched:
            setattr(layer, _SWITCHED, switched)


def is_switched(model: nnx.Module) -> bool:
    """Whether it has modes, and all are as `switch_to_eval` left them."""
    kept = [
        getattr(layer, name) == evaluation
        for _, layer in nnx.iter_modules(model)
        for name, _, evaluation in getattr(layer, _SWITCHED, ())
    ]
    return bool(kept) and all(kept)


def as_trained(model: Module) -> Module:
    """With `switch_to_eval` undone. `train()` would also thaw the layers that the user froze."""
    if not any(hasattr(layer, _SWITCHED) for _, layer in nnx.iter_modules(model)):
        return model
    model = nnx.clone(model)
    for _, layer in list(nnx.iter_modules(model)):
        for name, training, evaluation in vars(layer).pop(_SWITCHED, ()):
            if getattr(layer, name) == evaluation:
                setattr(layer, name, training)
    return model


def _settings(layer: nnx.Module) -> dict[str, object]:
    """All plain ones, since a module may have an `eval()` of its own."""
    return {
        name: value
        for name, value in vars(layer).items()
        if isinstance(value, int | float | str | None)
    }
