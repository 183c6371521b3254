"""What a search found, and the `[symmetry]` table that declares it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gequiv.datasets.columns.coding import Column
from gequiv.datasets.columns.schema import Schema
from gequiv.groups import Rep
from gequiv.store.files import Json
from gequiv.symmetry.check import Verdict
from gequiv.symmetry.search.elements import Element


@dataclass(frozen=True)
class NearSymmetry:
    """A map that `find_symmetry` left out of the group, since it is rough or is not confirmed.

    Attributes:
        rep_in: Its action on the inputs, as the one generator of a group.
        rep_out: Its action on the targets.
        declaration: The same by column name, as in a config's `[[symmetry.generators]]`.
        strength: The estimated root mean square of `y(g.x) - g.y(x)`, in standard deviations of
            the targets, as in a `Verdict`.
        text: What the data say about it.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(600, 2))
        >>> near = gq.data.find_symmetry(x, np.exp(x / 2) @ [1, 1.1]).rough[0]
        >>> near.declaration, round(near.strength, 1)
        ({'cycles': [['x[0]', 'x[1]']]}, 0.1)
    """

    rep_in: Rep
    rep_out: Rep
    declaration: Json
    strength: float
    text: str


@dataclass(frozen=True)
class FoundSymmetry:
    """The group that `find_symmetry` found in a table, with the evidence.

    Attributes:
        rep_in: The action on the `features`. The group is trivial if none was found.
        rep_out: The action of the same group on the `outputs`.
        verdicts: A `Verdict` on each generator, from rows that the search never saw.
        rough: A `NearSymmetry` for each of up to three maps that hold only roughly.
        hints: The same for maps that the data neither confirm nor refute, as when their images lie
            outside the data, the rows are too few, or the fit could be a coincidence.
        untested: The columns that hardly affect the targets. No generator moves only these, and
            they stay in place unless they are correlated with columns that move.
        symmetry: The `[symmetry]` table of a config, by column name, as a dict.
        features: The name of each input. A categorical column has one for each category, such as
            "suit=3", and is one-hot.
        outputs: The name of each target, or of each class.
        notes: What limited the search.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(600, 3))
        >>> found = gq.data.find_symmetry(x, np.exp(x[:, :2] / 2).sum(axis=1))
        >>> found.rep_in.group.order, found.untested
        (2, ['x[2]'])
    """

    rep_in: Rep
    rep_out: Rep
    verdicts: list[Verdict]
    rough: list[NearSymmetry]
    hints: list[NearSymmetry]
    untested: list[str]
    symmetry: Json
    features: list[str]
    outputs: list[str]
    notes: list[str] = field(default_factory=list)


def declaration(element: Element, schema: Schema) -> Json:
    """As a table of `[[symmetry.generators]]`."""
    columns = [*schema.input_columns, *schema.target_columns]
    starts = np.cumsum([0, *(len(column.features) for column in columns)])
    places = np.argsort(element.perms[0])
    homes = np.searchsorted(starts, places[starts[:-1]], side="right") - 1
    renamed: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    classes = []
    for source, home in sorted(enumerate(homes), key=lambda pair: pair[1]):
        column: Column = columns[home]
        offsets = places[starts[source] : starts[source + 1]] - starts[home]
        if not (cycles := tuple(_cycles(offsets, column.categories or [""]))):
            continue
        if home < len(schema.input_columns):
            renamed.setdefault(cycles, []).append(column.name)
        else:
            classes = list(map(list, cycles))
    names = [column.name for column in columns]
    table = {
        "cycles": list(map(list, _cycles(homes, names))),
        "negate": [names[at] for at in np.flatnonzero(element.flips[0, starts[:-1]])],
        "values": [{"columns": of, "cycles": list(map(list, by))} for by, of in renamed.items()],
        "classes": classes,
    }
    return {key: value for key, value in table.items() if value}


def _cycles(places: np.ndarray, names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for first in range(len(places)):
        cycle = [first]
        while places[cycle[-1]] > first:
            cycle.append(int(places[cycle[-1]]))
        if len(cycle) > 1 and places[cycle[-1]] == first:
            yield tuple(names[at] for at in cycle)
