"""A checkpoint on this machine's disk, where Orbax writes it, before it has a number."""

import re
import shutil
import tempfile
import time
import uuid
import weakref
from pathlib import Path

from gequiv import hosts
from gequiv.store.checkpoints.arrays import Arrays
from gequiv.store.checkpoints.orbax_io import write
from gequiv.store.files import Json, Location, writing

_PROCESS = uuid.uuid4().hex[:8]


class Draft:
    """Its files are deleted at the end of a `with`, or when a newer draft has taken its place.

    It lies in its series' `directory` if that is on a disk, so that its files are only moved.
    Every process makes one, and the primary alone has its files.
    """

    def __init__(self, directory: Location, arrays: Arrays, note: Json) -> None:
        home = directory if isinstance(directory, Path) else Path(tempfile.gettempdir())
        name = f".{_PROCESS}-{uuid.uuid4().hex[:8]}.partial"
        scratch = Path(hosts.of_primary(str(home / name)))
        self.folder = scratch / "new"
        with hosts.together(), writing(home):
            if hosts.is_primary():
                scratch.mkdir(0o700, parents=True)  # a temporary folder is open to all users
                self._delete = weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        try:
            with writing(home):
                write(self.folder, arrays, note)
        except BaseException:
            # Orbax raises its first error, and its other writes may yet make the folder again.
            for _ in range(10 if hosts.is_primary() else 0):
                shutil.rmtree(scratch, ignore_errors=True)
                time.sleep(0.5)
                if not scratch.exists():
                    break
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._delete()


def discard_stale_drafts(directory: Location) -> None:
    """Those that a killed process left there."""
    for scratch in directory.glob(".*.partial") if isinstance(directory, Path) else ():
        if re.fullmatch(rf"\.(?!{_PROCESS}-)[0-9a-f]{{8}}(-[0-9a-f]{{8}})?\.partial", scratch.name):
            shutil.rmtree(scratch, ignore_errors=True)
