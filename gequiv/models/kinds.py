"""The table of model kinds: what `kind` means in a config."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from gequiv.errors import InputError, suggest
from gequiv.models.architectures.base import Architecture, DataSymmetry, Factory
from gequiv.models.architectures.built_in import averaged_net, len_net, network, plain_net
from gequiv.models.architectures.residual import DEFAULT_PENALTY, ResidualArchitecture, residual_net
from gequiv.store.run_directory.runs import Run

Models = Mapping[str, Factory]


@dataclass(frozen=True)
class Kind:
    build: Callable[[Run, DataSymmetry], Architecture]
    """Kinds with the same one can start from each other's weights."""
    pads: bool = True
    """Whether a run can be padded, with silent neurons and unused rows, to share a program."""
    mean_field: bool = False
    """Whether it divides by its width at depth 1, which sets the default learning rate."""
    augments: bool = False
    """Whether it is trained on rows that the group has moved."""
    ignores_group: bool = False
    takes_orbits: bool = False
    is_users: bool = False
    """Whether it is a user's own. It then gets `options`, and rows that are scaled by channel."""
    lists_group: bool = True
    """Whether it needs the group's elements, unless it is given `orbits`."""
    residual_penalty: float | None = None
    """The default of that setting, if it has a plain part beside an equivariant one."""


def _undecided(run: Run, symmetry: DataSymmetry) -> Architecture:
    raise NotImplementedError('A run of the kind "auto" is built from the members that it chose.')


_plain = network(plain_net)
_residual = network(residual_net, ResidualArchitecture)

KINDS: dict[str, Kind] = {
    "plain": Kind(_plain, mean_field=True, ignores_group=True, lists_group=False),
    "augmented": Kind(_plain, mean_field=True, augments=True),
    "averaged": Kind(network(averaged_net), mean_field=True),
    "len": Kind(network(len_net), takes_orbits=True),
    "residual": Kind(_residual, takes_orbits=True, residual_penalty=DEFAULT_PENALTY),
    "auto": Kind(_undecided, takes_orbits=True),
}


class KindTable:
    """The table, with a user's own models as further entries."""

    def __init__(self, models: Models | None = None) -> None:
        if not isinstance(models, Mapping | None):
            raise InputError('models takes a dict of functions by name, as in {"mine": mine}.')
        self._table = dict(KINDS)
        for name, factory in (models or {}).items():
            if name in KINDS:
                raise InputError(f"{name!r} is a built-in kind. Give your model another name.")
            if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.+ -]*", name):
                raise InputError(f"{name!r} cannot name a model. Use a word, such as 'mine'.")
            self._table[name] = _user_kind(_builder(name, factory))

    def __getitem__(self, name: str) -> Kind:
        """An unknown name is refused only when it is built, so a sweep's other runs still load."""
        return self._table.get(name) or _user_kind(self._refuse)

    def _refuse(self, run: Run, symmetry: DataSymmetry) -> Architecture:
        raise InputError(
            f"There is no model of kind {run.kind!r}. {suggest(run.kind, self._table)} For one of "
            f"your own, pass models={{{run.kind!r}: ...}}, or --models package.module:NAME."
        )


def _user_kind(build: Callable[[Run, DataSymmetry], Architecture]) -> Kind:
    return Kind(build, pads=False, is_users=True, lists_group=False)


def _builder(name: str, factory: Factory) -> Callable[[Run, DataSymmetry], Architecture]:
    from flax import nnx  # which only a user's own model needs

    from gequiv.models.architectures.user_module import ModuleArchitecture

    with suppress(TypeError):
        inspect.signature(factory).bind("rep_in", "rep_out", "run", "rngs")
        if not isinstance(factory, nnx.Module):  # whose call may take any arguments
            return partial(ModuleArchitecture, factory)
    raise InputError(
        f"The model {name!r} must be a function (rep_in, rep_out, run, rngs) that returns an NNX "
        "module."
    )
