"""The files in figures/. Users keep their own there too, and those are never touched."""

import warnings
from collections.abc import Mapping

from gequiv.report.figures.charts import NAMES
from gequiv.store.files import Location, is_taken, replace_file, writing
from gequiv.store.migrations import unmarked_figures
from gequiv.store.run_directory.paths import FIGURES, REPORT

CREATOR = "gequiv report"
"""In the metadata of each figure, and of the page."""


def figure_paths(directory: Location) -> list[Location]:
    """All that a report may draw."""
    return [directory / FIGURES / f"{name}.{suffix}" for name in NAMES for suffix in ("png", "pdf")]


def write_figures(directory: Location, files: Mapping[str, bytes]) -> None:
    """Write these, by name, and remove the others that an earlier report drew."""
    folder = directory / FIGURES
    with writing(folder):
        unmarked = unmarked_figures(directory / REPORT, NAMES, CREATOR)
        for path in figure_paths(directory):
            is_ours = _is_ours(path, unmarked.get(path.name.partition(".")[0]))
            if path.name in files and (is_ours or not is_taken(path)):
                replace_file(path, files[path.name])
            elif is_ours:
                path.unlink()
            elif path.name in files:
                warnings.warn(
                    f"{path} is not a figure that gequiv drew, so it is left as it is. Move it "
                    "away to get the report's.",
                    stacklevel=3,
                )


def _is_ours(path: Location, other_mark: bytes | None) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    return any(mark and mark in content for mark in (CREATOR.encode(), other_mark))
