"""A pickle names each class by its module, so the modules that a release pickled keep a name."""

import sys

from gequiv.groups import group
from gequiv.groups.bases import intertwiners, pairs
from gequiv.groups.enumerating import listing, search
from gequiv.groups.structure import windows

_MOVED = {
    "rep": group,
    "listing": listing,
    "search": search,
    "intertwiners": intertwiners,
    "pairs": pairs,
    "windows": windows,
}
sys.modules.update({f"gequiv.groups.{name}": module for name, module in _MOVED.items()})
