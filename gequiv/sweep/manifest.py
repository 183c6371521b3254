"""manifest.json: all that a run directory needs to be opened without its data, or resumed."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from scipy import sparse

import gequiv
from gequiv.config.data import Dialect
from gequiv.config.reading import PATH_KEYS, read_config
from gequiv.config.tables import Config
from gequiv.data.columns.schema import Schema
from gequiv.errors import InputError
from gequiv.groups import Group, Rep
from gequiv.groups.generators import Generators
from gequiv.sweep.costs import Hardware
from gequiv.sweep.nets import Spaces
from gequiv.sweep.packs import Shape
from gequiv.sweep.plan import Pack
from gequiv.sweep.study import Study
from gequiv.train.storage import FORMAT_VERSION, replace_file, require_known_format

NAME = "manifest.json"
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Manifest:
    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content
        self.config: Config = read_config(content["config"])
        self.schema = Schema.from_json(content["data"]["schema"])
        self.packs = [Pack(**pack) for pack in content["packs"]]
        self.available: int | None = content["data"]["rows"]["available"]
        saved = content["group"]
        group = Group(_generators(saved["generators"]), order=saved["order"], name=saved["name"])
        reps = (Rep(group, _generators(saved[side])) for side in ("rep_in", "rep_out"))
        self.spaces = Spaces(next(reps), next(reps), tuple(self.schema.features))

    @classmethod
    def read(cls, directory: Path) -> "Manifest":
        path = directory / NAME
        if not path.is_file():
            raise InputError(
                f"{directory} is not a run directory: it has no {NAME}. Give the --out of gequiv "
                "train or gequiv sweep."
            )
        try:
            content = json.loads(path.read_bytes())
            require_known_format(content["format_version"], path)
            return cls(content)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error!r:.80}). Restore it from a copy."
            ) from None

    @classmethod
    def of(cls, study: Study, packs: Sequence[Pack], hardware: Hardware) -> "Manifest":
        data, (rep_in, rep_out) = study.dataset, (study.spaces.rep_in, study.spaces.rep_out)
        sizes = {"validation": data.validation, "test": data.test}
        shapes = dict.fromkeys(Shape.of(study, pack) for pack in packs)
        source = data.target.name if data.target else Path(data.config.path or "arrays").name
        content = {
            "format_version": FORMAT_VERSION,
            "versions": {"gequiv": gequiv.__version__}
            | {n: metadata.version(n) for n in LIBRARIES},
            "devices": {k: getattr(hardware, k) for k in ("platform", "kind", "count", "hosts")},
            "implementations": {str(shape): shape.implementation(study) for shape in shapes},
            "notes": study.notes,
            "config": study.config.as_dict(),
            "data": {
                "fingerprint": data.fingerprint,
                "source": source,
                "task": data.task,
                "inputs": data.schema.inputs,
                "targets": data.schema.targets,
                "rows": {"available": data.available}
                | {name: 0 if rows is None else len(rows[0]) for name, rows in sizes.items()},
                "notes": data.notes,
                "schema": data.schema.to_json(),
            },
            "group": {
                "fingerprint": rep_in.fingerprint + rep_out.fingerprint,
                "name": rep_in.group.name,
                "order": rep_in.group.order if rep_in.group.is_listable else None,
                "generators": _entries(rep_in.group.generators),
                "rep_in": _entries(rep_in.generators),
                "rep_out": _entries(rep_out.generators),
            },
            "packs": [asdict(pack) for pack in packs],
        }
        return cls(content)

    def write(self, directory: Path) -> None:
        """Write it and config.toml, in an order that can be resumed from if it is cut short."""
        content = self.content | {"packs": [asdict(pack) for pack in self.packs]}
        entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        files = {
            NAME: "{\n" + ",\n".join(entries) + "\n}\n",
            "config.toml": tomli_w.dumps(self.content["config"]),
        }
        for name in reversed(files) if (directory / NAME).exists() else files:
            replace_file(directory / name, files[name].encode())

    def require_same(self, study: Study, directory: Path) -> None:
        """Refuse anything but a continuation or an extension of what the directory holds."""
        if change := self._change(study):
            raise InputError(
                f"{directory} holds other work: {change}. Undo that to resume it, or choose a new "
                "--out. Values may be added to a sweep's lists, but not changed or removed."
            )

    def _change(self, study: Study) -> str | None:
        old, new = self.config, study.config
        free = {*PATH_KEYS, *Dialect.model_fields, "samples"}
        before, after = (config.data.model_dump(exclude=free) for config in (old, new))
        for key, value in before.items():
            if after[key] != value:
                return f"data.{key} was {value!r} and is now {after[key]!r}"
        if self.schema.features != study.dataset.schema.features:
            return "the data's columns or categories have changed"
        if self.spaces != study.spaces:
            return "the symmetry has changed"
        if self.content["data"]["fingerprint"] != study.dataset.fingerprint:
            return "the data have changed (their fingerprint differs)"
        then, now = old.grid(), new.grid()
        for grid in (then, now):  # a directory may move; `Starts` compares its weights
            grid["init_from"] = [path and Path(path).name for path in grid["init_from"]]
        for key, values in then.items():
            if any(value not in now[key] for value in values):
                was, is_now = (v[0] if len(v) == 1 else v for v in (values, now[key]))
                return f"{key} was {was!r} and is now {is_now!r}".replace("None", "not set")
        return None


def _entries(generators: Generators) -> list[dict[str, list]]:
    """Each matrix in compressed sparse row form."""
    parts = ("indptr", "indices", "data")
    return [{part: getattr(m, part).tolist() for part in parts} for m in generators.matrices]


def _generators(entries: list[dict[str, list]]) -> Generators:
    dim = len(entries[0]["indptr"]) - 1
    return Generators(
        sparse.csr_array((np.array(e["data"]), e["indices"], e["indptr"]), shape=(dim, dim))
        for e in entries
    )
