"""Match the columns of data frames by name, before they become arrays."""

from collections import Counter
from collections.abc import Hashable

import jax

from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree
from gequiv.train.sources.columns import is_numbers


def by_name(given: PyTree, like: PyTree, name: str, *, may_differ: bool = False) -> PyTree:
    """`given`, each of whose frames has the columns of the frame in the same place of `like`.

    With `may_differ`, a frame that has other names is left as it is.
    """
    leaves = jax.tree.leaves_with_path(like, is_leaf=is_numbers)
    known = {path: names for path, leaf in leaves if (names := _column_names(leaf))}

    def matched(path: tuple, frame: PyTree) -> PyTree:
        wanted, names = known.get(path), _column_names(frame)
        if not wanted or not names or names == wanted:
            return frame
        counts = Counter(names)
        if may_differ and counts != Counter(wanted):
            return frame
        label = name + jax.tree_util.keystr(path)
        if missing := [column for column in wanted if column not in counts]:
            raise InputError(
                f"{label} has no column {missing[0]!r}, which the training rows have. Give its "
                "columns the same names, or pass an array to match them by position."
            )
        if repeated := [
            column for column, n in Counter(wanted).items() if max(n, counts[column]) > 1
        ]:
            raise InputError(
                f"The columns of {label} cannot be matched by name, since several are called "
                f"{repeated[0]!r}. Give each a name of its own."
            )
        positions = {column: position for position, column in enumerate(names)}
        cells = frame.iloc if hasattr(frame, "iloc") else frame
        return cells[:, [positions[column] for column in wanted]]

    return jax.tree.map_with_path(matched, given, is_leaf=is_numbers) if known else given


def _column_names(leaf: PyTree) -> list[Hashable]:
    return list(leaf.columns) if hasattr(leaf, "columns") and hasattr(leaf, "dtypes") else []
