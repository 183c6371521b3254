"""Which process may write in a directory: the one that came last.

A bucket has no locks, and a process that seems dead may not be. So each writer leaves its token in
the directory, and looks for it there before it changes anything. The look and the write are two
steps, so a file that is on its way during a takeover may land late. Resuming rewrites a late table,
and refuses a late manifest of another config, since each checkpoint names its runs.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from gequiv import hosts
from gequiv.errors import InputError, StorageError
from gequiv.store.files import Location, is_url, lines_of, remove, replace_file

TOKEN = ".gequiv-writer"


@dataclass(frozen=True)
class Writer:
    """Of several hosts, the first one alone writes."""

    directory: Location
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def require_newest(self) -> None:
        if hosts.is_primary() and lines_of(self.directory / TOKEN) != [self.token]:
            raise StorageError(
                f"A newer process has taken over {self.directory}, so this one has stopped. "
                "Leave the work to that one, or use another directory."
            )

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Create the directory, and take it over from any earlier writer."""
        if not hosts.is_primary():
            yield
            return
        try:
            replace_file(self.directory / TOKEN, self.token.encode())
        except StorageError as error:
            if isinstance(cause := error.__cause__, _WRONG_PLACE):
                raise InputError(
                    f"Cannot write in {self.directory}: {cause.strerror or cause}. Choose another."
                ) from None
            raise
        is_reachable = True
        try:
            yield
        except StorageError:
            is_reachable = not is_url(self.directory)  # a token that is left does no harm
            raise
        finally:
            with suppress(OSError):
                if is_reachable:
                    self.require_newest()
                    remove(self.directory / TOKEN)


_WRONG_PLACE = PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError
