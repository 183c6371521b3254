"""Compile each program once in a process. The latest are kept until `jax.clear_caches()`."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import jax
from jax.extend.backend import register_backend_cache
from jax.stages import Compiled, Lowered

from gequiv.device.compiling import repeatable_jit
from gequiv.device.profile import profile
from gequiv.jax_tools.types import PyTree
from gequiv.signature.fixed import is_fixed
from gequiv.signature.identities import identity_of

MAX_PROGRAMS = 128

_jax_settings = itemgetter(*jax.config.values)


class ReusedJit:
    """`repeatable_jit` of `function(*settings, *arrays)`, whose programs serve later ones too.

    If the function and its settings are fixed, equal ones share a program, and only the first is
    traced. Any other is traced, and shares one only if it traces to the same steps, constants
    included. No object of a user's is ever compared or kept.
    """

    def __init__(self, function: Callable, *settings: object, **options: Any) -> None:
        self.jitted = repeatable_jit(partial(function, *settings), **options)
        self._identity = (function, *settings) if is_fixed((function, *settings)) else None
        self._options = options
        self._own_slots: dict[Hashable, list[Compiled]] = defaultdict(list)
        self._lock = threading.Lock()

    def __call__(self, *arrays: PyTree) -> PyTree:
        return self.compiled(*arrays)(*arrays)

    def compiled(
        self, *arrays: PyTree, build: Callable[[Lowered], Compiled] = Lowered.compile
    ) -> Compiled:
        """The program for such arrays. Threads that ask together `build` it once."""
        case = self._case(arrays)
        with self._lock:
            slot = _slot(self._identity, case) if self._identity else self._own_slots[case]
            if not slot:
                traced = self.jitted.trace(*arrays)
                identity = None if self._identity else identity_of(traced)
                shared = _slot(identity, case) if identity else []
                slot[:] = shared[:] = shared or [build(traced.lower())]
            return slot[0]

    def _case(self, arrays: PyTree) -> Hashable:
        """All that a program depends on, apart from its function."""
        leaves, tree = jax.tree.flatten(arrays)
        options, option_tree = jax.tree.flatten(self._options)
        facts = "shape", "dtype", "weak_type", "sharding", "committed"
        types = tuple(getattr(leaf, fact, None) for leaf in leaves for fact in facts)
        meshes = jax.sharding.get_mesh(), jax.sharding.get_abstract_mesh()
        context = profile(), meshes, _jax_settings(jax.config.values)
        return tree, types, option_tree, tuple(options), context


@lru_cache(maxsize=MAX_PROGRAMS)
def _slot(identity: Hashable, case: Hashable) -> list[Compiled]:
    """Empty until the program is compiled."""
    return []


register_backend_cache(_slot, "gequiv's programs")


def forget_programs() -> None:
    """For code that changes gequiv's own tables or constants, which no identity reflects."""
    _slot.cache_clear()
