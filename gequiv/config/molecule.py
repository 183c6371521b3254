"""The `[molecule]` table of a config, and the defaults that it gives the other tables."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gequiv.config.section import Section
from gequiv.store.files import Json

MODEL_DEFAULTS = {"activation": "softplus", "dtype": "float64"}
DEFAULT_WIDTH = 32
DEFAULT_STEPS = 400


def _elements(value: object) -> object:
    is_list = isinstance(value, list) and all(type(atom) in (str, int) for atom in value)
    if isinstance(value, str) or is_list:
        return value
    raise ValueError('give a list such as ["O", "H", "H"] or [8, 1, 1], or the name of an array')


class MoleculeConfig(Section):
    positions: str = "positions"
    forces: str | None = None
    gradients: str | None = None
    force_factor: float | None = Field(default=None, gt=0)
    elements: Annotated[list[str | int] | str, BeforeValidator(_elements)] | None = None
    permutations: list[list[int]] | None = None
    range: float | None = Field(default=None, gt=0)

    @property
    def vectors(self) -> str | None:
        """The name of the forces or of the gradients, whichever the file has."""
        return self.forces or self.gradients

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.forces and self.gradients:
            raise ValueError("give forces or gradients, not both. One is the other's negative")
        if self.force_factor and not self.vectors:
            raise ValueError("force_factor multiplies the forces. Name them in forces or gradients")
        return self


def add_defaults(tables: Json) -> None:
    """Fill in what a molecule's config leaves out: a surface must be smooth, and fitted closely."""
    model = tables.setdefault("model", {})
    train = tables.setdefault("train", {})
    sweep = tables.get("sweep", {})
    if not all(isinstance(table, dict) for table in (model, train, sweep)):
        return  # validation says what is wrong
    given = {*model, *train, *sweep}
    model |= {key: value for key, value in MODEL_DEFAULTS.items() if key not in given}
    if given.isdisjoint({"width", "orbits"}):
        model["width"] = DEFAULT_WIDTH
    if given.isdisjoint({"optimizer", "batch_size", "learning_rate", "warmup", "ema"}):
        train["optimizer"] = "lm"
    if train.get("optimizer") == "lm" and given.isdisjoint({"steps", "epochs"}):
        train["steps"] = DEFAULT_STEPS
