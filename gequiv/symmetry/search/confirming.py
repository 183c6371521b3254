"""Put a search's group, and its near misses, to the rows that it never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from gequiv.datasets.splitting.orbits import row_orbits
from gequiv.groups import Group
from gequiv.groups.generators import Generators
from gequiv.symmetry.search.chain import Search
from gequiv.symmetry.search.elements import Element, images_under, order, sides
from gequiv.symmetry.search.generating import few_generators
from gequiv.symmetry.search.standing import Standing, standing
from gequiv.symmetry.trial import MIN_ROWS, SIGNIFICANT, Trial

RISK = 0.01
"""That any of the candidates has a gap above the bound that is stated for it."""
MAX_JUDGED = 8

Standings = dict[Element, Standing]


def confirm(whole: Trial, search: Search, names: Sequence[str]) -> tuple[Standings, Standings]:
    """The generators that are exact, and a few other maps. `whole` has the search's rows too."""
    caution = max(SIGNIFICANT, -scipy.special.ndtri(RISK / max(1, len(search.tried))))
    trial = replace(whole, search=search.trial, caution=caution)
    proposed = few_generators(search.group.generators, search.base)
    judged = {g: standing(images_under(trial, g), names) for g in proposed}
    exact: list[Element] = []
    for g in sorted(proposed, key=lambda g: -trial.effect(images_under(trial, g).moved).value):
        if judged[g].kind == "exact" and not _has_counterexample(trial, exact, g):
            exact.append(g)
    others: Standings = {}
    shed = search.group.rough
    for g in [*proposed, *sorted(shed, key=shed.__getitem__), *search.near]:
        known = [*exact, *(h for h in others if others[h].kind != "wrong")]
        if len(others) < MAX_JUDGED and order([*known, g]) > order(known):
            others[g] = judged.get(g) or standing(images_under(trial, g), names, shed.get(g, 0.0))
    return {g: judged[g] for g in proposed if g in exact}, others


def _has_counterexample(trial: Trial, known: Sequence[Element], new: Element) -> bool:
    """Whether `new` relates two rows whose targets differ, where no noise could explain that.

    There is no noise if the `known` generators relate many rows, all with the expected targets.
    """

    def related(elements: Sequence[Element]) -> list[int]:
        """How many rows are images of an earlier one: by their inputs, and with their targets."""
        both = Generators.joined(elements or [Generators.identity(1, new.dim)])
        tables = trial.x, np.hstack([trial.x, trial.y])
        actions = sides(both, trial.x.shape[1])[0], both
        return [
            len(rows) - 1 - int(row_orbits(rows, Group(action).natural(), exact=True).max())
            for rows, action in zip(tables, actions, strict=True)
        ]

    inputs, whole = related(known)
    if inputs != whole or inputs < MIN_ROWS:
        return False
    inputs, whole = related([*known, new])
    return inputs > whole
