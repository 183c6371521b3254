"""A run directory's best model as bytes in memory, for an owner that has no directory."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from gequiv.models.finished.loading import read_run
from gequiv.models.finished.predictor import Predictor
from gequiv.models.kinds import KindTable
from gequiv.store.run_directory.paths import MANIFEST, RESULTS


def model_files(directory: Path) -> dict[str, bytes]:
    """The files that loading it reads, by their paths in the directory."""
    folder = read_run(directory, None, KindTable()).folder
    assert isinstance(folder, Path)
    paths = [directory / MANIFEST, directory / RESULTS, *filter(Path.is_file, folder.rglob("*"))]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def loaded_from_files(files: Mapping[str, bytes]) -> Predictor:
    with TemporaryDirectory() as directory:
        for name, content in files.items():
            (path := Path(directory, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Predictor.of(read_run(Path(directory), None, KindTable()))
