"""A representation as JSON. The keys are a stored format."""

import json
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gequiv.errors import InputError, whole_number
from gequiv.groups.declaring.parsing import parse_permutations
from gequiv.groups.generators import Generators, fingerprint
from gequiv.groups.limits import require_size

FORMAT = "gequiv.Rep"
VERSION = 1


class RepRecord(NamedTuple):
    name: str | None
    group: Generators
    images: Generators


def dumps(record: RepRecord) -> str:
    return json.dumps(
        {
            "format": FORMAT,
            "version": VERSION,
            "fingerprint": fingerprint(record.group, record.images),
            "name": record.name,
            "group": _written(record.group),
            "images": _written(record.images),
        }
    )


def loads(text: str | bytes) -> RepRecord:
    """What `dumps` wrote. The fingerprint vouches for it, so no group has to be listed."""
    if not isinstance(text, str | bytes):
        raise InputError(
            f"Rep.from_json takes the text that rep.to_json() gave, not a {type(text).__name__}. "
            "For a file, pass path.read_text()."
        )
    try:
        content = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise _unreadable(f"it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise _unreadable(f'its "format" is not "{FORMAT}"')
    if content.get("version", VERSION) != VERSION:
        raise InputError(
            f"This representation is in version {content['version']!r} of the format, and this "
            f"gequiv reads version {VERSION}. Upgrade gequiv."
        )
    try:
        group, images = _read(content["group"]), _read(content["images"])
        is_intact = fingerprint(group, images) == content["fingerprint"]
    except KeyError as key:
        raise _unreadable(f"the key {key} is missing") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise _unreadable(f"its generators are damaged ({str(error).rstrip('.')})") from None
    if not is_intact:
        raise _unreadable("its generators do not match its fingerprint, so it has been changed")
    name = content.get("name")
    return RepRecord(name if isinstance(name, str) else None, group, images)


def _unreadable(cause: str) -> InputError:
    return InputError(
        f"This text holds no representation: {cause}. Give what rep.to_json() wrote, unchanged. To "
        "declare a new one, use Rep.from_permutations or Rep.from_matrices."
    )


def _written(generators: Generators) -> dict[str, object]:
    if generators.is_signed_permutation:
        signs = {"signs": generators.signs.astype(int).tolist()} if generators.flips.any() else {}
        return {"permutations": generators.perms.tolist(), **signs}
    matrices = [
        {"rows": m.row.tolist(), "columns": m.col.tolist(), "values": m.data.real.tolist()}
        | ({"imaginary": m.data.imag.tolist()} if np.iscomplexobj(m) else {})
        for m in map(sparse.coo_array, generators.matrices)
    ]
    return {"dim": generators.dim, "matrices": matrices}


def _read(content: object) -> Generators:
    if not isinstance(content, dict):
        raise TypeError("they are not an object")
    if "matrices" not in content:
        return parse_permutations(content["permutations"], content.get("signs"))
    dim, matrices = whole_number("dim", content["dim"]), content["matrices"]
    require_size(dim, dim * whole_number("The number of matrices", len(matrices)))
    entries = [(_values(m), (m["rows"], m["columns"])) for m in matrices]
    if not all(np.isfinite(values).all() for values, _ in entries):
        raise ValueError("an entry is not finite")
    return Generators(sparse.coo_array(entry, shape=(dim, dim)) for entry in entries)


def _values(matrix: dict) -> np.ndarray:
    real = np.array(matrix["values"], float)
    return real + 1j * np.array(matrix["imaginary"], float) if "imaginary" in matrix else real
