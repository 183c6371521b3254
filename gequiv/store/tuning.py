"""The file that `gequiv tune` writes. The fields of the pydantic models here are its keys."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from gequiv.errors import InputError
from gequiv.store.files import Json, replace_file
from gequiv.store.text import read_text
from gequiv.store.version import require_known_format


class Choice(BaseModel):
    """How to run one program on one kind of device. None leaves a matter to the defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    device: str
    implementation: str | None = None
    tile: PositiveInt | None = None
    """The most rows whose hidden values exist at a time."""
    runs_a_device: PositiveInt | None = None
    """The most runs of a pack that a device holds at a time."""


class Entry(BaseModel):
    key: str
    """Equal for programs that compute the same on arrays of the same shapes."""
    program: str
    """For people to read."""
    choice: Choice


class Tuning(BaseModel):
    format_version: int
    versions: Json = {}
    programs: list[Entry]

    def choice_for(self, key: str, device: str) -> Choice | None:
        choices = (e.choice for e in self.programs if (e.key, e.choice.device) == (key, device))
        return next(choices, None)

    def record(self, entry: Entry) -> None:
        """In the place of any earlier one for that program and device."""
        new = entry.key, entry.choice.device
        self.programs = [*(e for e in self.programs if (e.key, e.choice.device) != new), entry]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            tuning = cls.model_validate_json(read_text(path))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its content"
            raise InputError(
                f"{path} is not a tuning file, or is damaged ({place}: {first['msg'].lower()}). "
                "Name another file, or delete this one and run `gequiv tune` again."
            ) from None
        require_known_format(tuning.format_version, path)
        return tuning

    def write(self, path: Path) -> None:
        replace_file(path, (self.model_dump_json(indent=1) + "\n").encode())
