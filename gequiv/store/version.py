"""The version of the stored formats."""

from gequiv.errors import InputError
from gequiv.store.files import Location

FORMAT_VERSION = 2


def require_known_format(version: object, where: Location) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            "this gequiv reads. Upgrade gequiv."
        )
