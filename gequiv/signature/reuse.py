"""Compile each program once in a process. The latest are kept until `jax.clear_caches()`."""

import hashlib
import re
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

MAX_PROGRAMS = 128
MAX_CONSTANT = 2**18
"""A user's function that closes over an array of more entries takes its program with it."""

_jax_settings = itemgetter(*jax.config.values)


class ReusedJit:
    """`repeatable_jit` of `function(*settings, *arrays)`, whose programs serve later ones too.

    If the function and its settings are fixed, equal ones share a program, and only the first is
    traced. Any other is traced, and shares one only if it lowers to the same text, constants
    included. No object of a user's is ever compared or kept.
    """

    def __init__(self, function: Callable, *settings: object, **options: Any) -> None:
        # With no argument dropped, the text shows which one goes where.
        self.jitted = repeatable_jit(partial(function, *settings), keep_unused=True, **options)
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
                lowered = self.jitted.lower(*arrays)
                identity = None if self._identity else _identity_of(lowered)
                shared = _slot(identity, case) if identity else []
                slot[:] = shared[:] = shared or [build(lowered)]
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


def _identity_of(lowered: Lowered) -> Hashable:
    """A hash of its text, or None if that does not tell all.

    The text names no Python function that the program calls back. Nor does it hold the references
    and constants that JAX passes as arguments of its own.
    """
    module: Any = lowered.compiler_ir()
    text = module.operation.get_asm(large_elements_limit=MAX_CONSTANT)
    if any(word in text for word in ("__elided__", "callback", "host_transfer")):
        return None
    main = re.search(r"@main\(.*", text)
    if main is None or main[0].count("%arg") != len(jax.tree.leaves(lowered.args_info)):
        return None
    return hashlib.sha256(text.encode()).digest(), lowered.out_tree
