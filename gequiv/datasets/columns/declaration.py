"""From a config's generators to representations on the coded features."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.coding import Column
from gequiv.datasets.columns.moves import Move, declared_moves
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.io.table import element_names
from gequiv.errors import InputError
from gequiv.groups import Group, Rep, cyclic
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels
from gequiv.groups.rebuilding import refuse_new

RANDOM_WORDS = 200


def representations(
    symmetry: SymmetryConfig, moves: Sequence[Move], schema: Schema
) -> tuple[Rep, Rep]:
    """The actions on the coded inputs and outputs."""
    columns = [*schema.input_columns, *schema.target_columns]
    coded = Generators(_coded(move, columns, number) for number, move in enumerate(moves))
    dim = len(schema.features)
    inputs, outputs = coded.on(np.arange(dim)), coded.on(np.arange(dim, coded.dim))
    if symmetry.generators:
        if symmetry.order is None and coded.are_identities().all():
            refuse_new(
                "Every generator in [symmetry] is the identity, so the group is trivial. perm "
                'lists where each input comes from; for a cycle, use cycles = [["a", "b", "c"]]. '
                "If you mean the trivial group, set order = 1."
            )
        rep_in = _rep(inputs, order=symmetry.order)
        return rep_in, _output_rep(outputs, rep_in)
    group = symmetry.known_group or cyclic(1)
    if symmetry.order is not None and symmetry.order != group.order:
        raise InputError(f"{symmetry.label} does not have order {symmetry.order}. Correct order.")
    actions = zip((move.factor for move in moves), coded.matrices, strict=True)
    for (first, a), (second, b) in itertools.combinations(actions, 2):
        if first != second and abs(a @ b - b @ a).max() > 1e-9:
            raise InputError(
                f"The actions of factors {first} and {second} of {symmetry.group} do "
                "not commute, so they are not a direct product. Let each act alike on all the "
                "columns that the other exchanges, or declare generators."
            )
    return Rep(group, inputs), Rep(group, outputs)


def array_schema(inputs: int, outputs: int) -> Schema:
    """Numeric columns named as those of arrays `x` and `y` are."""
    x, y = element_names("x", inputs), element_names("y", outputs)
    return Schema(tuple(map(Column, x)), tuple(map(Column, y)))


def synthetic_action(symmetry: SymmetryConfig, dim: int) -> Rep:
    """The declared action on the inputs of a synthetic source, `x[0]` to `x[dim - 1]`."""
    schema = array_schema(dim, 1)
    moves = declared_moves(symmetry, schema.inputs, schema.targets, classify=False)
    rep_in, rep_out = representations(symmetry, moves, schema)
    if not rep_out.is_trivial or any(move.relabel for move in moves):
        raise InputError("A symmetry for a synthetic source moves only its inputs, x[0], x[1], ...")
    return rep_in


def _coded(move: Move, columns: Sequence[Column], number: int) -> sparse.csr_array:
    starts = np.cumsum([0] + [len(column.features) for column in columns]).tolist()
    entries = sparse.coo_array(move.matrix)
    entries.eliminate_zeros()
    counts = np.bincount(entries.row, minlength=len(columns))
    if not counts.all():
        raise InputError(f"Generator {number} is singular. A symmetry must be invertible.")
    rows: list[int] = []
    sources: list[int] = []
    values: list[float] = []
    for row, source, value in zip(entries.row, entries.col, entries.data, strict=True):
        categories = columns[row].categories
        offsets = [0]
        if categories is not None:
            if value != 1 or counts[row] > 1:
                raise InputError(
                    f"Generator {number} negates or mixes {columns[row].name!r}, which holds "
                    "categories. Such a column can only be exchanged with others, or have its "
                    "categories moved by values or classes."
                )
            change = move.relabel.get(columns[row].name, {})
            index = {category: offset for offset, category in enumerate(categories)}
            offsets = [index[change.get(category, category)] for category in categories]
        rows += [starts[row] + offset for offset in offsets]
        sources += range(starts[source], starts[source] + len(offsets))
        values += [value] * len(offsets)
    return sparse.csr_array((values, (rows, sources)), shape=(starts[-1], starts[-1]))


def _rep(images: Generators, group: Group | None = None, order: int | None = None) -> Rep:
    if images.is_signed_permutation and (np.diff(np.sort(images.perms)) == 1).all():
        if group is None and order is None:
            return Group(images).natural()
        return Rep.from_permutations(images.perms, images.signs, group=group, order=order)
    return Rep.from_matrices(images.dense(), group=group, order=order)


def _output_rep(outputs: Generators, rep_in: Rep) -> Rep:
    group = rep_in.group
    rep_out = Rep(group, outputs)
    if rep_out.is_trivial:
        return rep_out
    if (lone := rep_in.generators.are_identities() & ~outputs.are_identities()).any():
        raise InputError(
            f"Generator {lone.argmax()} changes the targets but no input, so one row would have "
            "two answers. Add what it does to the inputs, or remove it."
        )
    if outputs.is_signed_permutation and not group.is_listable:
        _check_random_words(rep_in.generators, outputs)
        return rep_out
    try:
        return _rep(outputs, group)
    except InputError as error:
        raise type(error)(f"The action on the targets does not fit the inputs'. {error}") from None


def _check_random_words(inputs: Generators, outputs: Generators) -> None:
    """A product that is the identity on the inputs must be so on the outputs: try some powers."""
    random = np.random.RandomState(0)
    sides = [inputs.signed_points(), outputs.signed_points()]
    products = [np.arange(side.shape[1]) for side in sides]
    for letter in random.randint(len(inputs), size=RANDOM_WORDS):
        products = [product[side[letter]] for product, side in zip(products, sides, strict=True)]
        period, needed = (math.lcm(*np.bincount(orbit_labels(p[None])).tolist()) for p in products)
        if period % needed:
            raise InputError(
                "The action on the targets does not fit the inputs': some product of the "
                "generators changes the targets and no input. Check each generator's targets."
            )
