"""All that gequiv knows of older formats. Other code sees only the current one.

Releases 0.1 and 0.2 both wrote format 1, so a step from it tells them apart by their keys.
Content is brought up to date in memory as it is read, and stored only when work goes on.

To add a migration:

1. Raise `FORMAT_VERSION`, unless that has been done since the last release.
2. Write a function from the old JSON to the new. It may change its argument, and may import
   nothing that reads stored files.
3. List it in `_STEPS`, under the kind of content and the format that it reads. A step for a
   "note" gets the note of every kind of checkpoint, and returns the others as they are.
4. Test it on a fixture of the release that wrote the old form.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from gequiv.store.files import Json, lines_of
from gequiv.store.version import FORMAT_VERSION, require_known_format

Kind = Literal["manifest", "note"]

_METRICS_OF_0_2 = (
    "val_balanced_accuracy",
    "test_balanced_accuracy",
    "val_majority_rate",
    "test_majority_rate",
    "train_rmse",
    "train_relative_rmse",
    "val_rmse",
    "val_relative_rmse",
    "test_rmse",
    "test_relative_rmse",
)


def upgraded(kind: Kind, content: Json, where: Path) -> Json:
    """`content`, which was read from `where`, in the current format. A newer one is refused."""
    require_known_format(content["format_version"], where)
    for version in range(content["format_version"], FORMAT_VERSION):
        for step in _STEPS.get((kind, version), ()):
            content = step(content)
    return content | {"format_version": FORMAT_VERSION}


def _signed_packs(manifest: Json) -> Json:
    """Release 0.2 probed an own model on seven random rows, and drew its weights after them."""
    with suppress(LookupError, TypeError):  # the reader says what is damaged
        for pack in manifest["packs"]:
            if "signature" in pack:
                inputs = len(manifest["group"]["rep_in"][0]["indptr"]) - 1
                rows = np.random.RandomState(0).normal(size=(7, inputs))
                pack["signature"] = {
                    "shapes": pack["signature"]["shapes"],
                    "probes": {"model": [[None, *pack["signature"]["outputs"]]]},
                    "rows": rows.tolist(),
                    "skipped": rows.size,
                }
    return manifest


def _signed_start(note: Json) -> Json:
    """The note of a copy for `init_from` lacks the width of those rows. The packs have a probe."""
    if "path" in note and note.get("signature"):
        note["signature"] = {"shapes": note["signature"]["shapes"]}
    return note


def _signed_model(note: Json) -> Json:
    """`save_model` kept no settings in release 0.1."""
    if "representations" in note:
        settings = note.pop("behaviour", {}).get("settings", {})
        note["signature"] = {"representations": note.pop("representations"), "settings": settings}
    return note


def _signed_fit(note: Json) -> Json:
    """Release 0.1 kept no traces or first weights. Neither release gave an optimiser matrices."""
    if "fit" not in note:
        return note
    representations, layers = note["fit"].pop("symmetry"), note["fit"].pop("model")
    traces, environment = note.pop("functions", {}), note.pop("environment", {})
    traces.pop("model", None)
    environment.pop("gequiv", None)  # there are no probes, so the traces must go on counting
    signature = {
        "representations": representations,
        "settings": _activations(layers, representations),
        "traces": traces,
        "environment": environment,
    }
    return {"starts": []} | note | {"signature": signature, "matrices": False}


def _plain_fit(note: Json) -> Json:
    """A fit had no epochs, warm-up, running average, augmentation or metrics."""
    if "fit" in note:
        note["fit"] |= {"epochs": None, "warmup": 0, "ema": None, "augment": None, "metrics": []}
    return note


def _activations(layers: list[str], representations: Json) -> Json:
    """By path. `layers` has each module's class and activation, in the representations' order."""
    with_inputs = ("GroupAveragedMLP", "LEN", "LENLinear", "Conv", "InvariantPool", "Symmetrize")
    names = [layer.partition(" ")[2] for layer in layers if layer.partition(" ")[0] in with_inputs]
    paths = [key.removesuffix("rep_in") for key in representations if key.endswith("rep_in")]
    pairs = zip(paths, names, strict=True) if len(paths) == len(names) else ()
    return {f"{path}activation": {"name": name} for path, name in pairs if name.isidentifier()}


def _recorded_data(manifest: Json) -> Json:
    """Say how each release read and split its data, and which errors it did not measure."""
    data = manifest.get("data")
    if not isinstance(data, dict):
        return manifest  # which is then refused as damaged
    absent = [] if manifest.pop("detailed_results", False) else list(_METRICS_OF_0_2)
    absent.append("chosen")
    if not manifest.pop("records_objective", False):
        absent.append("objective")
    data |= {"read_by": "0.2", "exact_copies": True}
    if isinstance(schema := data.get("schema"), dict) and "found" not in schema:
        # Release 0.1 read lines that begin with # as rows, and spelled labels by their values.
        data["read_by"], schema["found"] = "0.1", {"comments": False}
        schema["late_points"] = True  # and it looked for a doubtful 1.234 in the first rows alone
        with suppress(TypeError):  # damage is met when the schema is read
            for column in (*schema.get("inputs", ()), *schema.get("targets", ())):
                column |= {"by_value": True} if "categories" in column else {}
    return manifest | {"absent_metrics": absent}


def is_unsigned_checkpoint(path: Path) -> bool:
    """Release 0.1 wrote no receipt. Its checkpoints are known by two arrays that each one has."""
    names = "".join(lines_of(path / "state" / "_METADATA"))
    return "('checksum',)" in names and "('note',)" in names


def unsigned_entries(path: Path) -> list[str]:
    """What may be deleted of such a checkpoint. One named like a date may be a user's copy."""
    entries = ["state", "_CHECKPOINT_METADATA", "commit_success.txt", "orbax.checkpoint"]
    return entries if path.name.startswith("0") else []


def unmarked_figures(page: Path, names: Iterable[str], creator: str) -> dict[str, bytes]:
    """Those of `names` that a report of release 0.1 drew, each with a mark that its files hold.

    It named no `creator` in its page or its figures, but the page lists the figures.
    """
    text = "\n".join(lines_of(page))
    if f'<meta name="generator" content="{creator}">' in text:
        return {}
    drawn = (name for name in names if f'<span class="file">figures/{name}.pdf</span>' in text)
    return dict.fromkeys(drawn, b"Matplotlib")


_STEPS: dict[tuple[Kind, int], list[Callable[[Json], Json]]] = {
    ("manifest", 1): [_recorded_data, _signed_packs],
    ("note", 1): [_signed_start, _signed_model, _signed_fit, _plain_fit],
}
