"""The groups of a sweep, as subgroups of the one symmetry of its data."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.declaration import representations
from gequiv.datasets.columns.moves import declared_moves
from gequiv.datasets.columns.schema import Schema
from gequiv.errors import InputError
from gequiv.groups import Group, Rep, named
from gequiv.groups.enumerating.subgroups import MAX_SEARCH_ORDER
from gequiv.groups.generators import Generators

Action = tuple[Rep, Rep]
"""On the inputs, and on the outputs."""


def largest(declared: SymmetryConfig, swept: Iterable[SymmetryConfig]) -> SymmetryConfig:
    """The symmetry of the data. A bare name gives way to a larger group, as a swept key does."""
    if declared.is_declared and not declared.is_name:
        return declared
    unknown = 0 if declared.is_declared else np.inf
    candidates = [*swept, *([declared] if declared.is_declared else [])]
    return max(reversed(candidates), key=lambda group: group.known_order or unknown)


def subgroup_actions(
    groups: Mapping[str, SymmetryConfig], whole: Action, schema: Schema
) -> dict[str, Action]:
    """By their labels. A name is sought in the smallest larger group that has such a subgroup."""
    found = {
        label: _declared(label, group, whole, schema)
        for label, group in groups.items()
        if not group.is_name
    }
    for label in sorted(groups.keys() - found, key=lambda name: (-named(name).order, name)):
        larger = [*sorted(found.values(), key=lambda action: action[0].group.order), whole]
        action = _only_subgroup(named(label), larger)
        found[label] = action or _declared(label, groups[label], whole, schema)
    return found


def _only_subgroup(wanted: Group, larger: Iterable[Action]) -> Action | None:
    """None if there is none of this kind, or there are several that are not conjugate."""
    for rep_in, rep_out in larger:
        group = rep_in.group
        if group == wanted:
            return rep_in, rep_out
        if group.has_at_most(MAX_SEARCH_ORDER) and group.order % wanted.order == 0:
            sized = (sub for sub in group.subgroups() if sub.order == wanted.order)
            if alike := [sub for sub in sized if _structure(sub) == _structure(wanted)]:
                first, *others = alike
                return None if others else (rep_in.restrict(first), rep_out.restrict(first))
    return None


def _structure(group: Group) -> Counter[tuple[int, int]]:
    """How many elements have each order, and commute with so many. Isomorphic groups agree."""
    table = group.multiplication_table()
    elements = np.arange(len(table))
    orders, power = np.ones(len(table), int), elements
    while power.any():  # the identity is element 0
        orders += power > 0
        power = np.where(power > 0, table[power, elements], 0)
    return Counter(zip(orders.tolist(), (table == table.T).sum(axis=1).tolist(), strict=True))


def _declared(label: str, group: SymmetryConfig, whole: Action, schema: Schema) -> Action:
    """The action that this would be under `[symmetry]`."""
    try:
        moves = declared_moves(group, schema.inputs, schema.targets, bool(schema.classes))
        action = representations(group, moves, schema)
    except InputError as error:
        if not group.is_name:
            raise type(error)(f"sweep.group, {label}: {error}") from None
    else:
        if _contains(whole, action):
            return action
    fault = "names no single subgroup" if group.is_name else "is no subgroup"
    name = whole[0].group.name or "as it is declared"
    raise InputError(
        f"sweep.group: {label} {fault} of the data's symmetry, {name}. Declare a group that "
        "contains them all under [symmetry], or give this one by its "
        'generators, as in { name = "mirror", generators = [{ negate = ["x[0]"] }] }.'
    )


def _contains(whole: Action, part: Action) -> bool:
    """Whether the part's generators add no element."""
    own, more = (Generators.direct_sum([rep.generators for rep in pair]) for pair in (whole, part))
    order, joint = Group(own).order, Group(Generators.joined([own, more]))
    if own.is_signed_permutation:
        return more.is_signed_permutation and joint.order == order
    return joint.has_at_most(order)
