"""Search some rows for a group, and confirm it on the others."""

from collections.abc import Sequence

import numpy as np

from gequiv.datasets.columns.schema import Schema
from gequiv.errors import InputError, LimitError
from gequiv.groups import Group, Rep, cyclic
from gequiv.groups.generators import Generators
from gequiv.symmetry.check import Verdict, careful_recipe
from gequiv.symmetry.search.chain import ChainSearch
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.confirming import confirm, counterexamples
from gequiv.symmetry.search.elements import Element, order, sides
from gequiv.symmetry.search.found import FoundSymmetry, NearSymmetry, declaration
from gequiv.symmetry.surrogate.fitting import one_thread
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.trial import Trial, some_rows

MAX_INPUTS = 128
MAX_OUTPUTS = 64
MIN_SEARCHED_ROWS = 100
MAX_ROWS = 30_000
SEARCHED_SHARE = 0.7
MAX_SHOWN = 3


def require_searchable(inputs: int, outputs: int) -> None:
    for count, limit, noun in (inputs, MAX_INPUTS, "inputs"), (outputs, MAX_OUTPUTS, "targets"):
        if count > limit:
            raise LimitError(
                f"There are {count:,} {noun}, with each category counted as one, and the search "
                f"takes at most {limit}. Leave some out, or declare a symmetry and check it."
            )


def search_rows(x: np.ndarray, y: np.ndarray, schema: Schema) -> FoundSymmetry:
    """The rows are coded as the schema says."""
    require_searchable(x.shape[1], y.shape[1])
    rows, names = some_rows(len(x), MAX_ROWS), schema.features
    task = "regression" if schema.classes is None else "classification"
    whole = Trial.of(x[rows], y[rows], task, _recipes(len(rows)))
    if whole.distinct < MIN_SEARCHED_ROWS:
        raise InputError(
            f"There are {whole.distinct} different rows, and the search needs "
            f"{MIN_SEARCHED_ROWS}. Give more, or declare a symmetry and check it."
        )
    with one_thread():
        search = _searched(whole.part(SEARCHED_SHARE), schema)
        generators, near = confirm(whole, search, names)
    rep_in, rep_out = _representations(list(generators), whole)
    table = [declaration(generator, schema) for generator in generators]
    idle = np.unique(search.layout.column[search.layout.idle])

    def shown(*kinds: str) -> list[NearSymmetry]:
        return [
            NearSymmetry(*_representations([g], whole), declaration(g, schema), s.gap, s.text)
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
        notes=_notes(search),
    )


def _searched(trial: Trial, schema: Schema) -> ChainSearch:
    """A renaming of categories may fail only on rare rows, which the surrogate never learns.

    If the group relates rows whose targets differ, and none does once the largest set of categories
    keeps its names, that was no noise.
    """
    layout = InputLayout.of(trial, schema.input_columns)
    search = ChainSearch(trial, layout, schema.features).run()
    renamed = [feature for g in search.group.generators for feature in layout.renames(g)]
    if not renamed or not counterexamples(trial, search.group.generators):
        return search
    largest = renamed[np.bincount(layout.column)[layout.column[renamed]].argmax()]
    again = ChainSearch(trial, layout.keeping_names(layout.label[largest]), schema.features).run()
    return again if counterexamples(trial, again.group.generators) == 0 else search


def _recipes(rows: int) -> list[NetRecipe]:
    """The check's own, one for many columns with noise, and one for a fine function."""
    steps = min(6000, 1000 + rows // 2)
    return [
        careful_recipe(rows),
        NetRecipe(steps // 2, width=128, lasso=5e-4),
        NetRecipe(steps, lasso=3e-4),
    ]


def _representations(elements: Sequence[Element], trial: Trial) -> tuple[Rep, Rep]:
    if not elements:
        return cyclic(1).trivial(trial.x.shape[1]), cyclic(1).trivial(trial.y.shape[1])
    inputs, targets = sides(Generators.joined(elements), trial.x.shape[1])
    group = Group(inputs)
    return group.natural(), Rep(group, targets)


def _notes(search: ChainSearch) -> list[str]:
    notes, trial = [], search.trial
    explained = max(trial.signal.value, 0) / (
        trial.squared(trial.y - trial.y.mean(axis=0)).mean() or 1
    )
    if explained < 0.5:
        notes.append(
            f"A small network explains only {explained:.0%} of the targets' "
            "variance. Nothing is known about the symmetry of the rest."
        )
    if not search.group.generators:
        notes.append(
            "A symmetry shows only where its images lie among the rows. If these cover one side "
            "alone, as sorted columns or a single gait do, declare it and check it."
        )
    if not search.is_complete:
        notes.append("The search reached its limit of work, so the true group may be larger.")
    return notes
