"""What a run of the kind "auto" tried and chose, for both the page and the printed summary."""

import json
from typing import Any, NamedTuple

import tomli_w

from gequiv.report.study import Study
from gequiv.report.text.tables import TextTable, table
from gequiv.report.wording import clip, count, number, setting
from gequiv.starter.layout import toml_value
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run, telling_settings
from gequiv.store.run_directory.searches import Search

_MODEL = ("kind", "width", "depth", "activation", "orbits", "dtype", "precision", "implementation")
_NOT_OF_MODEL_OR_TRAIN = ("samples", "range", "group", "noise", "data_options")


class Account(NamedTuple):
    chosen: str
    tried: TextTable
    best: str
    config: str
    """The tables that train the best single net. Empty if no net was judged."""


def account(study: Study) -> Account | None:
    """Of the finished run of that kind with the lowest validation loss, in the first case."""
    runs = study.done[study.done["run"].isin(study.manifest.searches)]
    if runs.empty:
        return None
    cases = study.describe(runs.index, study.cases)
    name = runs[[case == cases[0] for case in cases]].sort_values("val_loss")["run"].iloc[0]
    search = study.manifest.searches[name]
    name += f" ({clip(cases[0], 100)})" if cases[0] else ""
    best = search.members[0].run
    if best.init_from:
        chosen = f"Run {name} goes on with the {count(len(search.members), 'net')} of init_from."
        return Account(chosen, _tried(search), "", "")
    has_all_rows = not study.manifest.data.rows.get("validation")
    place = "validation = 0 under [data], and " if has_all_rows else ""
    advice = (
        f"The best single net loads as run {best.id}. To train it alone, use {place}these tables:"
    )
    return Account(
        _chosen(name, search), _tried(search), advice, _config(best) + _case(best, study)
    )


def _chosen(name: str, search: Search) -> str:
    judged = "the validation rows"
    if search.folds:
        judged = f"{count(search.folds, 'fold')} of cross-validation"
    text = f"Run {name} compared {count(len(search.candidates), 'net')} on {judged}. "
    if search.bound:
        text += f"The config set {', '.join(search.bound)} for all of them. "
    text += (
        f"An answer that ignores the inputs has a loss of {number(search.constant_loss or 0)} there"
    )
    shares = sum(member.share or 0 for member in search.members)
    if not shares:
        return f"{text}. No net beat it by more than chance, so the model is that answer."
    text += f", and the share {1 - shares:.2f}. " if shares < 1 - 1e-6 else ". "
    text += f"The model is the weighted sum of {count(len(search.members), 'net')}"
    return text + (", trained on all the rows." if search.folds else ".")


def _tried(search: Search) -> TextTable:
    rows = []
    for candidate in sorted(search.candidates, key=lambda c: (c.loss is None, c.loss or 0)):
        run = candidate.run
        kind = f"{run.kind} (short orbits)" if run.orbits else run.kind
        limits = [setting(value) if value else "" for value in (run.weight_decay, run.penalty)]
        unjudged = "" if run.init_from else "diverged"
        loss = unjudged if candidate.loss is None else number(candidate.loss)
        share = "" if candidate.share is None else f"{candidate.share:.2f}"
        rows.append([kind, str(run.width), str(run.depth), *limits, f"{run.steps:,}", loss, share])
    header = [
        "kind",
        "width",
        "depth",
        "weight decay",
        "penalty",
        "steps",
        "held-out loss",
        "share",
    ]
    return table("Nets tried", header, rows)


def _config(run: Run) -> str:
    settings = {key: value for key, value in telling_settings(run).items() if value is not None}
    if run.epochs:
        del settings["steps"]
    if run.orbits:
        settings["orbits"] = json.loads(run.orbits)
    model = {key: settings.pop(key) for key in _MODEL if key in settings}
    train = {key: value for key, value in settings.items() if key not in _NOT_OF_MODEL_OR_TRAIN}
    if run.optimizer == "adamw":  # whose default in a config is not 0
        train["weight_decay"] = run.weight_decay
    tables = {"model": model, "train": train}
    return "\n\n".join("\n".join([f"[{name}]", *_pairs(keys)]) for name, keys in tables.items())


def _case(run: Run, study: Study) -> str:
    """A sweep of its own group, noise and target alone, if those were swept."""
    groups = study.manifest.config.get("sweep", {}).get("group", [])
    swept = {
        "group": [g for g in groups if run.group == (g if isinstance(g, str) else g["name"])],
        "noise": [] if run.noise is None else [run.noise],
        **{f"data.options.{name}": [value] for name, value in run.data_options.items()},
    }
    swept = {key: values for key, values in swept.items() if values}
    return "\n\n" + tomli_w.dumps({"sweep": swept}).rstrip() if swept else ""


def _pairs(keys: Json) -> list[str]:
    """As TOML, with a line for each key. Only `orbits` holds tables."""

    def spelled(key: str, value: Any) -> str:
        if key != "orbits":
            return toml_value(value)
        return "[\n" + "".join(f"  {{ {', '.join(_pairs(orbit))} }},\n" for orbit in value) + "]"

    return [f"{key} = {spelled(key, value)}" for key, value in keys.items()]
