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

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from gequiv.store.files import Json
from gequiv.store.version import FORMAT_VERSION, require_known_format

Kind = Literal["manifest", "note"]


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


def _activations(layers: list[str], representations: Json) -> Json:
    """By path. `layers` has each module's class and activation, in the representations' order."""
    with_inputs = ("GroupAveragedMLP", "LEN", "LENLinear", "Conv", "InvariantPool", "Symmetrize")
    names = [own.partition(" ")[2] for own in layers if own.partition(" ")[0] in with_inputs]
    paths = [key.removesuffix("rep_in") for key in representations if key.endswith("rep_in")]
    pairs = zip(paths, names, strict=True) if len(paths) == len(names) else ()
    return {f"{path}activation": {"name": name} for path, name in pairs if name.isidentifier()}


_STEPS: dict[tuple[Kind, int], list[Callable[[Json], Json]]] = {
    ("manifest", 1): [_signed_packs],
    ("note", 1): [_signed_start, _signed_model, _signed_fit],
}
