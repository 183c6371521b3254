"""The groups of a sweep, as subgroups of the one symmetry of its data."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.declaration import representations
from gequiv.datasets.columns.moves import declared_moves
from gequiv.datasets.columns.schema import Schema
from gequiv.errors import InputError
from gequiv.groups import Group, Rep, named
from gequiv.groups.enumerating.subgroups import MAX_SEARCH_ORDER, words_for
from gequiv.groups.generators import Generators

Action = tuple[Rep, Rep]
"""On the inputs, and on the outputs."""


def largest(declared: SymmetryConfig, swept: Collection[SymmetryConfig]) -> SymmetryConfig:
    """The symmetry of the data. A bare name gives way to a larger group, as a swept key does."""
    if declared.is_declared and not declared.is_name:
        return declared
    if not declared.is_declared and any(g.is_declared and not g.known_order for g in swept):
        raise InputError(
            "The swept groups share the split and the scaling of the largest, and one that is "
            "given by generators has no known order. Declare the largest under [symmetry]."
        )
    return max([declared, *swept], key=lambda group: group.known_order or 0)


def subgroup_action(label: str, group: SymmetryConfig, whole: Action, schema: Schema) -> Action:
    """It follows from the group and the whole, whatever else is swept."""
    if group.is_name:
        if subgroup := _named_subgroup(named(label), whole[0].group):
            return whole[0].restrict(subgroup), whole[1].restrict(subgroup)
    else:
        try:
            moves = declared_moves(group, schema.inputs, schema.targets, bool(schema.classes))
            action = representations(group, moves, schema)
        except InputError as error:
            raise type(error)(f"sweep.group, {label}: {error}") from None
        if _contains(whole, action):
            return action
    fault = "names no single subgroup" if group.is_name else "is no subgroup"
    name = whole[0].group.name or "as it is declared"
    raise InputError(
        f"sweep.group: {label} {fault} of the data's symmetry, {name}. Declare a group that "
        "contains them all under [symmetry], or give this one by its generators, as in "
        '{ name = "mirror", generators = [{ negate = ["x[0]"] }] }.'
    )


def _named_subgroup(wanted: Group, whole: Group) -> Group | None:
    """On the whole's first points; or else the only one of its kind, or the only normal one."""
    if wanted == whole:
        return whole
    if (spare := whole.generators.dim - wanted.generators.dim) >= 0 and whole.is_listable:
        rest = [Generators.identity(wanted.num_generators, spare)] if spare else []
        first = Generators.direct_sum([wanted.generators, *rest])
        if words := words_for(first, whole.generators, whole.listing):
            return whole.subgroup(words)
    if not whole.has_at_most(MAX_SEARCH_ORDER) or whole.order % wanted.order:
        return None
    sized = (subgroup for subgroup in whole.subgroups() if subgroup.order == wanted.order)
    alike = [subgroup for subgroup in sized if _structure(subgroup) == _structure(wanted)]
    if len(alike) > 1:  # a normal one fixes each of its cosets
        alike = [sub for sub in alike if whole.cosets(sub).restrict(sub).is_trivial]
    return alike[0] if len(alike) == 1 else None


def _structure(group: Group) -> Counter[tuple[int, int]]:
    """How many elements have each order, and commute with so many. Isomorphic groups agree."""
    table = group.multiplication_table()
    elements = np.arange(len(table))
    orders, power = np.ones(len(table), int), elements
    while power.any():  # the identity is element 0
        orders += power > 0
        power = np.where(power > 0, table[power, elements], 0)
    return Counter(zip(orders.tolist(), (table == table.T).sum(axis=1).tolist(), strict=True))


def _contains(whole: Action, part: Action) -> bool:
    """Whether the part's generators add no element."""
    own, more = (Generators.direct_sum([rep.generators for rep in pair]) for pair in (whole, part))
    order, joint = Group(own).order, Group(Generators.joined([own, more]))
    if own.is_signed_permutation:
        return more.is_signed_permutation and joint.order == order
    return joint.has_at_most(order)
