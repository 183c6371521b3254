"""A path in a bucket, or anywhere else that fsspec reaches, with the methods of a `Path`.

fsspec's own `exists` and `isfile` answer False when the network fails, and a lost checkpoint must
never be assumed. So all here rests on the calls that raise.
"""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gequiv.errors import InputError, StorageError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

PAUSES = (1, 2, 4)
"""The seconds before each further try of a request that failed."""


@dataclass(frozen=True)
class Url:
    text: str
    key: str = field(compare=False)
    """The same, as `system` spells it."""
    system: "AbstractFileSystem" = field(compare=False)

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.text}/{name}", f"{self.key}/{name}", self.system)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return Url(self.text.rpartition("/")[0], self.key.rpartition("/")[0], self.system)

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def resolve(self) -> "Url":
        return self

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def iterdir(self) -> Iterator["Url"]:
        keys = {
            key.rstrip("/") for key in self._ask("list", self.system.ls, self.key, detail=False)
        }
        return (self / key.rpartition("/")[2] for key in keys - {self.key})

    def read_bytes(self) -> bytes:
        return self._ask("read", self.system.cat_file, self.key)

    def open(self, mode: Literal["rb"]) -> io.BytesIO:
        return io.BytesIO(self.read_bytes())

    def download(self, folder: Path) -> None:
        """Copy the files below it into `folder`."""

        def get(key: str) -> None:
            (copy := folder / Path(key).relative_to(self.key)).parent.mkdir(
                parents=True, exist_ok=True
            )
            self._ask("read", self.system.get_file, key, str(copy))

        _side_by_side(get, self._files())

    def upload(self, files: dict[str, Path]) -> None:
        """Copy these files to their paths below it."""

        def put(name: str) -> None:
            self._ask("write", self.system.put_file, str(files[name]), f"{self.key}/{name}")

        _side_by_side(put, files)

    def rename(self, other: "Url") -> None:
        """Of a folder. Its files are copied, so this is not done at one stroke."""

        def copy(key: str) -> None:
            self._ask("copy", self.system.cp_file, key, other.key + key.removeprefix(self.key))

        _side_by_side(copy, self._files())
        self.unlink()

    def unlink(self) -> None:
        """With all that is below it."""
        self._ask("delete", self.system.rm, self.key, recursive=True)

    def _files(self) -> list[str]:
        """The keys of all below it, but for the empty objects that some tools make for folders."""
        return [key for key in self._ask("list", self.system.find, self.key) if key[-1] != "/"]

    def _kind(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._ask("read", self.system.info, self.key)["type"]
        return None

    def _ask(self, verb: str, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        for pause in (0, *PAUSES):
            time.sleep(pause)
            try:
                self.system.invalidate_cache()  # another process may have written since
                return request(*arguments, **options)
            except Exception as error:  # each client has errors of its own
                if isinstance(error, FileNotFoundError) and verb != "write":
                    raise
                failure = error
        cause = " ".join(str(failure).split())[:200].rstrip(".") or type(failure).__name__
        raise StorageError(
            f"Could not {verb} {self}, in {1 + len(PAUSES)} tries: {cause}. What was saved before "
            "is intact. Check the URL, the network and the credentials, then run the same command "
            "again."
        ) from failure


def _side_by_side(request: Callable[[str], None], keys: Iterable[str]) -> None:
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(request, keys))


def opened(text: str) -> Url | Path:
    """What a URL stands for. One that begins with file:// is a `Path`."""
    import fsspec

    try:
        system, key = fsspec.url_to_fs(text)
    except ImportError as error:
        package = (getattr(error.__cause__ or error, "name", None) or "fsspec[full]").split(".")[0]
        raise InputError(
            f"{text} needs {package}. Install it with: pip install {package}"
        ) from None
    except Exception as error:  # some clients log in at once
        raise InputError(f"Cannot open {text}: {error!s:.200}. Check the URL.") from error
    if "local" in system.protocol:
        return Path(key)
    if {*key} & {*"*?["}:
        raise InputError(f"fsspec takes *, ? and [ for wildcards, and {text} has one. Rename it.")
    return Url(text.rstrip("/"), key.rstrip("/"), system)
