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
from pathlib import Path
from typing import Literal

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


_STEPS: dict[tuple[Kind, int], list[Callable[[Json], Json]]] = {
    ("manifest", 1): [],
    ("note", 1): [],
}
