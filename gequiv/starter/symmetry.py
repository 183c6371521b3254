"""The `[symmetry]` table that `gequiv find` prints. All but the confirmed group is in comments."""

from gequiv.datasets.io.table import listed
from gequiv.starter.layout import comments, setting
from gequiv.store.files import Json
from gequiv.symmetry.search.found import FoundSymmetry


def symmetry_table(found: FoundSymmetry) -> str:
    if found.symmetry:
        order = found.symmetry["order"]
        heading = comments(
            f"A group of order {order:,}, confirmed on rows that the search never saw."
        )
        parts = [f"{heading}[symmetry]\n{setting('order', order)}"]
        for verdict, generator in zip(found.verdicts, found.symmetry["generators"], strict=True):
            parts.append(comments(str(verdict)) + _generator(generator))
    else:
        parts = [comments("No symmetry was confirmed.")]
    for label, maps in ("Only rough", found.rough), ("A hint, not confirmed", found.hints):
        for near in maps:
            lines = _generator(near.declaration).split("\n")[:-1]
            parts.append(comments(f"{label}: {near.text}") + "".join(f"# {x}\n" for x in lines))
    notes = list(found.notes)
    if found.untested:
        notes.insert(
            0, f"Untested, as they hardly affect the targets: {listed(found.untested, 20)}."
        )
    if found.symmetry and (found.rough or found.hints):
        notes.append("If you add a generator from the comments, remove the order.")
    return "\n".join([*parts, *filter(None, [comments(*notes)])])


def _generator(table: Json) -> str:
    return "[[symmetry.generators]]\n" + "".join(setting(*entry) for entry in table.items())
