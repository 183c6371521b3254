"""What a run of the kind "auto" has tried and chosen. The manifest holds it under these keys."""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from gequiv.store.run_directory.runs import Run


class CandidateRecord(BaseModel):
    run: Run
    loss: float | None = None
    """On the held-out rows, as a `val_loss` is. None until it is judged, or if it diverged."""
    share: float | None = None
    """Its factor in the weighted sum, if it is a member."""


class Search(BaseModel):
    stage: Literal["screening", "finals", "chosen"]
    steps: PositiveInt
    """Those of the finals."""
    folds: NonNegativeInt = 0
    """How many folds are left out in turn. 0 if the validation rows judge."""
    bound: list[str] = []
    """The keys that it would have chosen, had the config not set them."""
    candidates: list[CandidateRecord]
    constant_loss: float | None = None
    """That of always answering the mean, or each class's frequency."""

    @property
    def members(self) -> list[CandidateRecord]:
        """From the best on its own to the worst."""
        chosen = [candidate for candidate in self.candidates if candidate.share is not None]
        return sorted(chosen, key=lambda member: member.loss or 0)

    def judged_by(self, candidate: CandidateRecord) -> list[Run]:
        """The runs whose answers give a candidate its loss."""
        return [replace(candidate.run, fold=fold) for fold in range(self.folds)] or [candidate.run]

    @property
    def trials(self) -> list[Run]:
        """All that is to be trained, up to the end of this stage."""
        judged = [run for candidate in self.candidates for run in self.judged_by(candidate)]
        return list(dict.fromkeys(judged + [member.run for member in self.members]))
