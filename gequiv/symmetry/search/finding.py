"""Search some rows for a group, and confirm it on the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from gequiv.datasets.columns.schema import Schema
from gequiv.errors import InputError, LimitError
from gequiv.groups import Group, Rep, cyclic
from gequiv.groups.generators import Generators
from gequiv.symmetry.check import Verdict, careful_recipe
from gequiv.symmetry.search.chain import Search
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, few_generators, images_under, order, sides
from gequiv.symmetry.search.found import FoundSymmetry, NearSymmetry, declaration
from gequiv.symmetry.search.standing import Standing, has_counterexample, standing
from gequiv.symmetry.surrogate.fitting import one_thread
from gequiv.symmetry.surrogate.network import Recipe
from gequiv.symmetry.trial import SIGNIFICANT, Trial, some_rows

MAX_INPUTS = 128
MAX_OUTPUTS = 64
MIN_ROWS = 100
MAX_ROWS = 30_000
SEARCHED_SHARE = 0.7
RISK = 0.01
"""Of passing any candidate whose gap is above its stated bound."""
MAX_JUDGED, MAX_SHOWN = 8, 3


def require_searchable(inputs: int, outputs: int) -> None:
    for count, limit, noun in (inputs, MAX_INPUTS, "inputs"), (outputs, MAX_OUTPUTS, "targets"):
        if count > limit:
            raise LimitError(
                f"There are {count:,} {noun}, with each category counted as one, and the search "
                f"takes at most {limit}. Leave some columns out, or declare a symmetry and check it."
            )


def search_rows(x: np.ndarray, y: np.ndarray, schema: Schema) -> FoundSymmetry:
    """The rows are coded as the schema says."""
    require_searchable(x.shape[1], y.shape[1])
    rows, names = some_rows(len(x), MAX_ROWS), schema.features
    task = "regression" if schema.classes is None else "classification"
    whole = Trial.of(x[rows], y[rows], task, _recipes(len(rows)))
    if whole.distinct < MIN_ROWS:
        raise InputError(
            f"There are {whole.distinct} different rows, and the search needs {MIN_ROWS}. Give more, "
            "or declare a symmetry and check it."
        )
    with one_thread():
        searched = whole.part(SEARCHED_SHARE)
        layout = Layout.of(searched, schema.input_columns)
        search = Search(searched, layout, names)
        search.run()
        tried = max(1, len(search.tried))
        caution = max(SIGNIFICANT, -scipy.special.ndtri(RISK / tried))
        trial = replace(whole, search=searched, caution=caution)
        generators = _confirmed(trial, few_generators(search.group.generators, search.base), names)
        near = _near(trial, search, list(generators), names)
    rep_in, rep_out = _representations(list(generators), trial)
    table = [declaration(generator, schema) for generator in generators]
    idle = np.unique(layout.column[layout.idle])

    def shown(*kinds: str) -> list[NearSymmetry]:
        return [
            NearSymmetry(*_representations([g], trial), declaration(g, schema), s.gap, s.text)
            for g, s in near.items()
            if s.kind in kinds
        ][:MAX_SHOWN]

    return FoundSymmetry(
        rep_in=rep_in,
        rep_out=rep_out,
        verdicts=[
            Verdict(number, finding.outcome, finding.strength, finding.text)
            for number, (_, finding, *_) in enumerate(generators.values())
        ],
        rough=shown("rough"),
        hints=shown("hint", "exact"),
        untested=[schema.inputs[column] for column in idle],
        symmetry={"order": order(list(generators)), "generators": table} if table else {},
        features=names,
        outputs=schema.outputs,
        notes=_notes(trial, search),
    )


def _recipes(rows: int) -> list[Recipe]:
    """The check's own, one for many columns with noise, and one for a fine function."""
    steps = min(6000, 1000 + rows // 2)
    return [
        careful_recipe(rows),
        Recipe(steps // 2, width=128, lasso=5e-4),
        Recipe(steps, lasso=3e-4),
    ]


def _confirmed(
    trial: Trial,
    candidates: Sequence[Element],
    names: Sequence[str],
) -> dict[Element, Standing]:
    """Those that are exact. The ones that move most come first, as they bring rows together."""
    exact: dict[Element, Standing] = {}
    for g in sorted(candidates, key=lambda g: -trial.effect(images_under(trial, g).moved).value):
        verdict = standing(images_under(trial, g), names)
        if verdict.kind == "exact" and not has_counterexample(trial, list(exact), g):
            exact[g] = verdict
    return {g: exact[g] for g in candidates if g in exact}


def _near(
    trial: Trial, search: Search, group: list[Element], names: Sequence[str]
) -> dict[Element, Standing]:
    """The first few that follow neither from the group nor from each other."""
    near: dict[Element, Standing] = {}
    shed = search.group.rough
    for g in [*search.group.generators, *sorted(shed, key=shed.__getitem__), *search.near]:
        known = [*group, *(h for h in near if near[h].kind != "wrong")]
        if len(near) < MAX_JUDGED and order([*known, g]) > order(known):
            near[g] = standing(images_under(trial, g), names, shed.get(g, 0.0))
    return near


def _representations(elements: Sequence[Element], trial: Trial) -> tuple[Rep, Rep]:
    if not elements:
        return cyclic(1).trivial(trial.x.shape[1]), cyclic(1).trivial(trial.y.shape[1])
    inputs, targets = sides(Generators.joined(elements), trial.x.shape[1])
    group = Group(inputs)
    return group.natural(), Rep(group, targets)


def _notes(trial: Trial, search: Search) -> list[str]:
    notes = []
    if trial.signal.value < 0.5:
        notes.append(
            f"A small network explains only {max(trial.signal.value, 0):.0%} of the targets' "
            "variance. Nothing is known about the symmetry of the rest."
        )
    if not search.is_complete:
        notes.append("The search reached its limit of work, so the true group may be larger.")
    return notes
