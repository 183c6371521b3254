"""The one answer to whether stored weights belong to a model."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from flax import nnx

from gequiv.signature import modules
from gequiv.signature.probes import Sketch, agree
from gequiv.store.files import Json

_CHANGES = {
    "model": "it computes another function",
    "loss": "it computes something else, or closes over other constants",
    "optimizer": "it takes other steps, as another rule, rate or schedule would",
    "augment": "it changes the rows in another way",
}


@dataclass(frozen=True)
class Signature:
    """Its fields are its stored keys. What either of two signatures lacks is not compared."""

    shapes: str | None = None
    representations: dict[str, str] | None = None
    settings: Json = field(default_factory=dict)
    """The plain attributes that shape the model's function, by path."""
    training: Json = field(default_factory=dict)
    """Those that count only while it trains: modes, dropout rates, momenta and dtypes."""
    probes: dict[str, Sketch] = field(default_factory=dict)
    """Results on real rows, for the "model", and for each function of a user's own."""
    rows: list[list[float]] = field(default_factory=list)
    """Those rows, if the model will be compared where the data are not at hand."""
    skipped: int = 0
    """As `fixed_weights` takes it, for the weights of the probe."""
    traces: dict[str, str] = field(default_factory=dict)
    """The fingerprints of a user's own "loss", "optimizer" and "augment"."""
    environment: dict[str, str] = field(default_factory=dict)
    """The versions that those hold for. Under others the probes decide, which outlast upgrades."""

    @classmethod
    def of(cls, model: nnx.Module, **more: Any) -> Self:
        settings, training = modules.settings(model)
        return cls(
            modules.shapes(model), modules.representations(model), settings, training, **more
        )

    def to_json(self) -> Json:
        return dict(vars(self))

    def changes(self, now: "Signature", *, resuming: bool = False) -> dict[str, str]:
        """How `now` differs, for "symmetry" and for each part in `_CHANGES` that does.

        Only when `resuming` does it count how the model trains.
        """
        causes: dict[str, str] = {}
        for part, cause in self._differences(now, resuming):
            causes.setdefault(part, cause)
        return causes

    def _differences(self, now: "Signature", resuming: bool) -> Iterator[tuple[str, str]]:
        if self.representations is not None and now.representations is not None:
            old, new = _by_argument(self.representations), _by_argument(now.representations)
            for key in sorted(key for key in old | new if old.get(key) != new.get(key)):
                yield "symmetry", f"{key.removesuffix('.0')} differs"
        if self.shapes and self.shapes != now.shapes:
            yield "model", "its arrays have other shapes"
        yield from self._other_settings(now, resuming)
        is_same_stack = self.environment.items() <= now.environment.items()
        for part, cause in _CHANGES.items():
            if is_same_stack and part in self.traces:
                if self.traces[part] != now.traces.get(part):
                    yield part, cause
            elif part in self.probes and not agree(self.probes[part], now.probes.get(part, [])):
                yield part, cause

    def _other_settings(self, now: "Signature", resuming: bool) -> Iterator[tuple[str, str]]:
        then, current = self.settings, now.settings
        if resuming:
            then, current = then | self.training, current | now.training
        for key in (key for key in current if key in then):
            old, new = then[key], current[key]
            are_functions = isinstance(old, dict) and isinstance(new, dict)
            if are_functions and "model" in self.probes and "values" not in new:
                continue  # the probe tells more than a name does
            if not _is_same(old, new):
                was, is_now = _shown(old), _shown(new)
                change = "another function" if was == is_now else f"{was}, and is now {is_now}"
                yield "model", f"{key} was {change}"


def _by_argument(representations: dict[str, str]) -> dict[str, str]:
    """The first argument moves alike under `rep_in=rep` and `rep_in=(rep, None)`."""
    return {
        re.sub(r"\brep_in(?=$|\.\D)", "rep_in.0", key): fingerprint
        for key, fingerprint in representations.items()
    }


def _shown(setting: object) -> str:
    return str(setting["name"] if isinstance(setting, dict) else setting)


def _is_same(old: object, new: object) -> bool:
    if isinstance(old, dict) and isinstance(new, dict) and "values" in old and "values" in new:
        return np.allclose(old["values"], new["values"], rtol=1e-4, atol=1e-5)
    if isinstance(old, int | float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-6)
    return old == new or _shown(old) == _shown(new)
