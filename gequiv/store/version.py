"""The version of the stored formats."""

from pathlib import Path

from gequiv.errors import InputError

FORMAT_VERSION = 2


def require_known_format(version: object, where: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            "this gequiv reads. Upgrade gequiv."
        )
