"""Put a search's group, and its near misses, to the rows that it never saw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from gequiv.datasets.splitting.orbits import row_orbits
from gequiv.groups import Group
from gequiv.groups.generators import Generators
from gequiv.symmetry.search.chain import ChainSearch
from gequiv.symmetry.search.elements import Element, images_under, order, random_products, sides
from gequiv.symmetry.search.generating import few_generators
from gequiv.symmetry.search.standing import Standing, standing
from gequiv.symmetry.trial import MIN_ROWS, SIGNIFICANT, Trial

RISK = 0.01
"""That any of the candidates has a gap above the bound that is stated for it."""
MAX_JUDGED = 8
COPIES = 6

Standings = dict[Element, Standing]


def confirm(whole: Trial, search: ChainSearch, names: Sequence[str]) -> tuple[Standings, Standings]:
    """The generators that are exact, and a few other maps. `whole` has the search's rows too."""
    caution = max(SIGNIFICANT, -scipy.special.ndtri(RISK / max(1, len(search.tried))))
    trial = replace(whole, search=search.trial, caution=caution)
    proposed = few_generators(search.group.generators, search.base)
    judged = {g: standing(images_under(trial, g), names) for g in proposed}
    sure = [g for g in proposed if judged[g].kind == "exact"]
    for g in (g for g in proposed if sure and judged[g].kind == "hint"):
        judged[g] = standing(images_under(_with_images(trial, sure), g), names)
    exact = [g for g in proposed if judged[g].kind == "exact"]
    others: Standings = {}
    shed = search.group.rough
    for g in [*proposed, *sorted(shed, key=shed.__getitem__), *search.near]:
        known = [*exact, *(h for h in others if others[h].kind != "wrong")]
        if len(others) < MAX_JUDGED and order([*known, g]) > order(known):
            others[g] = judged.get(g) or standing(images_under(trial, g), names, shed.get(g, 0.0))
    return {g: judged[g] for g in exact}, others


def _with_images(trial: Trial, generators: Sequence[Element]) -> Trial:
    """Each row's images stay one observation, in which the surrogate's own noise averages out."""
    elements = random_products(generators, generators[0], COPIES)
    copies = [images_under(trial, element) for element in elements]
    x, y = np.vstack([copy.x for copy in copies]), np.vstack([copy.y for copy in copies])
    return replace(trial, x=x, y=y, units=np.tile(trial.units, len(copies)))


def counterexamples(trial: Trial, generators: Sequence[Element]) -> float | None:
    """Among rows that a group relates, the share whose targets it does not. None for few rows."""
    if not generators:
        return None
    both = Generators.joined(generators)
    tables = trial.x, np.hstack([trial.x, trial.y])
    actions = sides(both, trial.x.shape[1])[0], both
    by_inputs, with_targets = (
        int(row_orbits(rows, Group(action).natural(), exact=True).max()) + 1
        for rows, action in zip(tables, actions, strict=True)
    )
    related = len(trial.x) - by_inputs
    return max(with_targets - by_inputs, 0) / related if related >= MIN_ROWS else None
